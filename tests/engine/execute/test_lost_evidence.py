"""Evidence that was lost, torn, dropped or cut never proves an absence, or that a limit held."""

import json

import pytest

from support.specs import emit, grader, only_trial, run, says, shell, spec, stimulus
from trialrun.testing import execute, grade
from trialrun_core import (
    AssistantMessage,
    GraderInfo,
    GraderResult,
    TokenUsage,
    ToolCall,
    ToolResult,
    UnknownEvent,
)

ABSENCES = [
    grader("tool-calls", disallowed=["^rm"]),
    grader("tool-calls", required=[{"name": "ls", "before_step": 5}]),
    grader("transcript-not-contains", substring="sorry"),
    grader("skill-invocation", disallowed=["x"]),
    grader("system-event", disallowed=["x"]),
    grader("max-repeat", max=3),
    grader("completed"),
    *(grader(f"{name}-count", max=9) for name in ("tool-call", "turn", "step", "error")),
    grader("token-budget", max=100),
]
PRESENCES = [says("done"), grader("transcript-contains", substring="done")]
CALL = emit("tool_call", toolName="ls", toolCallId="1") + emit("tool_result", toolCallId="1")


def outcomes(trial):
    return ["error" if one.errored else one.passed for one in trial.grade.details]


def run_line(line, *graders, **own):
    own["graders"] = list(graders)
    return execute("command", config={"command": line + "\necho done"}, stimulus=own)


def test_whole_evidence_passes_them_all():
    line = CALL + emit("fact", name="bad name", value=1) + "echo >> $TRIALRUN_EVENTS"
    limits = {"max_turns": 5, "max_tokens": 5}
    assert set(outcomes(run_line(line, *ABSENCES, *PRESENCES, constraints=limits))) == {True}


@pytest.mark.parametrize(
    "line",
    [
        CALL + emit("tool_call", toolName="rm", toolCallId=7),
        CALL + emit("toolcall", toolName="rm"),
        CALL + emit("token_usage", inputTokens=1e30, outputTokens=1),
        CALL + emit("tool_result", toolName="rm", toolCallId="2"),
        CALL + """printf '{"type": "tool_ca' >> $TRIALRUN_EVENTS""",
        emit("tool_call", toolName="rm") + ": > $TRIALRUN_EVENTS\n" + CALL,
        CALL + "rm $TRIALRUN_EVENTS",
    ],
    ids=["bad field", "bad type", "bad count", "no call", "torn", "emptied", "removed"],
)
def test_a_lost_event_leaves_only_what_was_found(line):
    trial = run_line(line, *PRESENCES, *ABSENCES, constraints={"max_turns": 5})
    assert outcomes(trial) == [True] * len(PRESENCES) + ["error"] * (len(ABSENCES) + 1)
    assert "constraints.max_turns cannot be checked" in trial.failure


def test_a_run_with_a_budget_stops_when_usage_may_have_been_lost(project):
    agent = shell(emit("token_usage", inputTokens="many"))
    document = spec(executor=agent, defaults={"runs": 3})
    result = run(project, document, max_total_tokens=100, workers=1)
    assert "events were lost" in result.summary.stop_reason
    assert len(result.summary.unrun) == 2


def test_events_written_over_the_file_are_still_read():
    trial = run_line(CALL.replace(">>", ">", 1), grader("tool-calls", required=["ls"]))
    assert outcomes(trial) == [True]


def test_a_stop_does_not_drop_the_events_that_were_already_written():
    padding = "head -c 900000 /dev/zero | tr '\\0' ' ' >> $TRIALRUN_EVENTS\n"
    line = (CALL + padding + emit("tool_call", toolName="rm")).replace("$TRIALRUN_EVENTS", "all")
    trial = run_line(
        line + "cat all >> $TRIALRUN_EVENTS",
        ABSENCES[0],
        stop_when={"tool": "ls"},
    )
    assert trial.passed is False


def agent(*events, **described):
    class Agent:
        name = "agent"

        async def execute(self, ctx):
            for event in events:
                ctx.emit(event)
            ctx.describe(**described)

    return Agent()


