"""How a command becomes a process. A backend confines trials by replacing this."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from trialrun.base.process.view import Mount, View
from trialrun_core import CommandResult

Role = Literal["setup", "agent", "grading", "judge"]
Side = Literal["task", "grading", "judge"]
"""The processes of one side may share anything. `task` is setup and the agent."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Launch:
    """One command of a trial."""

    argv: Sequence[str]
    cwd: Path | None
    """None if an SDK will choose it: then it is the `PWD` that the command is started with."""
    env: Mapping[str, str | None]
    """Changes to the base environment. None removes a variable."""
    stdin: bytes | None
    """What will be written to its input. None if that is a stream, as for an SDK's process."""
    side: Side
    writable: Sequence[Path]
    """The side's own folders: the workspace first, and a folder for HOME last."""
    visible: Sequence[Path]
    """What else it has asked to read. `mounts` says how much of that it may."""
    folder: Path
    """For the sandbox's own files. It is the side's alone, out of its reach, and then removed."""
    _view: View = field(repr=False)

    def mounts(self, also: Iterable[Path] = ()) -> Sequence[Mount]:
        """What to mount, in order, to show `writable`, `visible` and `also`.

        Answers, results, other trials, and home and project folders are hidden within those.
        """
        return self._view.mounts(self.writable, [*also, *self.visible], task=self.side == "task")


class Sandbox:
    """Confines one trial. As it is, it runs commands with the user's own rights and environment.

    A `SetupError` from `open` or `command` fails the trial.
    """

    async def open(self) -> None:
        """Called before the trial starts."""

    async def command(self, launch: Launch) -> tuple[Sequence[str], Mapping[str, str]]:
        """The argv to start on this machine, and its whole environment.

        More arguments may be added to the argv. Calls for one trial do not overlap.
        """
        return launch.argv, changed(os.environ, launch.env)

    def check(self, launch: Launch, result: CommandResult) -> None:
        """Raise OSError if the result shows that the command never started."""

    async def stop(self, launch: Launch) -> None:
        """End a command early, if ending the processes on this machine does not."""

    async def release(self, side: Side) -> None:
        """Likewise, end all of a side that was used. Grading starts once the task's is over."""

    async def close(self) -> None:
        """Called last, however the trial ended, even if `open` failed."""


def changed(base: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in {**base, **changes}.items() if value is not None}
