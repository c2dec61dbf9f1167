"""How the standard report scales: python benchmarks/report_scaling.py [--trials N] [--events N]

One real trial is copied into runs of N and 10 N trials. Each command runs in a process of its own.
Exits 1 if a limit is missed. Limits are on CPU time, which a busy machine disturbs least.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

TRIALRUN = [sys.executable, "-m", "trialrun"]
AGENT = """
import json, os, sys

with open(os.environ["TRIALRUN_EVENTS"], "a") as events:
    for n in range(int(sys.argv[1]) // 4):
        call = {"toolName": "bash", "toolCallId": str(n)}
        for type, data in (
            ("assistant_message", {"content": "Next I will run another of the tests. " * 4}),
            ("tool_call", call | {"arguments": {"command": f"pytest tests/test_{n}.py"}}),
            ("tool_result", call | {"result": "tests/test_a.py::test_b PASSED\\n" * 15}),
            ("token_usage", {"inputTokens": 900, "outputTokens": 90, "costUsd": 0.001}),
        ):
            print(json.dumps({"type": type, "data": data}), file=events)
open("fix.py", "w").write("".join(f"def step_{n}(x):\\n    return x + {n}\\n" for n in range(20)))
"""
RUNS = 5


class Cost(NamedTuple):
    wall: float
    cpu: float
    mib: float


def measure(*arguments: str | Path, cwd: Path, exit_code: int = 0) -> Cost:
    start = time.perf_counter()
    child = subprocess.Popen([*TRIALRUN, *arguments], cwd=cwd, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != exit_code:
        sys.exit(f"trialrun {arguments[0]} exited with {child.returncode}")
    mib = used.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
    return Cost(time.perf_counter() - start, used.ru_utime + used.ru_stime, mib)


def one_real_trial(root: Path, events: int) -> Path:
    (root / "agent.py").write_text(AGENT)
    command = [sys.executable, "./agent.py", str(events)]
    grader = {"type": "output-contains", "config": {"substring": "fixed"}}
    spec = {
        "name": "scale",
        "defaults": {"executor": {"name": "command", "config": {"command": command}}},
        "stimuli": [{"name": "task", "prompt": "Fix it.", "graders": [grader]}],
    }
    (root / "eval.yaml").write_text(json.dumps(spec, indent=1))
    measure("eval", "-e", "eval.yaml", "--output-dir", "seed", cwd=root, exit_code=1)
    return next((root / "seed").iterdir())


def multiply(seed: Path, folder: Path, trials: int) -> None:
    """Every third trial fails, and no two patches are alike, so that no cache flatters us."""
    shutil.copytree(seed, folder)
    manifest = json.loads((seed / "run.json").read_text()) | {"slots": []}
    line = json.loads((seed / "results.jsonl").read_text().splitlines()[0])
    patch = (seed / line["trajectory"]["diffPath"]).read_text()
    with (folder / "results.jsonl").open("w") as results:
        for n in range(trials):
            place = {"stimulus": f"task-{n // RUNS}", "trialIndex": n % RUNS}
            manifest["slots"].append({"id": str(n), "eval": 0, **place})
            (folder / f"{n}.patch").write_text(patch.replace("step_", f"step{n}_"))
            line["trajectory"]["diffPath"] = f"{n}.patch"
            print(json.dumps(line | place | {"itemId": str(n), "passed": n % 3 > 0}), file=results)
    (folder / "run.json").write_text(json.dumps(manifest))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--events", type=int, default=200)
    options = parser.parse_args()
    exports = []
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        seed = one_real_trial(root, options.events)
        print("| Command | Trials | Wall, s | CPU, s | Peak memory, MiB |\n|---|--:|--:|--:|--:|")
        for trials in (options.trials, options.trials * 10):
            multiply(seed, root / "run", trials)
            show = measure("show", "--run", "run", cwd=root)
            exports.append(measure("view", "--run", "run", "--out", "site", cwd=root))
            for name, (wall, cpu, mib) in (("show", show), ("view --out", exports[-1])):
                print(f"| `{name}` | {trials:,} | {wall:.1f} | {cpu:.1f} | {mib:.0f} |", flush=True)
            overview = (root / "site/index.html").stat().st_size
            shutil.rmtree(root / "run")
            shutil.rmtree(root / "site")
    small, large = exports
    print(f"\nTen times the trials take {large.cpu / small.cpu:.1f} times the CPU (limit 11).")
    print(f"The larger overview is {overview // 1024} KiB of HTML.")
    return int(small.cpu >= 60 or small.mib >= 500 or large.cpu > 11 * small.cpu)


if __name__ == "__main__":
    sys.exit(main())
