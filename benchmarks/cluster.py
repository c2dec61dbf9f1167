"""How throughput grows with Dask workers: `python benchmarks/cluster.py`.

A scheduler and each worker are processes on this machine. Throughput is timed from the first
trial's start to the run's end. What the command takes beyond that is shown as start-up.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

from distributed import Client

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
THREADS = 4
GOAL = 1.8


@contextmanager
def dask(role: str, *arguments: str, cwd: Path) -> Iterator[None]:
    argv = [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *LOOPBACK]
    with subprocess.Popen(argv, cwd=cwd, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def seconds_for(root: Path, executor: object, trials: int, flags: list[str]) -> tuple[float, float]:
    """The run's own time, and the command's."""
    check = {"type": "output-contains", "config": {"substring": "done"}}
    stimulus = {"name": "s", "prompt": "done", "graders": [check]}
    spec = {"name": "bench", "defaults": {"executor": executor}, "stimuli": [stimulus]}
    (root / "eval.yaml").write_text(json.dumps(spec))
    line = ["eval", "-e", "eval.yaml", "--runs", str(trials), "--workers", "64", "--require-pass"]
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "trialrun", *line, *flags], cwd=root, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    whole = time.perf_counter() - began
    run = json.loads(max(root.glob("trialrun-results/*/run.json")).read_text())
    start, end = (datetime.fromisoformat(run[key]) for key in ("startedAt", "endedAt"))
    return (end - start).total_seconds(), whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seconds", type=float, default=5, help="how long each agent waits")
    options = parser.parse_args()
    waiter = {"name": "command", "config": {"command": f"sleep {options.seconds}; cat"}}
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        about = str(root / "scheduler.json")
        stack.enter_context(dask("scheduler", "--port", "0", "--scheduler-file", about, cwd=root))
        client = stack.enter_context(Client(scheduler_file=about))
        address = client.scheduler.address
        flags = ["--backend", "dask", "--backend-args", f"address={address}"]

        print(f"{options.trials} agents that wait {options.seconds:g} s, {THREADS} to a worker")
        times = []
        for count in (1, 2):
            own = address, "--no-nanny", "--nthreads", str(THREADS)
            stack.enter_context(dask("worker", *own, cwd=root))
            client.wait_for_workers(count, timeout=120)
            own_time, whole = seconds_for(root, waiter, options.trials, flags)
            times.append(own_time)
            rate, start_up = options.trials / own_time, whole - own_time
            print(f"{count} worker(s): {rate:.2f} trials/s, and {start_up:.1f} s of start-up")
        ratio = times[0] / times[1]
        print(f"two workers give {ratio:.2f} times the throughput of one (goal: {GOAL})")

        own_time, _ = seconds_for(root, "mock", 1000, flags)
        print(f"a trial that does nothing takes {own_time:.1f} ms")
    sys.exit(ratio < GOAL)


if __name__ == "__main__":
    main()
