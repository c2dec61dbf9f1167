"""A scratch project to run Trialrun in."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trialrun.api import evaluate
from trialrun.record import find_runs
from trialrun.run.result import RunResult


@dataclass(frozen=True)
class CliResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


class Project:
    """A scratch project, in which a test writes files and runs Trialrun."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(parents=True, exist_ok=True)

    def write(self, name: str, content: str | bytes | Mapping[str, Any] | list[Any]) -> Path:
        """A map or list is written as JSON, which is YAML too. A `#!` script is made executable."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=1, ensure_ascii=False)
        data = content.encode() if isinstance(content, str) else content
        path.write_bytes(data)
        if data.startswith(b"#!"):
            path.chmod(0o755)
        return path

    def cli(
        self,
        *arguments: str | Path,
        env: Mapping[str, str] | None = None,
        stdin: str | bytes = b"",
        cwd: Path | None = None,
    ) -> CliResult:
        """Run `trialrun` in a process of its own. `env` adds to this one's variables."""
        done = subprocess.run(
            [sys.executable, "-P", "-m", "trialrun", *arguments],
            cwd=cwd or self.path,
            env={**os.environ, **(env or {})},
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            check=False,
        )
        stdout, stderr = (data.decode(errors="replace") for data in (done.stdout, done.stderr))
        return CliResult(done.returncode, stdout, stderr)

    def evaluate(self, *specs: str | Path, **options: Any) -> RunResult:
        """`trialrun.evaluate` in this process, from the project's folder."""
        with contextlib.chdir(self.path):
            return evaluate(*specs, **options)

    def latest_run(self) -> Path:
        runs = find_runs(self.path, depth=4)
        if not runs:
            raise AssertionError(f"there is no run folder in {self.path}")
        return max(runs, key=lambda run: run.name)
