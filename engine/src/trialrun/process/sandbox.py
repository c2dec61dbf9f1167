"""How a command becomes a process. A backend confines trials by replacing this."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Role = Literal["setup", "agent", "grading", "judge"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Launch:
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str | None]
    """Changes to the base environment. They hold the mark by which its processes are found."""
    role: Role
    scope: str
    """The same for all launches of one role in one trial."""
    writable: Sequence[Path]
    """The trial's own folders: workspace first."""
    visible: Sequence[Path]


class Sandbox:
    """Runs commands as they are, with the user's own rights and environment."""

    def command(self, launch: Launch) -> tuple[Sequence[str], Mapping[str, str]]:
        """The argv to start on this machine, and its whole environment."""
        merged = {**os.environ, **launch.env}
        return launch.argv, {name: value for name, value in merged.items() if value is not None}

    def script(self, launch: Launch) -> str:
        """A script that does the same for a caller who picks the cwd, and adds arguments."""
        unset = [f"-u{name}" for name, value in launch.env.items() if value is None]
        values = [f"{name}={value}" for name, value in launch.env.items() if value is not None]
        # `env` would take a program whose path holds "=" for one more variable.
        argv = ["env", *unset, *values, "/bin/sh", "-c", 'exec "$@"', "sh", *launch.argv]
        return f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n'

    async def release(self, scope: str) -> None:
        """Called once a scope's processes are gone."""
