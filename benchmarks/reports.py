"""How quick the viewer and the reports are: `python benchmarks/reports.py`.

Release 0.1 is installed from this repository's history, and takes turns with today's code.
Exits 1 if a goal is missed.
"""

import argparse
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

from stored_runs import long_run, mock_run, nightly_runs

RELEASE = "f26e774"
REPOSITORY = Path(__file__).parents[1]
TODAY = str(Path(sys.executable).with_name("trialrun"))


class Cost(NamedTuple):
    seconds: float
    mib: float


def install_release(root: Path) -> None:
    source, venv, uv = root / "release", root / "venv", Path(sys.executable).with_name("uv")
    source.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=REPOSITORY)
    subprocess.run(["tar", "x"], input=archive, cwd=source, check=True)
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, venv], check=True)
    install = uv, "pip", "install", "-q", "--compile-bytecode", "--python", venv / "bin/python"
    subprocess.run([*install, "-c", "constraints.txt", ".[serve]"], cwd=source, check=True)
    subprocess.run([venv / "bin/python", "-m", "compileall", "-q", source], check=False)


def peak_of(child: subprocess.Popen) -> float:
    """Waits for it, and gives the MiB of its largest process."""
    _, status, used = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{child.args} exited with {child.returncode}")
    return used.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))


def command(root: Path, *argv: str) -> Cost:
    shutil.rmtree(root / "site", ignore_errors=True)
    began = time.perf_counter()
    mib = peak_of(subprocess.Popen(argv, cwd=root, stdout=subprocess.DEVNULL))
    return Cost(time.perf_counter() - began, mib)


@contextmanager
def served(root: Path, *argv: str) -> Iterator[tuple[Callable[[str], str], list[float]]]:
    """Gives a function that fetches a page, and a list that will hold the server's peak MiB."""
    child = subprocess.Popen(
        [*argv, "--port", "0"],
        cwd=root,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    peak, opener = [], build_opener(ProxyHandler({}))
    try:
        url = re.search(r"http://[^/]+/", child.stdout.readline())[0]
        yield lambda path: opener.open(url + path).read().decode(), peak
    finally:
        child.send_signal(signal.SIGINT)
        peak.append(peak_of(child))


def browse(root: Path, tool: str) -> tuple[Cost, Cost]:
    """From the start to the first page; and then the slowest of 100 trials' pages."""
    began = time.perf_counter()
    with served(root, tool, "view", "--no-open", "--record", "long") as (get, peak):
        front = get("")
        first, times = time.perf_counter() - began, []
        for path in [*dict.fromkeys(re.findall(r'href="([^"]*trials/\w{16})"', front))][:100]:
            began = time.perf_counter()
            assert "Next I will run test 49" in get(path)
            times.append(time.perf_counter() - began)
    return Cost(first, *peak), Cost(max(times), *peak)


def history(root: Path, tool: str, pause: float) -> Cost:
    """The first visit, so many seconds after the server's front page has come."""
    with served(root, tool, "serve", "nightly") as (get, peak):
        path = re.search(r'href="([^"]*history[^"]*)"', get(""))[1]
        time.sleep(pause)
        began = time.perf_counter()
        assert "History of" in get(path)
        seconds = time.perf_counter() - began
    return Cost(seconds, *peak)


def one_round(root: Path, tool: str) -> list[Cost]:
    return [
        *browse(root, tool),
        history(root, tool, 3),
        history(root, tool, 0),
        command(root, tool, "show", "--record", "mock"),
        command(root, tool, "view", "--record", "long", "--out", "site"),
    ]


ROWS = (
    ("`view` of 1,000 long trials, from its start to the first page", 2, None),
    ("The slowest of 100 trials' pages after that", 0.3, None),
    ("The history of 200 runs, asked for 3 s after the first page", 1, None),
    ("The same, asked for at once", 1, None),
    ("`show` of 10,000 mock trials", None, 1 / 3),
    ("`view --out` of the 1,000 long trials", None, 1 / 3),
)
"""Each with its goal, in seconds or as a share of the release's time."""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="A folder for the workloads, to use again.")
    options, missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory(prefix="benchmark-") as temporary:
        root = (options.keep or Path(temporary)).absolute()
        if not (root / "nightly").exists():
            root.mkdir(exist_ok=True)
            install_release(root)
            long_run(TODAY, root, "long", 1000)
            mock_run(TODAY, root, "mock", 10_000)
            nightly_runs(TODAY, root, "nightly", 200, 10)
        tools = TODAY, str(root / "venv/bin/trialrun")
        rounds = [[one_round(root, tool) for tool in tools] for _ in range(options.repeats)]
    print("| Workload | Seconds | MiB | Release 0.1, s | Its MiB | Ratio | Goal |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for row, (name, most, share) in enumerate(ROWS):
        ours, theirs = (
            Cost(*map(statistics.median, zip(*(one[side][row] for one in rounds), strict=True)))
            for side in (0, 1)
        )
        ratio = ours.seconds / theirs.seconds
        met = ours.seconds <= most if most else ratio <= share
        goal = (f"{most} s" if most else f"{share:.2f}") + ("" if met else ": **missed**")
        costs = " | ".join(f"{one.seconds:.2f} | {one.mib:.0f}" for one in (ours, theirs))
        print(f"| {name} | {costs} | {ratio:.2f} | {goal} |")
        missed |= not met
    return missed


if __name__ == "__main__":
    sys.exit(main())
