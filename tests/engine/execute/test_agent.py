"""What the engine does for every executor."""

import asyncio
import contextlib
import json
import time

import pytest

from support.specs import emit, grader, only_trial, patch_of, run, says, shell, spec, stimulus
from trialrun.testing import execute, grade
from trialrun_core import (
    AssistantMessage,
    GraderResult,
    SetupError,
    SkillActivation,
    TokenUsage,
    ToolCall,
    ToolResult,
    TurnEnd,
    TurnStart,
)


def agent(function):
    return type("Agent", (), {"name": "agent", "execute": staticmethod(function)})()


def types(result):
    return [(event.turn, event.type) for event in result.trajectory.events]


@agent
async def endless(ctx):
    async for _ in ctx.prompts():
        for step in range(1000):
            ctx.emit(TurnStart())
            ctx.emit(TokenUsage(input_tokens=7, output_tokens=3, cost_usd=0.5))
            ctx.emit(AssistantMessage(content=f"step {step}"))
            await asyncio.sleep(0)
            ctx.emit(ToolCall(tool_name=f"tool{step}", tool_call_id=str(step)))
            ctx.emit(SkillActivation(name=f"skill{step}"))
            await asyncio.sleep(0)
            ctx.emit(ToolResult(tool_call_id=str(step)))
            ctx.emit(TurnEnd())
            await asyncio.sleep(0)


def test_the_engine_marks_prompts_and_turns():
    @agent
    async def echo(ctx):
        async for prompt in ctx.prompts():
            ctx.emit(AssistantMessage(content=prompt))
            ctx.emit(AssistantMessage(content="from a helper"), agent_id="helper")

    result = execute(echo, turns=["one", "two"])
    kinds = ["user_message", "turn_start", "assistant_message", "assistant_message", "turn_end"]
    assert types(result) == [(turn, kind) for turn in (0, 1) for kind in kinds]
    assert (result.trajectory.output, result.trajectory.metrics.turn_count) == ("two", 2)
    stamps = [event.timestamp for event in result.trajectory.events]
    assert stamps == sorted(stamps)


def test_a_sync_executor_reads_the_prompt_and_may_return_the_output():
    @agent
    def plain(ctx):
        ctx.emit(AssistantMessage(content="thinking"))
        return ctx.stimulus.prompt.upper()

    result = execute(plain, prompt="hi")
    assert result.trajectory.output == "HI"
    assert [kind for _, kind in types(result)] == [
        "user_message",
        "turn_start",
        "assistant_message",
        "turn_end",
    ]
    assert "took 0 of 2 turns" in execute(plain, turns=["a", "b"]).error


def test_a_timeout_keeps_the_events_usage_and_patch(project):
    command = emit("token_usage", inputTokens=1, outputTokens=2) + "echo partial > made; sleep 300"
    result = run(project, spec(stimulus("s", says("x")), executor=shell(command)), timeout="2s")
    trial = only_trial(result)
    assert (trial.status, trial.blame, trial.attempts, trial.grade) == ("error", "timeout", 1, None)
    assert (trial.trajectory.end_reason, trial.trajectory.metrics.token_usage.total_tokens) == (
        "timeout",
        3,
    )
    assert "+partial" in patch_of(result)


def test_an_executor_that_blocks_or_ignores_its_cancel_is_abandoned():
    @agent
    def blocks(ctx):
        time.sleep(600)

    @agent
    async def stubborn(ctx):
        while True:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(600)

    assert [execute(one, timeout="50ms").blame for one in (blocks, stubborn)] == ["timeout"] * 2


def test_the_soft_limit_grades_the_work_so_far():
    @agent
    async def slow(ctx):
        ctx.emit(AssistantMessage(content="half"))
        await asyncio.sleep(600)

    own = {"constraints": {"max_agent_duration": "50ms"}, "graders": [says("half")]}
    result = execute(slow, stimulus=own)
    assert (result.status, result.passed, result.trajectory.end_reason) == (
        "success",
        True,
        "agent_timeout",
    )


@pytest.mark.parametrize(("limit", "value"), [("max_turns", 3), ("max_tokens", 35)])
def test_a_limit_stops_the_agent_and_fails_the_trial(limit, value):
    result = execute(endless, stimulus={"constraints": {limit: value}, "graders": [says("step")]})
    assert (result.status, result.passed, result.trajectory.end_reason) == ("success", False, limit)
    assert (result.trajectory.metrics.turn_count, result.grade.score, result.grade.passed) == (
        3,
        0,
        False,
    )
    assert "--ignore-limits" in result.failure


def test_limits_are_checked_after_the_agent_exits_and_can_be_ignored(project):
    agent = shell(emit("token_usage", inputTokens=10, outputTokens=1))
    document = spec(
        stimulus(constraints={"max_tokens": 10}), executor=agent, scoring={"threshold": 0}
    )
    document["stimuli"].append(stimulus("other", grader("output-not-contains", substring="x")))
    assert run(project, document).exit_code == 1
    assert run(project, document, ignore_limits=True).exit_code == 0
    document["stimuli"][0]["constraints"]["max_tokens"] = 11
    assert run(project, document).exit_code == 0


@pytest.mark.parametrize(
    ("when", "calls"),
    [
        ({"tool_calls": 2}, 2),
        ({"tool": "^tool2$"}, 3),
        ({"skill": "skill1"}, 2),
        ({"message": "step 1"}, 1),
    ],
)
def test_stop_when_waits_for_the_result_and_the_trial_is_graded(when, calls):
    result = execute(endless, stimulus={"stop_when": when, "graders": [says("step")]})
    kinds = [kind for _, kind in types(result)]
    assert (result.passed, result.trajectory.end_reason) == (True, "stop_condition")
    assert kinds.count("tool_call") == kinds.count("tool_result") == calls


