import xml.etree.ElementTree as ET

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.staged_run import HOSTILE, errored, failing, passing
from trialrun_core import GraderResult
from trialrun_reporter_junit import JunitReporter
from trialrun_reporter_junit.markup import attribute, cdata


@pytest.fixture
def play(staged):
    def play(**options):
        staged.play(JunitReporter(), **options)
        assert [path.name for path in staged.run_dir.iterdir()] == ["eval-results.junit.xml"]
        return ET.parse(staged.run_dir / "eval-results.junit.xml").getroot()

    return play


def properties(element):
    return {one.get("name"): one.get("value") for one in element.findall("properties/property")}


def counts(element):
    return [int(element.get(key)) for key in ("tests", "failures", "errors", "skipped")]


def test_a_single_trial_has_vallys_properties(staged, play):
    graders = [
        GraderResult(grader_type="output", passed=True, evidence="yes", label="correct"),
        GraderResult(grader_type="output", passed=False, evidence="no", name="output 'x'"),
    ]
    metrics = {
        "token_usage": {"input_tokens": 3, "output_tokens": 4, "total_tokens": 7},
        "tool_call_count": 2,
        "tool_call_breakdown": {"bash": 2},
        "wall_time_ms": 250,
    }
    trajectory = {"output": "done", "metrics": metrics, "metadata": {"model": "m", "executor": "e"}}
    staged.add({"a": [{"graders": graders, "trajectory": trajectory}]})
    case = play().find("testsuite/testcase")
    assert case.attrib == {"name": "a", "classname": "demo", "time": "0.25"}
    assert properties(case) == {
        "model": "m",
        "executor": "e",
        "tokens.input": "3",
        "tokens.output": "4",
        "tokens.total": "7",
        "toolCalls": "2",
        "toolCallBreakdown": '{"bash":2}',
        "skillActivations": "0",
        "turns": "0",
        "wallTimeMs": "250",
        "errorCount": "0",
        "grader.passed": "false",
        "grader.score": "0.5",
        "grader.output #1.passed": "true",
        "grader.output #1.score": "1",
        "grader.output #1.evidence": "yes",
        "grader.output #1.label": "correct",
        "grader.output #2.passed": "false",
        "grader.output #2.score": "0",
        "grader.output #2.evidence": "no",
    }
    assert case.find("failure").attrib == {"message": "output 'x': no", "type": "GraderFailure"}
    assert case.findtext("system-out") == "done"


def test_repeated_trials_are_in_order_with_their_rates(staged, play):
    staged.add({"z": [passing(), failing()], "a": [errored("timeout", "slow"), passing()]})
    staged.events.reverse()
    cases = play().findall("testsuite/testcase")
    assert [case.get("name") for case in cases] == [f"{s} (trial {n})" for s in "za" for n in "12"]
    assert (cases[0].get("classname"), cases[0].get("time")) == ("demo.z", "1.2")
    wanted = {"multiTrial.passToTheK": "0.25", "multiTrial.flaky": "true", "passed": "true"}
    assert properties(cases[0]).items() >= wanted.items()
    assert properties(cases[2])["blame"] == "timeout"
    assert cases[2].find("error").attrib == {"message": "slow", "type": "ExecutionError"}


def test_suites_add_up_and_a_plan_failure_is_an_error(staged, play):
    staged.add({"a": [passing(), failing()]}, skipped=["b"], model="m1")
    staged.add({"a": [errored()]}, model="m2", variant="v").add({}, name="bad", error="no grader")
    root = play()
    assert [counts(suite) for suite in root] == [[3, 1, 0, 1], [1, 0, 1, 0], [1, 0, 1, 0]]
    assert counts(root) == [5, 1, 2, 1]
    assert properties(root[1])["variant"] == "v"
    assert properties(root[2])["planError"] == root[2].find("testcase/error").text == "no grader"


def test_a_limit_is_a_failure_though_every_grader_passed(staged, play):
    staged.add({"a": [{**passing(), "passed": False, "failure": "max_turns reached"}]})
    assert play().find(".//failure").get("message") == "max_turns reached"


def test_unrun_trials_are_errors(staged, play):
    staged.add({"a::b": [passing(), None], "c": [None, None]})
    (suite,) = play(status="failed", summary={"stop_reason": "over budget"})
    assert counts(suite) == [4, 0, 3, 0] and properties(suite)["passed"] == "false"
    assert suite.find("testcase[@name='a::b (trial 2)']/error").get("type") == "NotRun"
    assert "over budget" in suite.find(".//error").get("message")


def test_an_abort_after_the_last_trial_is_still_an_error(staged, play):
    staged.add({"a": [passing()]})
    assert counts(play(status="failed")) == [2, 0, 1, 0]


def test_untrusted_text_survives_as_text(staged, play):
    trial = {**failing(HOSTILE, name=HOSTILE), "trajectory": {"output": HOSTILE + "x" * 3_000_000}}
    staged.add({HOSTILE: [trial]})
    case = play().find("testsuite/testcase")
    legal = HOSTILE.translate(dict.fromkeys(b"\x00\x07\x1b", "\ufffd"))
    assert case.get("name") == properties(case)[f"grader.{legal}.evidence"] == legal
    output = case.findtext("system-out")
    assert "]]>" in output and "characters cut" in output and len(output) < 1_001_000


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["]]>", "]", '"', "&", "\ud800", "\uffff"]) | st.characters()))
def test_any_text_gives_valid_xml(pieces):
    text = "".join(pieces)
    element = ET.fromstring(f'<a b="{attribute(text)}">{cdata(text)}</a>'.encode())
    assert len(element.get("b")) == len(text)
