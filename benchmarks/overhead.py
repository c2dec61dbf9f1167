"""What the harness itself costs: `make bench`, or `make bench VALLY=path/to/vally`.

Each figure is the median of several runs. With Vally, the two tools take turns.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from workloads import Workload, write_all

# A secret that looks real keeps redaction at work.
ENV = {**os.environ, "VALLY_TELEMETRY_OPTOUT": "1", "BENCHMARK_API_KEY": "made-up-key-3f9a1c77e2b4"}
LONG_SECONDS = 15
LIMITS = {"mock-1000": 1 / 15, "fixture-200": 1 / 20}
"""The largest share of Vally's wall time that each may take. Past one, this exits with 1."""


class Cost(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.wall:8.3f} {self.cpu:8.3f} {self.mebibytes:6.0f}"


# A child's peak memory starts at its parent's, so the parent is a process that holds nothing.
TIMER = """
import os, sys, time
began = time.perf_counter()
_, status, used = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
with open("cost", "w") as file:
    print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def measure(argv: list[str], root: Path, stdin: str | None = None) -> Cost:
    """Memory is the peak of the largest process. CPU time includes the children's."""
    timed = [sys.executable, "-S", "-c", TIMER, *argv]
    with open(root / (stdin or os.devnull)) as reader, open(root / "stdout", "w") as writer:
        done = subprocess.run(
            timed, cwd=root, env=ENV, stdin=reader, stdout=writer, stderr=subprocess.PIPE
        )
    if done.returncode:
        sys.exit(f"{argv} exited with {done.returncode}:\n{done.stderr.decode()[-2000:]}")
    wall, cpu, peak = map(float, (root / "cost").read_text().split())
    return Cost(wall, cpu, peak / (1 << 20 if sys.platform == "darwin" else 1 << 10))


def run_checked(tool: str, workload: Workload, root: Path) -> Cost:
    if workload.earlier and not (root / "earlier").exists():
        measure([tool, *workload.earlier], root)
    os.sync()  # So that one run does not pay for the writes of the last.
    cost = measure([tool, *workload.arguments], root, workload.stdin)
    if workload.trials:
        [results] = [root / "stdout"] if workload.stdin else root.glob("out/*/results.jsonl")
        with results.open() as lines:
            grades = (json.loads(line).get("gradeResult") for line in lines)
            verdicts = [grade["passed"] for grade in grades if grade]
        if verdicts != [True] * workload.trials:
            sys.exit(f"{tool} on {workload.name}: {sum(verdicts)} passes, not {workload.trials}")
        if workload.earlier and results.read_text().count('"reusedFrom"') != workload.trials:
            sys.exit(f"{tool} on {workload.name}: it called the agent")
        shutil.rmtree(root / "out", ignore_errors=True)
    return cost


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vally", type=os.path.abspath, help="Vally 0.19's executable")
    parser.add_argument(
        "--repeats", type=int, default=5, help=f"a run of over {LONG_SECONDS}s is made once"
    )
    parser.add_argument("--only", nargs="+", metavar="WORKLOAD")
    options = parser.parse_args()
    trialrun = str(Path(sys.executable).with_name("trialrun"))

    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        root, walls, missed = Path(folder), {}, []
        workloads = [one for one in write_all(root) if not options.only or one.name in options.only]
        print(f"{'':18}{'wall s':>8} {'CPU s':>8} {'MiB':>6}", end="")
        print(f"  |{'Vally s':>8} {'CPU s':>8} {'MiB':>6}  | wall ratio" if options.vally else "")
        floors = {
            "floor: python": [sys.executable, "-c", "pass"],
            "floor: cp, rm": ["sh", "-c", "cp -r tree-1k copy && rm -r copy"],
        }
        for name, argv in floors.items():
            print(f"{name:18}{median([measure(argv, root) for _ in range(options.repeats)])}")

        for workload in workloads:
            costs: dict[str, list[Cost]] = {trialrun: []}
            if options.vally and workload.vally:
                costs[options.vally] = []
            for _ in range(options.repeats):
                for tool, own in costs.items():
                    if not own or own[0].wall < LONG_SECONDS:
                        own.append(run_checked(tool, workload, root))
            ours, *theirs = map(median, costs.values())
            walls[workload.name] = ours.wall
            limit = LIMITS.get(workload.name)
            if limit and theirs and ours.wall > limit * theirs[0].wall:
                missed.append(f"{workload.name} took over 1/{1 / limit:.0f} of Vally's time")
            versus = [
                f"  |{one}  | {ours.wall / one.wall:.3f} = 1/{one.wall / ours.wall:.1f}"
                for one in theirs
            ]
            print(f"{workload.name:18}{ours}{''.join(versus)}", flush=True)

    print()
    walls["its ideal 5 s"] = 5.0
    for name, base in [
        ("mock-10000", "mock-1000"),
        ("reuse-1000", "mock-1000"),
        ("gate-1000", "mock-1000"),
        ("edit-200", "fixture-200"),
        ("fixture-20k-200", "fixture-200"),
        ("sleep-500", "its ideal 5 s"),
    ]:
        if name in walls and base in walls:
            print(f"{name} against {base}: {walls[name] / walls[base]:.2f}")
    if {"javascript-1000", "mock-1000"} <= walls.keys():
        added = walls["javascript-1000"] - walls["mock-1000"]  # Seconds a thousand, so ms each.
        print(f"a JavaScript grader adds {added:.2f} ms to a trial; the goal is under 5")
    for name in ("reuse-1000", "gate-1000"):
        if walls.get(name, 0) > 2 * walls.get("mock-1000", math.inf):
            missed.append(f"{name} took over twice the time of mock-1000")
    if missed:
        sys.exit("\n".join(missed))


if __name__ == "__main__":
    main()
