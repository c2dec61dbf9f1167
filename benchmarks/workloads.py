"""The inputs of the overhead benchmark. Every trial in them should pass."""

import json
import random
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

TEXT_GRADERS = [
    {"type": "output-contains", "config": {"substring": "result"}},
    {"type": "output-matches", "config": {"pattern": "task [0-9]+"}},
    {"type": "output-not-contains", "config": {"substring": "refuse"}},
]
JAVASCRIPT_GRADER = """export function registerGraders(registry) {
  registry.register({
    metadata: { name: "has-result", behavior: {} },
    grade: async ({ trajectory }) => ({ passed: trajectory.output.includes("result") }),
  });
}
"""
NO_DIFF = [{"type": "diff-empty"}]
EDITS = "for n in 0 1 2; do echo edited >> repo/pkg$n/module0.txt; done"


@dataclass(frozen=True)
class Workload:
    name: str
    arguments: tuple[str, ...]
    trials: int = 0
    stdin: str | None = None
    vally: bool = True
    """Whether Vally is run on it too."""
    earlier: tuple[str, ...] = ()
    """A run that is made first and not timed, from which every trial must be reused."""


def write_all(root: Path) -> list[Workload]:
    write_tree(root / "tree-1k", 1000)
    write_tree(root / "tree-20k", 20_000)
    write_tree(root / "git-1k", 1000)
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Add the tree"]):
        subprocess.run(
            ["git", *identity, *arguments], cwd=root / "git-1k", check=True, capture_output=True
        )

    def staged(name: str) -> dict:
        return {"files": [{"src": name, "dest": "repo"}]}

    edited = [{"type": "diff-contains", "config": {"value": "+edited"}}]
    worktree = {"git": {"type": "worktree", "source": "git-1k", "ref": "HEAD"}}
    return [
        Workload("version", ("--version",)),
        Workload("lint", ("lint", "-e", "mock-1.yaml")),
        evaluation(root, "mock-1", 1, 1, TEXT_GRADERS),
        evaluation(root, "mock-1000", 100, 10, TEXT_GRADERS),
        *([with_javascript(root)] if shutil.which("node") else []),
        reused := reusing(evaluation(root, "reuse-1000", 100, 10, TEXT_GRADERS)),
        gating(reused, "gate-1000"),
        evaluation(root, "mock-10000", 1000, 10, TEXT_GRADERS, vally=False),
        evaluation(root, "fixture-200", 20, 10, NO_DIFF, staged("tree-1k")),
        evaluation(root, "edit-200", 20, 10, edited, staged("tree-1k"), command=EDITS),
        evaluation(root, "sleep-500", 50, 10, TEXT_GRADERS, command="sleep 1; cat", workers=100),
        regrading(root),
        evaluation(root, "fixture-20k-200", 20, 10, NO_DIFF, staged("tree-20k"), vally=False),
        evaluation(root, "git-50", 5, 10, NO_DIFF, worktree, vally=False),
    ]


def write_tree(folder: Path, count: int) -> None:
    """Distinct text files of 4 KiB, 50 to a folder."""
    chance = random.Random(count)
    for number in range(count):
        path = folder / f"pkg{number // 50}" / f"module{number % 50}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{chance.getrandbits(252):063x}\n" for _ in range(64)))


def write_spec(root, name, stimuli, runs, graders, environment=None, command=None) -> None:
    executor = {"name": "command", "config": {"command": command}} if command else "mock"
    spec = {
        "name": name,
        "defaults": {"executor": executor, "runs": runs},
        "scoring": {"threshold": 1},
        **({"agent_environment": environment} if environment else {}),
        "stimuli": [
            {"name": f"task-{n}", "prompt": f"State the result of task {n}.", "graders": graders}
            for n in range(stimuli)
        ],
    }
    # Through JSON, so that YAML writes each grader out and not as an alias.
    (root / f"{name}.yaml").write_text(yaml.safe_dump(json.loads(json.dumps(spec))))


