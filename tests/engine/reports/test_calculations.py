"""Rules 17 to 21: calculations, and how much of the sample stands behind them."""

import json

import pytest

from support.report_runs import (
    Html,
    calculation,
    damage_usage,
    edit_line,
    errored,
    event,
    execute,
    page,
    trial,
    write_run,
)
from trialrun.commands.reports.terminal import execution_data
from trialrun.reports import Site, export_site, page_text
from trialrun_core.report import Observed, ReportPlan, conversation, format_value, usage


def tokens(input):
    found = [input.read_attempt(slot, usage) for slot in input.report.sample.included]
    return sum(read.value["totalTokens"] for read in found if read.state == "read")


def result_of(folder, total, **options):
    with execute(folder, calculations=[total], **options) as execution:
        return execution.calculations["total"]


@pytest.fixture
def gappy(tmp_path):
    """Two trials with usage, one without, one torn and one never run."""
    done = [trial(), trial("sub"), errored(index=1), trial(index=2)]
    folder = write_run(tmp_path, done, unrun=[trial(index=3)])
    edit_line(folder, 3, lambda line: line[:300])
    return folder


def test_rule_17_completeness_is_one_of_two():
    with pytest.raises(ValueError, match='"allow_partial" or "require_complete"'):
        calculation(tokens, [usage], "partial")


def test_rule_18_every_output_shows_observed_denominator_and_partial(gappy, tmp_path):
    total = calculation(tokens, [usage])
    with execute(gappy, page(calculations=[total]), calculations=[total]) as execution:
        assert execution.calculations["total"].calculated.value == 200
        assert "2 / 5 · partial" in page_text(execution, execution.pages[0])
        assert "2 / 5 · partial" in Html(Site(execution).get("/").body).text
        shown = execution_data(execution)
        export_site(execution, tmp_path / "site")
    assert "2 / 5 · partial" in Html((tmp_path / "site/pages/0.html").read_bytes()).text
    stored = json.loads((tmp_path / "site/host-data/0.json").read_text())
    for data in (shown, stored):
        found = data["calculations"][0]["result"]
        assert (found["observed"], found["denominator"], found["partial"]) == (2, 5, True)


def test_rule_19_require_complete_is_available_without_a_gap(tmp_path):
    folder = write_run(tmp_path, [trial(), trial(index=1)])
    found = result_of(folder, calculation(tokens, [usage], "require_complete")).calculated
    assert (found.state, found.value, found.coverage) == ("available", 200, "2 / 2 · complete")


def test_rule_19_any_gap_makes_it_unavailable_with_reasons(gappy):
    found = result_of(gappy, calculation(pytest.fail, [usage], "require_complete")).calculated
    assert (found.state, found.value) == ("unavailable", None)
    assert sorted(found.reasons) == [
        "1 slot: invalid",
        "1 slot: not-recorded",
        "1 slot: trialrun.usage is unavailable: the agent reported no usage",
    ]


@pytest.mark.parametrize(
    "change", [{"alterations": {"cut": ["events"]}}, {"events": [event("hologram")]}]
)
def test_rule_19_partial_collection_or_decoding_is_a_gap(tmp_path, change):
    line = trial()
    line["trajectory"] |= change
    folder = write_run(tmp_path, [line])
    strict = calculation(pytest.fail, [conversation], "require_complete")
    assert result_of(folder, strict).calculated.state == "unavailable"
    lenient = calculation(lambda input: 1, [conversation])
    assert result_of(folder, lenient).calculated.coverage == "1 / 1 · partial"


def test_rule_20_the_denominator_is_every_slot_that_is_not_excluded(gappy):
    total = calculation(tokens, [usage])
    assert result_of(gappy, total, stimuli=["add"]).calculated.coverage == "1 / 4 · partial"
    assert result_of(gappy, total, stimuli=["sub"]).calculated.coverage == "1 / 1 · complete"

    def narrowed(scope):
        one = calculation(lambda input: 1, [usage], slots=scope.sample.included[:1])
        return ReportPlan(calculations=[one])

    with execute(gappy, plan=narrowed) as execution:
        assert execution.calculations["total"].calculated.coverage == "1 / 5 · partial"


def test_rule_20_an_author_may_lower_the_observed_count_but_not_raise_it(tmp_path):
    folder = write_run(tmp_path, [trial(), trial(index=1)])
    lowered = result_of(folder, calculation(lambda input: Observed(7, 1), [usage])).calculated
    assert (lowered.value, lowered.coverage) == (7, "1 / 2 · partial")
    strict = calculation(lambda input: Observed(7, 1), [usage], "require_complete")
    assert result_of(folder, strict).calculated.state == "unavailable"
    raised = result_of(folder, calculation(lambda input: Observed(7, 3), [usage]))
    assert raised.state == "execution-failed"


def test_rule_21_a_sum_over_nothing_is_not_zero(tmp_path):
    found = result_of(write_run(tmp_path, [errored()]), calculation(tokens, [usage])).calculated
    assert (found.state, found.value, found.coverage) == ("unavailable", None, "0 / 1 · partial")


def test_rule_21_a_missing_value_is_never_blank_and_keeps_its_row(tmp_path):
    axis = {"label": "x"}
    points = [{"x": 1, "y": None, "label": "lost"}]
    body = [
        {"type": "table", "rows": [{"name": "a", "cost": None}, {"name": "b"}]},
        {"type": "stat", "label": "Cost", "value": None},
        {"type": "bars", "items": [{"label": "c", "value": None}]},
        {"type": "line", "x": axis, "y": axis, "series": [{"name": "s", "points": points}]},
    ]
    with execute(write_run(tmp_path, [trial()]), page(lambda input: body)) as execution:
        text = Html(Site(execution).get("/").body).text
    for expected in ("a n/a b n/a", "Cost n/a", "c n/a", "1 not drawn", "lost 1 n/a"):
        assert expected in text


@pytest.mark.parametrize("completeness", ["allow_partial", "require_complete"])
def test_rule_21_an_invalid_read_fails_under_both_policies(gappy, completeness):
    damage_usage(gappy)
    assert result_of(gappy, calculation(tokens, [usage], completeness)).state == "input-invalid"


@pytest.mark.parametrize(
    ("value", "format", "text"),
    [
        (0.9996, "percent", ">99.9%"),
        (0.996, "percent", "99.6%"),
        (0.0004, "percent", "<0.1%"),
        (-0.25, "percent", "-25%"),
        (0, "usd", "$0.00"),
        (0.00001, "usd", "<$0.0001"),
        (0.0123, "usd", "$0.0123"),
        (1234.5, "usd", "$1,234.50"),
        (999.7, "duration", "1 s"),
        (59_990, "duration", "1m 00s"),
        (3_720_000, "duration", "1h 02m"),
        (1234567, "number", "1,234,567"),
        (0.00012, "number", "0.00012"),
    ],
)
def test_rounding_never_hides_a_difference_from_none_or_all(value, format, text):
    assert format_value(value, format) == text
