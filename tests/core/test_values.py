import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun_core import Duration, GraderResult, Pattern, ToolCall, Trajectory, UnknownEvent

UNITS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


@given(
    st.integers(0, 10**6),
    st.sampled_from(["", ".5"]),
    st.sampled_from(list(UNITS)),
    st.text(" ", max_size=2),
)
def test_a_duration_is_a_number_times_its_unit(whole, fraction, unit, gap):
    text = f"{gap}{whole}{fraction}{gap}{unit}{gap}"
    assert Duration(text).ms == float(f"{whole}{fraction}") * UNITS[unit]
    assert Duration(text) == text


@given(st.text("0123456789.-+ emsh٣", max_size=8))
def test_any_text_is_a_duration_or_is_refused(text):
    try:
        assert Duration(text).ms >= 0
    except ValueError as error:
        assert "is not a duration" in str(error)


@pytest.mark.parametrize("text", ["30", "1m30s", ".5s", "5S", "-1s", "1e3s", "s", "٣s"])
def test_these_are_no_durations(text):
    with pytest.raises(ValueError, match="is not a duration"):
        Duration(text)


def test_only_a_leading_group_sets_a_patterns_flags():
    assert (Pattern("(?si)a.b").source, Pattern("(?si)a.b").flags) == ("a.b", "is")
    with pytest.raises(ValueError, match="go at the very start"):
        Pattern("a(?i)b")


def test_a_results_score_follows_its_verdict_unless_given():
    assert [GraderResult(passed=passed).score for passed in (True, False)] == [1, 0]
    for bad in (
        {"passed": "no"},
        {"passed": True, "score": 1.5},
        {"passed": True, "score": float("nan")},
    ):
        with pytest.raises(ValueError, match="validation error"):
            GraderResult(**bad)


def test_frozen_json_reads_as_plain_json_and_copies_are_writable():
    arguments = ToolCall(tool_name="t", arguments={"a": [1]}).arguments
    assert (json.dumps(arguments), str(arguments)) == ('{"a": [1]}', "{'a': [1]}")
    mine = copy.deepcopy(arguments)
    mine["a"].append(2)
    assert arguments == {"a": [1]}


def test_an_event_of_another_type_survives_a_round_trip():
    event = {"type": "from-the-future", "data": {"a": 1}}
    trajectory = Trajectory.model_validate({"stimulus": {"name": "s"}, "events": [event]})
    assert isinstance(trajectory.events[0], UnknownEvent)
    assert trajectory.to_dict()["events"] == [event]
