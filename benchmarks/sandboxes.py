"""What bubblewrap adds to a trial: `python benchmarks/sandboxes.py`.

Trials run one at a time. Each starts two processes: the agent, and a grader's command.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from overhead import run_checked
from workloads import Workload, evaluation

GOAL_MS = 50
GRADERS = [{"type": "run-command", "config": {"command": "test -f made"}}]
CONFINED = "--backend", "bubblewrap"
OFFLINE = "--backend-args", "task-network=none", "--backend-args", "grade-network=none"
WAYS = {"local": (), "bubblewrap": CONFINED, "bubblewrap, offline": (*CONFINED, *OFFLINE)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    trialrun = str(Path(sys.executable).with_name("trialrun"))

    times: dict[str, list[float]] = {way: [] for way in WAYS}
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        root = Path(folder)
        base = evaluation(root, "touch", 1, options.trials, GRADERS, command=": > made", workers=1)
        for _ in range(options.repeats):
            for way, flags in WAYS.items():
                workload = Workload(way, (*base.arguments, *flags), base.trials)
                times[way].append(run_checked(trialrun, workload, root).wall)

    each = {way: statistics.median(own) * 1000 / options.trials for way, own in times.items()}
    print(f"{'':22}{'ms a trial':>10}{'added':>8}{'ratio':>8}")
    for way, own in each.items():
        print(f"{way:22}{own:10.1f}{own - each['local']:8.1f}{own / each['local']:8.2f}")
    print(f"(goal: under {GOAL_MS} ms added)")
    sys.exit(max(each.values()) - each["local"] >= GOAL_MS)


if __name__ == "__main__":
    main()
