"""`--view`: a viewer beside a run. Nothing that befalls it changes the run, or the exit code."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import typer

from trialrun.base import posix
from trialrun.base.text import printable

_MODULE = "trialrun.commands.reports.viewer.beside"
_PATIENCE = 6


class _Beside:
    def __init__(self) -> None:
        """Before the run starts, which ends any process that appears later and is no trial's."""
        self.folder: Path | None = None
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", _MODULE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            **posix.DETACHED,  # Ctrl+C is for the run, whose end the page then shows.
        )
        assert self._process.stdin
        assert self._process.stdout
        self._input, self._said = self._process.stdin, {"problem": "it could not start"}
        with self._process.stdout as output, suppress(ValueError):
            self._said = json.loads(output.readline())

    def show(self, folder: Path) -> None:
        if "url" not in self._said:
            print(printable(f"warning: --view: {self._said['problem']}"), file=sys.stderr)
            return
        with suppress(OSError):
            self._input.write(json.dumps(str(folder.resolve())).encode() + b"\n")
            self.folder = folder
            print(f"Watch it at {self._said['url']}", file=sys.stderr, flush=True)

    def stay(self) -> None:
        with suppress(KeyboardInterrupt):
            sys.stdout.flush()
            print(f"Still serving it at {self._said['url']} (Ctrl+C stops it)", file=sys.stderr)
            self._process.wait()
        self._process.kill()

    def close(self) -> None:
        self._input.close()
        with suppress(KeyboardInterrupt, subprocess.TimeoutExpired):
            self._process.wait(_PATIENCE)
        self._process.kill()
        self._process.wait()


def _is_attended() -> bool:
    streams = sys.stdin, sys.stdout, sys.stderr
    return all(one and one.isatty() for one in streams) and not os.environ.get("CI")


@contextmanager
def viewing(wanted: bool) -> Iterator[Callable[[Path], None]]:
    """Gives a function to call with the run's folder. The block ends with `typer.Exit`."""
    if not wanted:
        yield lambda folder: None
        return
    viewer = _Beside()
    try:
        yield viewer.show
    except typer.Exit as ending:
        if viewer.folder and ending.exit_code <= 128 and _is_attended():
            viewer.stay()
        elif viewer.folder:
            again = f"See it again with: trialrun view --run {shlex.quote(str(viewer.folder))}"
            print(printable(again), file=sys.stderr)
        raise
    finally:
        viewer.close()
