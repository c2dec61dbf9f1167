"""Graders on stored records, which can hold what a live trial here never would."""

import json

import pytest

from support.trajectories import bash, event, say


@pytest.fixture
def regrade(project):
    def run(graders, trajectory, *flags):
        stimulus = {"name": "task", "prompt": "Do it."}
        project.write("eval.yaml", {"name": "e", "stimuli": [stimulus | {"graders": graders}]})
        trajectory = {"id": "t", "stimulus": stimulus, "output": "done", "events": [], **trajectory}
        record = {"type": "trial-result", "status": "success", "trajectory": trajectory}
        done = project.cli(
            "grade", "-e", "eval.yaml", "--output", "jsonl", *flags, stdin=json.dumps(record)
        )
        assert done.stdout, done.stderr
        return json.loads(done.stdout.splitlines()[0])["gradeResult"]["details"]

    return run


def test_a_budget_that_cannot_be_checked_is_an_error(regrade):
    graders = [
        {"type": "token-budget", "config": {"max": 100}},
        {"type": "token-budget", "config": {"max": 40}},
        {"type": "tool-call-count", "config": {"max": 9, "tools": ["a"]}},
        {"type": "tool-call-count", "config": {"max": 9}},
        {"type": "wall-time", "config": {"max": "1m"}},
    ]
    metrics = {
        "tokenUsage": {"totalTokens": 50, "partial": True},
        "toolCallCount": 5,
        "toolCallBreakdown": {"a": 1},
    }
    results = regrade(graders, {"events": say("done"), "metrics": metrics})
    outcomes = [result.get("status") or result["score"] for result in results]
    assert outcomes == ["error", 0, "error", 1, "error"]


@pytest.mark.parametrize("strict", [False, True])
def test_the_artifact_folder(regrade, project, strict):
    project.write("made/a.json", {"from": "artifacts"})
    project.write("ws/a.json", {"from": "workspace"})
    project.write("ws/b.json", {"from": "workspace"})
    project.write("assets/key.txt", "gold")
    script = (
        'test -f "$EVALUATE_ARTIFACT_DIR/a.json" && test -f "$EVALUATE_ASSETS/key.txt" && '
        f'test "$EVALUATE_ARTIFACT_DIR_STRICT" = "{"1" if strict else ""}"'
    )
    graders = [
        {
            "type": "custom-metrics",
            "config": {"path": path, "assertions": [{"metric": "from", "equals": source}]},
        }
        for path, source in (("a.json", "artifacts"), ("b.json", "workspace"))
    ] + [{"type": "program", "config": {"program": script, "shell": True}}]
    trajectory = {"artifactDir": str(project.path / "made"), "artifactDirStrict": strict}
    results = regrade(graders, trajectory, "--workspace", "ws", "--assets-dir", "assets")
    outcomes = [result.get("status") or result["passed"] for result in results]
    assert outcomes == [True, "error" if strict else True, True]


@pytest.mark.parametrize("broken", ["tool_call", "tool_result"])
def test_an_event_of_the_wrong_shape_cannot_hide_a_breach(regrade, broken):
    graders = [
        {"type": "tool-calls", "config": {"disallowed": [{"name": "rm", "result": "gone"}]}},
        {"type": "transcript-not-contains", "config": {"substring": "sorry"}},
    ]
    events = bash("ls") + say("done") + say(["sorry"]) + event(broken, toolName=["rm"])
    assert [result["status"] for result in regrade(graders, {"events": events})] == ["error"] * 2
