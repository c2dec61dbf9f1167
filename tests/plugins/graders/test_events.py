"""skill-invocation, system-event, the budgets and the loop graders."""

import pytest

from support.trajectories import NO_RESULT, bash, call, event, say, turn
from trialrun.testing import grade


@pytest.mark.parametrize(
    ("config", "passed"),
    [
        ({"required": ["deploy", "review"]}, True),
        ({"required": ["deploy", "audit"]}, False),
        ({"required": ["Deploy"]}, False),
        ({"required": ["dep"]}, False),
        ({"disallowed": ["dep"]}, True),
        ({"required": ["deploy"], "disallowed": ["review"]}, False),
    ],
)
def test_exact_names(config, passed):
    skills = event("skill_activation", name="deploy") + event("skill_activation", name="review")
    notices = event("system", eventType="deploy") + event("system", eventType="review")
    for grader, events in ("skill-invocation", skills), ("system-event", notices):
        result = grade(grader, config=config, events=events)
        assert (result.passed, result.label) == (passed, None)


def test_a_missing_skill_shows_those_that_ran():
    events = event("skill_activation", name="review") * 2
    result = grade("skill-invocation", config={"required": ["deploy"]}, events=events)
    assert result.evidence == "Required skills that were not activated: deploy."
    assert (result.wanted, result.found) == ("deploy activated", "activated: review ×2")


BUSY = turn(
    event("token_usage", inputTokens=100, outputTokens=50, cacheReadTokens=90), bash("a"), bash("b")
) + turn(call("edit"), event("error", message="boom"), say("done"))


@pytest.mark.parametrize(
    ("grader", "config", "score"),
    [
        ("token-budget", {"max": 150}, 1),
        ("token-budget", {"max": 100}, 0.5),
        ("token-budget", {"max": 10}, 0),
        ("tool-call-count", {"max": 3}, 1),
        ("tool-call-count", {"max": 2}, 0.5),
        ("tool-call-count", {"max": 2, "tools": ["^bash$", "bas"]}, 1),
        ("tool-call-count", {"max": 0, "tools": ["edit"]}, 0),
        ("turn-count", {"max": 2}, 1),
        ("turn-count", {"max": 1}, 0),
        ("step-count", {"max": 3}, pytest.approx(2 / 3)),
        ("step-count", {"max": 1, "tools": ["^response$"]}, 1),
        ("error-count", {"max": 1}, 1),
        ("error-count", {"max": 0}, 0),
    ],
)
def test_budget(grader, config, score):
    result = grade(grader, config=config, events=BUSY)
    assert (result.passed, result.score, result.errored) == (score == 1, score, False)


def test_a_budget_says_where_it_went():
    result = grade("tool-call-count", config={"max": 2}, events=BUSY)
    assert (result.wanted, result.found) == ("at most 2 tool calls", "3 tool calls: bash ×2, edit")


@pytest.mark.parametrize(("limit", "score"), [("1.5m", 1), ("1m", 0.5), ("0s", 0)])
def test_wall_time(limit, score):
    start, end = turn()
    start["timestamp"], end["timestamp"] = "2026-01-01T00:00:00.000Z", "2026-01-01T00:01:30.000Z"
    assert grade("wall-time", config={"max": limit}, events=[start, end]).score == score


@pytest.mark.parametrize(
    ("events", "steps"),
    [
        (say("a") + bash("ls"), 1),
        (say("a") + event("reasoning", content="r") + bash("ls"), 1),
        (say("a") + event("system", eventType="model_set") + bash("ls"), 1),
        (say("a") + event("system", eventType="compaction") + bash("ls"), 3),
        (say("a") + say("b") + bash("ls"), 2),
        (say("a") + bash("ls") + bash("ls"), 2),
        (say("a") + bash("ls", agent="sub"), 2),
        (say("a") + turn(say("b", "sub"), agent="sub") + bash("ls"), 2),
        (say("a") + event("user_message", content="go") + bash("ls"), 2),
        (turn(say("a")) + turn(bash("ls")), 2),
    ],
)
def test_a_message_that_leads_into_a_call_is_no_step(events, steps):
    assert grade("step-count", config={"max": 0}, events=events).metadata["value"] == steps


def tools(names):
    return [item for name in names for item in call(name)]


@pytest.mark.parametrize(
    ("events", "config", "occurrences"),
    [
        (say("hi"), {}, 0),
        (tools("abab"), {}, 1),
        (tools("baaab"), {}, 3),
        (tools("ababa"), {"max_cycle_period": 2}, 2),
        (tools("xabcabcabc"), {"max_cycle_period": 2}, 1),
        (tools("xabcabcabc"), {"max_cycle_period": 10}, 3),
        (tools("abab"), {"tools": ["a"]}, 2),
        (turn(tools("aaa")), {}, 1),
        (turn(tools("ab")) + turn(say("hm")) + turn(tools("bba")), {}, 2),
        (bash("a", "same") + bash("b", "same"), {}, 2),
        (bash("a", "same") + bash("b", "same"), {"match": "name-args"}, 1),
        (bash("a", "x") + bash("b", "y"), {"match": "name"}, 2),
        (call("t", {"a": 1, "b": 2}) + call("t", {"b": 2, "a": 1.0}), {"match": "name-args"}, 2),
        (bash("a", "") + bash("a", ""), {}, 0),
        (bash("a") + bash("a", NO_RESULT) + bash("a"), {}, 1),
    ],
)
def test_occurrences(events, config, occurrences):
    result = grade("max-repeat", config={"max": 2, **config}, events=events)
    assert (result.metadata["maxOccurrences"], result.passed) == (occurrences, occurrences <= 2)


def test_a_repeat_shows_the_calls():
    events = bash("make", "E1") + bash("make", "E2") + bash("make", "E3")
    result = grade("loop-outcome", config={"max_acceptable_retries": 1}, events=events)
    assert result.found == '3 times in a row: bash {"command":"make"}'


@pytest.mark.parametrize(
    ("retries", "end_reason", "looped"),
    [(2, None, False), (1, None, True), (9, "simulation_cap", True)],
)
@pytest.mark.parametrize("should_loop", [False, True])
def test_loop_outcome(retries, end_reason, looped, should_loop):
    config = {"max_acceptable_retries": retries, "should_loop": should_loop}
    result = grade("loop-outcome", config=config, events=tools("aaa"), end_reason=end_reason)
    assert result.passed is (looped == should_loop)