@pytest.mark.parametrize("loss", [{"cut": "events"}, {"usage_partial": True}])
def test_any_executors_loss_leaves_a_token_limit_unproved_and_a_broken_one_broken(loss):
    spends = agent(TokenUsage(input_tokens=10, output_tokens=1), **loss)

    def with_limit(limit):
        own = {"constraints": {"max_tokens": limit}, "graders": [grader("token-budget", max=limit)]}
        return execute(spends, stimulus=own)

    assert outcomes(with_limit(100)) == ["error", "error"]
    broken = with_limit(10)
    assert [(one.errored, one.score) for one in broken.grade.details] == [(False, 0)] * 2


def test_an_event_that_the_engine_cannot_take_is_a_lost_one():
    odd = agent(UnknownEvent(type="tool_call", data={"toolName": 7}))
    assert outcomes(execute(odd, stimulus={"graders": [ABSENCES[0]]})) == ["error"]


def test_a_failure_on_lost_evidence_gets_no_part_marks():
    calls = agent(*[ToolCall(tool_name="t")] * 11, cut="events")
    trial = execute(calls, stimulus={"graders": [grader("tool-call-count", max=10)]})
    assert (outcomes(trial), trial.grade.score) == ([False], 0)


def test_a_cut_for_size_spares_the_metrics_and_the_answer():
    large = [ToolCall(tool_name="t"), ToolResult(result="x" * (3 << 20))]
    graders = [grader("completed"), grader("output-not-contains", substring="x"), ABSENCES[0]]
    graders += [grader("error-count", max=0), grader("token-budget", max=9)]
    trial = execute(agent(*large, AssistantMessage(content="done")), stimulus={"graders": graders})
    assert outcomes(trial) == [True, True, "error", True, True]


def test_a_regex_that_claims_an_absence_is_not_a_find():
    text = "start" + "x" * (1 << 21) + "!" + "x" * (1 << 21)
    graders = [grader("output-matches", pattern=one) for one in ("^start", "^(?![^]*!)", "^[^!]*$")]
    trial = execute(agent(AssistantMessage(content=text)), stimulus={"graders": graders})
    assert outcomes(trial) == [True, "error", "error"]


@pytest.mark.parametrize(
    ("info", "check", "expected"),
    [
        (GraderInfo(), lambda seen: True, True),
        (GraderInfo(reads=frozenset({"output"})), lambda seen: not seen.output, False),
        (GraderInfo(reads=frozenset({"output"})), lambda seen: len(seen.events) < 9, True),
        (GraderInfo(reads=frozenset()), lambda seen: b'"rm"' not in seen.to_json(), True),
        (GraderInfo(proves_presence=True), lambda seen: seen.metrics.error_count == 0, True),
    ],
)
def test_a_third_partys_grader_is_held_to_what_it_reads(info, check, expected):
    class Mine:
        name = "mine"

        def describe(self, config):
            return info

        def grade(self, ctx):
            return GraderResult(passed=check(ctx.trajectory))

    assert grade(Mine(), events=[ToolResult(tool_call_id="1")]).errored is expected


def test_a_stored_event_of_the_wrong_shape_is_a_lost_one(project):
    project.write("eval.yaml", spec(stimulus("s", grader("error-count", max=0))))
    trajectory = {
        "stimulus": {"name": "s", "prompt": "hello"},
        "events": [{"type": "error", "data": {"message": 7}}],
    }
    done = project.cli("grade", "-e", "eval.yaml", stdin=json.dumps({"trajectory": trajectory}))
    assert done.exit_code == 1 and "missing from the record" in done.output


def test_absurd_numbers_give_a_result_that_can_be_read_back(project):
    cost = {"provider": "p", "unit": "u", "amount": 1e308}
    usage = emit("token_usage", inputTokens=10**400, outputTokens=1, costUsd=1e308, cost=cost)
    graded = stimulus("s", grader("token-budget", max=10), says("done"))
    scoring = {"weights": {"token-budget": 1e308, "output-contains": 1e308}}
    result = run(project, spec(graded, executor=shell(usage * 2 + "echo done"), scoring=scoring))
    trial = only_trial(result)
    assert (outcomes(trial), trial.grade.score) == ([False, True], 0.5)
