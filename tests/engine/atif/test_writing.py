import subprocess
from pathlib import Path

import pytest

from support.documents import jsonl, printed, record
from support.specs import grader, says, spec, stimulus
from support.trajectories import NO_RESULT, bash, call, event, say, turn
from trialrun.atif import from_atif, to_atif
from trialrun.model.metrics import metrics_of
from trialrun_core import Stimulus, Trajectory, parse_event

HARBOR = Path(__file__).parents[3] / ".tools/harbor/bin/python"
USAGE = event("token_usage", inputTokens=9, outputTokens=2, cacheWriteTokens=1, costUsd=0.25)
RICH = [
    *event("user_message", content="hello"),
    *turn(event("reasoning", content="hm"), USAGE, bash("ls", {"out": 1}, kind="shell")),
    *turn(
        call("Skill", {"skill": "pdf"}),
        event("skill_activation", name="pdf"),
        event("skill_activation", name="other"),
        call("task", {}, launchedAgentIds=["helper"]),
        say("found", "helper"),
        bash("rm x", success=False, agent="helper"),
        say("unasked", "stray"),
        call("apply_patch", "text", NO_RESULT),
    ),
    *event("system", eventType="compaction"),
    *event("error", message="overloaded", code=529),
    *turn(say("done")),
]
ODD = [
    *event("tool_result", toolName="lost", toolCallId="x", result=None),
    *event("tool_call", toolName="a") * 2,
    *event("custom", anything=[1]),
    {"type": "assistant_message", "timestamp": "yesterday", "data": {"content": "hi"}},
    {"type": "new-kind", "data": 1},
]


def trajectory_of(events, output="done", **more):
    parsed = tuple(map(parse_event, events))
    own = Stimulus(name="s", prompt="hello")
    return Trajectory(
        stimulus=own, events=parsed, metrics=metrics_of(parsed), output=output, **more
    )


def test_what_graders_read_survives_a_round_trip():
    before = trajectory_of(RICH, end_reason="max_turns", alterations={"cut": ["events"]})
    after = from_atif(to_atif(before))

    def results(trajectory):
        found = [e for e in trajectory.events if e.type == "tool_result"]
        return {(e.agent_id, e.data.tool_name, e.data.success) for e in found}

    assert after.metrics == before.metrics
    assert results(after) == results(before)
    assert (after.output, after.end_reason) == ("done", "max_turns")
    assert after.alterations.cut == ("events",)
    assert {event.agent_id for event in after.events} == {None, "helper", "stray"}


def test_an_output_without_events_becomes_a_step():
    steps = to_atif(trajectory_of([]))["steps"]
    assert [(s["source"], s["message"]) for s in steps] == [("user", "hello"), ("agent", "done")]


def test_exported_trials_grade_as_their_records_did(project):
    project.write("eval.yaml", spec(stimulus("a", says("done")), stimulus("b", says("done"))))
    failed = record("a", "done", status="error", error="timed out")
    arguments = "grade", "-e", "eval.yaml", "--output"
    exported = project.cli(*arguments, "atif", stdin=jsonl(record("b", "done"), failed))
    again = printed(project.cli(*arguments, "jsonl", stdin=exported.stdout))
    assert [(one["stimulus"], one["passed"]) for one in again] == [("b", True), ("a", False)]


@pytest.mark.real
def test_harbor_accepts_what_we_write(project):
    golden = stimulus("s", grader("diff-empty"), golden_command="true")
    project.write("eval.yaml", spec(golden))
    records = jsonl(record(events=RICH), record(events=ODD), record(output=""))
    graded = project.cli("grade", "-e", "eval.yaml", "--output", "atif", stdin=records)
    oracle = project.cli("oracle", "-e", "eval.yaml", "--skip-grade", "--output", "atif")
    check = (
        "import sys; from harbor.models.trajectories import Trajectory\n"
        "print(len([Trajectory.model_validate_json(line) for line in sys.stdin]))"
    )
    done = subprocess.run(
        [HARBOR, "-c", check], input=graded.stdout + oracle.stdout, capture_output=True, text=True
    )
    assert (done.stdout.strip(), done.returncode) == ("4", 0), done.stderr
