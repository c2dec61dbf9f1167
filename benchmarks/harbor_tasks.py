"""Ten trials of a small task, here and in Harbor: `python benchmarks/harbor_tasks.py`.

It starts the tests' Docker Engine, so it needs root and what `make test-real` installs.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.both_tools import import_base, run_harbor, run_trialrun, write_task
from support.docker_engine import DEBIAN, docker_engine
from trialrun import open_run

GOAL, TRIALS, AT_ONCE = 1 / 5, 10, 2
SOLUTION = "echo hello > greeting"
TASK = {
    "solution/solve.sh": SOLUTION,
    "tests/test.sh": "grep -c hello greeting > /logs/verifier/reward.txt",
}
# Our agent is a program that does what the solution does in Harbor.
PROJECT = f'defaults: {{executor: {{name: command, config: {{command: "{SOLUTION}"}}}}}}'


def timed(run: Callable[[int], int]) -> float:
    began = time.perf_counter()
    if (passed := run(TRIALS)) != TRIALS:
        sys.exit(f"{run.__name__}: {passed} passes, not {TRIALS}")
    return time.perf_counter() - began


def measure(root: Path, engine: dict[str, str], repeats: int) -> list[float]:
    task, homes = root / "task", (root / f"home-{number}" for number in count())
    write_task(task, TASK)
    (root / ".trialrun.yaml").write_text(PROJECT)

    def ours(trials: int) -> int:
        flags = "--runs", trials, "--workers", AT_ONCE
        return open_run(run_trialrun(engine, next(homes), task, "eval", *flags)).tally.passed

    def harbor(trials: int) -> int:
        flags = "--n-attempts", trials, "--n-concurrent", AT_ONCE
        results = run_harbor(engine, next(homes), task, "oracle", *flags)
        return results.count((task.name, {"reward": 1}))

    import_base(engine)
    ours(1), harbor(1)  # So that the image is built.
    rounds = [(timed(ours), timed(harbor)) for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    if os.getuid() or not DEBIAN.exists():
        print("Harbor's tasks: not measured, since that needs root and `make test-real` first")
        return
    with (
        tempfile.TemporaryDirectory(prefix="benchmark-") as folder,
        docker_engine(Path(folder)) as engine,
    ):
        ours, harbor = measure(Path(folder), engine, options.repeats)
    print(f"{TRIALS} trials of a task, {AT_ONCE} at a time: {ours:.1f} s, Harbor {harbor:.1f} s")
    print(f"ratio {ours / harbor:.3f} (goal: {GOAL})")
    sys.exit(ours / harbor > GOAL)


if __name__ == "__main__":
    main()