def test_a_simulation_cap_stops_the_agent():
    result = execute(endless, stimulus={"simulation": {"max_iterations": 2}})
    assert (result.trajectory.end_reason, result.trajectory.metrics.turn_count) == (
        "simulation_cap",
        2,
    )


@pytest.mark.parametrize(
    ("error", "blame", "message"),
    [
        (SetupError("no key"), "setup", "no key"),
        (KeyError("x"), "agent", "KeyError: 'x' ("),
        (SystemExit(3), "agent", "sys.exit(3)"),
    ],
)
def test_an_executors_error_is_the_trials_and_says_whose(error, blame, message):
    @agent
    async def fails(ctx):
        raise error

    result = execute(fails)
    assert (result.status, result.blame, result.trajectory) == ("error", blame, None)
    assert message in result.error


def test_a_cost_is_summed_priced_from_the_table_or_left_unknown():
    def cost_of(*calls, total=None):
        @agent
        async def spends(ctx):
            for call in calls:
                ctx.emit(TokenUsage(input_tokens=1_000_000, output_tokens=0, **call))
            ctx.describe(cost_usd=total)

        return execute(spends).trajectory.metrics.token_usage.cost_usd

    assert cost_of({"cost_usd": 1.0}, {"model": "gpt-4o"}) == 3.5
    assert cost_of({"cost_usd": 1.0}, {"model": "a-model-with-no-price"}) is None
    assert cost_of({"model": "a-model-with-no-price"}, total=0.25) == 0.25
    assert cost_of() is None


def test_facts_are_written_once_and_bounded(project):
    @agent
    async def records(ctx):
        ctx.fact("com.example.energy", {"joules": 2.5})
        for name, value in [
            ("com.example.energy", 1),
            ("energy", 1),
            ("trialrun.x", 1),
            ("a.b", "é" * 33_000),
            ("a.b", float("nan")),
        ]:
            with pytest.raises(ValueError, match=name):
                ctx.fact(name, value)

    result = execute(records)
    assert (result.error, {name: fact.value for name, fact in result.facts.items()}) == (
        None,
        {"com.example.energy": {"joules": 2.5}},
    )


def test_any_event_can_be_stored():
    deep = []
    for _ in range(400):
        deep = [deep]

    @agent
    async def odd(ctx):
        ctx.emit(
            ToolCall(tool_name="t", arguments={"half": "\ud83d", "object": object(), "deep": deep})
        )
        return "a\udc00b"

    trajectory = json.loads(execute(odd).trajectory.to_json())
    assert trajectory["output"] == "a\ufffdb"
    assert trajectory["events"][2]["data"]["arguments"]["half"] == "\ufffd"
    assert "events" in trajectory["alterations"]["cut"]


def grader_of(function):
    return type("Grader", (), {"name": "mine", "grade": staticmethod(function)})()


@pytest.mark.parametrize(
    ("function", "evidence"),
    [
        (lambda ctx: 1 / 0, "ZeroDivisionError"),
        (lambda ctx: True, "returned bool"),
        (lambda ctx: ctx.workspace, "workspace is gone"),
    ],
)
def test_a_graders_crash_is_an_error_and_no_score(function, evidence):
    result = grade(grader_of(function))
    assert (result.passed, result.errored) == (False, True)
    assert evidence in result.evidence


def test_the_grading_deadline_errors_this_grader_and_the_rest(project):
    graders = says("hello"), grader("run-command", command="sleep 300"), says("hello")
    trial = only_trial(
        run(project, spec(stimulus("s", *graders), scoring={"timeout": "1s", "threshold": 0}))
    )
    assert [one.label for one in trial.grade.details] == ["correct", "timeout", "timeout"]
    assert (trial.passed, trial.blame) == (False, "grader")


def test_turn_and_scope_narrow_what_a_grader_sees(project):
    helper = json.dumps(
        {"type": "assistant_message", "agentId": "helper", "data": {"content": "aside"}}
    )
    command = f"echo '{helper}' >> $TRIALRUN_EVENTS; cat"
    graders = [
        {**says("one"), "turn": 0},
        {**says("one"), "turn": 1},
        {**says("aside"), "scope": "subagent"},
        {**says("aside"), "scope": "parent"},
        {**says("aside"), "scope": {"agent": "nobody"}},
        {**grader("output-not-contains", substring="aside"), "scope": {"agent": "nobody"}},
    ]
    trial = only_trial(
        run(project, spec(stimulus("s", *graders, turns=["one", "two"]), executor=shell(command)))
    )
    verdicts = ["error" if one.errored else one.passed for one in trial.grade.details]
    assert verdicts == [True, False, True, False, "error", True]


@pytest.mark.parametrize(
    ("pattern", "text", "groups"),
    [
        (r"(é+)(x)?(?<n>\d)", "aéé1", ("éé1", "éé", None, "1")),
        (r"(?i)^A.B$", "a-b", ("a-b",)),
        (r"a$", "a\n", None),
        (r"<(..)>", "<😀>", ("<😀>", "😀")),
        (r"(?:a|b)+(c)", "abc" * 3, ("abc", "c")),
        (r"\w+ \w+z", "word " * 5000, None),
    ],
)
def test_searches_are_javascripts(pattern, text, groups):
    async def searches(ctx):
        found = await ctx.search(pattern, text)
        return GraderResult(passed=(found and found.groups) == groups, evidence=str(found))

    result = grade(grader_of(searches))
    assert result.passed, result.evidence


def test_a_catastrophic_regex_is_a_grader_error():
    result = grade("output-not-matches", config={"pattern": "^(a+)+$"}, output="a" * 60 + "b")
    assert result.errored
    assert "avoid nested repeats" in result.evidence