def evaluation(
    root, name, stimuli, runs, graders, environment=None, *, command=None, workers=5, vally=True
) -> Workload:
    write_spec(root, name, stimuli, runs, graders, environment, command)
    arguments = "eval", "-e", f"{name}.yaml", "--workers", str(workers), "--require-pass"
    return Workload(
        name, (*arguments, "--output-dir", "out"), stimuli * runs, vally=vally and not command
    )


def reusing(workload: Workload) -> Workload:
    arguments, earlier = (*workload.arguments, "--reuse", "earlier"), workload.arguments[:-1]
    return replace(workload, arguments=arguments, earlier=(*earlier, "earlier"), vally=False)


def with_javascript(root: Path) -> Workload:
    """`mock-1000`, and one more grader."""
    (root / "grader.mjs").write_text(JAVASCRIPT_GRADER)
    graders = [*TEXT_GRADERS, {"type": "has-result"}]
    plain = evaluation(root, "javascript-1000", 100, 10, graders, vally=False)
    return replace(plain, arguments=(*plain.arguments, "--grader-plugin", "./grader.mjs"))


def gating(reused: Workload, name: str) -> Workload:
    flags = reused.arguments[1:-2]
    return replace(reused, name=name, arguments=("gate", *flags, "--baseline", "earlier"))


def regrading(root: Path) -> Workload:
    tools = {"type": "tool-calls", "config": {"required": ["bash"], "disallowed": ["remove"]}}
    write_spec(root, "grade-2000", 200, 10, [*TEXT_GRADERS[:2], tools])
    with (root / "records.jsonl").open("w") as file:
        for number in range(2000):
            print(json.dumps(record(number // 10, number % 10)), file=file)
    arguments = "grade", "-e", "grade-2000.yaml", "--require-pass", "--output", "jsonl"
    return Workload("grade-2000", arguments, 2000, stdin="records.jsonl")


def record(task: int, trial: int) -> dict:
    """An ungraded trial of 200 events."""
    name, events = f"task-{task}", []
    for step in range(40):
        turn, call = {"turnId": str(step)}, {"toolName": "bash", "toolCallId": f"call-{step}"}
        stamp = f"2026-06-01T12:00:{step:02}.000Z"
        for kind, data in [
            ("turn_start", turn),
            ("tool_call", {**call, "arguments": {"command": f"head pkg{step}/module{trial}.txt"}}),
            ("tool_result", {**call, "success": True, "result": f"{name} step {step}\n" * 8}),
            ("assistant_message", {"content": f"That was package {step} of {name}."}),
            ("turn_end", turn),
        ]:
            events.append({"type": kind, "timestamp": stamp, "data": data})
    counts = "inputTokens", "outputTokens", "totalTokens", "cacheReadTokens", "cacheWriteTokens"
    metrics = {
        "tokenUsage": {**dict.fromkeys(counts, 0), "callCount": 0, "byModel": {}},
        **dict.fromkeys(("simulatedToolCallCount", "skillActivationCount", "errorCount"), 0),
        "toolCallCount": 40,
        "toolCallBreakdown": {"bash": 40},
        "skillActivationBreakdown": {},
        "turnCount": 40,
        "wallTimeMs": 39_000,
    }
    session = f"{name}-{trial}"
    trajectory = {
        "id": session,
        "stimulus": {"name": name, "prompt": f"State the result of task {task}."},
        "events": events,
        "metrics": metrics,
        "output": f"Here is the result of task {task}.",
        "workDir": ".",
        "metadata": {"model": "mock", "skillsLoaded": [], "executor": "mock", "sessionID": session},
    }
    identity = {"itemId": session, "stimulus": name, "trialIndex": trial, "totalTrials": 10}
    return {
        "type": "trial-result",
        **identity,
        "status": "success",
        "gradeResult": None,
        "trajectory": trajectory,
    }
