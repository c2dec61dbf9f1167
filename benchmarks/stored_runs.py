"""The run folders of the reports' benchmark. A real `eval` writes each, and some trials fail."""

import json
import shutil
import subprocess
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

from workloads import TEXT_GRADERS, write_spec

# No two trials have the same events or patch, so that no cache flatters the reader.
AGENT = """sed "s/TRIAL/$$/g" '{root}/events.jsonl' >> "$TRIALRUN_EVENTS"
sed "s/TRIAL/$$/g" '{root}/fix.py' > fix.py
cat"""
GRADERS = [*TEXT_GRADERS[:2], {"type": "output-matches", "config": {"pattern": r"[0-6]\."}}]
"""Seven stimuli in ten pass."""


def evaluate(tool: str, root: Path, name: str, out: str) -> None:
    command = [tool, "eval", "-e", f"{name}.yaml", "--output-dir", out, "--no-require-pass"]
    subprocess.run(command, cwd=root, check=True, stdout=subprocess.DEVNULL)


def mock_run(tool: str, root: Path, name: str, trials: int) -> None:
    write_spec(root, name, trials // 10, 10, GRADERS)
    evaluate(tool, root, name, name)


def long_run(tool: str, root: Path, name: str, trials: int) -> None:
    """Each trial has 200 events, and a patch of 40 lines."""
    with (root / "events.jsonl").open("w") as events:
        for n in range(50):
            call = {"toolName": "bash", "toolCallId": str(n)}
            for kind, data in (
                ("assistant_message", {"content": f"Next I will run test {n} of TRIAL. " * 4}),
                ("tool_call", call | {"arguments": {"command": f"pytest TRIAL/test_{n}.py"}}),
                ("tool_result", call | {"result": f"TRIAL/test_{n}.py::test_b PASSED\n" * 15}),
                ("token_usage", {"inputTokens": 900, "outputTokens": 90, "costUsd": 0.001}),
            ):
                print(json.dumps({"type": kind, "data": data}), file=events)
    steps = (f"def step_TRIAL_{n}(x):\n    return x + {n}\n" for n in range(20))
    (root / "fix.py").write_text("".join(steps))
    write_spec(root, name, trials // 5, 5, GRADERS, command=AGENT.format(root=root))
    evaluate(tool, root, name, name)


def nightly_runs(tool: str, root: Path, name: str, runs: int, stimuli: int) -> None:
    """Copies of a run of five trials a stimulus, each with its own date and ids."""
    write_spec(root, name, stimuli, 5, GRADERS)
    evaluate(tool, root, name, "seed")
    [seed] = (root / "seed").iterdir()
    manifest = json.loads((seed / "run.json").read_text())
    for night in range(runs):
        day = f"{datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=night):%Y-%m-%d}"
        folder = root / name / f"{day}T02-00-00-000Z"
        shutil.copytree(seed / "sources", folder / "sources")
        own = {"runId": str(uuid.uuid4())}
        dates = {"startedAt": f"{day}T02:00:00.000Z", "endedAt": f"{day}T02:05:00.000Z"}
        (folder / "run.json").write_text(json.dumps(manifest | own | dates))
        with (folder / "results.jsonl").open("w") as results:
            for line in map(json.loads, (seed / "results.jsonl").read_text().splitlines()):
                if "trajectory" in line:
                    line["trajectory"]["id"] = str(uuid.uuid4())
                    # Each stimulus breaks for ten nights in a hundred.
                    line["passed"] &= (night // 10 - int(line["stimulus"][5:])) % 10 != 0
                print(json.dumps(line | own, separators=(",", ":")), file=results)
    shutil.rmtree(root / "seed")
