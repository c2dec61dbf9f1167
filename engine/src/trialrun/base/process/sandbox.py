"""How a command becomes a process. A backend confines trials by replacing this."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from trialrun.base.process.view import Mount, View
from trialrun_core import CommandResult, Container, LiveContainer, SetupError, Stimulus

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


@dataclass(frozen=True, slots=True, kw_only=True)
class ContainerRequest:
    """A trial's wish for a container as its workspace."""

    container: Container
    stimulus: Stimulus
    spec_dir: Path
    shared_dir: Path
    """The one folder to mount for writing, at its own path."""
    scratch: Sequence[Path]
    """Folders that the task's commands expect. `Launch.writable` has what to copy into them."""
    folder: Path
    """For the sandbox's own files."""
    run: Callable[..., Awaitable[CommandResult]]
    """As a context's `run`, but on this machine: for the container engine's client."""
    _view: View = field(repr=False)

    @property
    def answers(self) -> frozenset[Path]:
        """Real paths of which the task must see no part."""
        return self._view.answers

    def mounts(self, shown: Iterable[Path]) -> Sequence[Mount]:
        """What to mount, in order, to show these to the task."""
        return self._view.mounts((), shown, task=True)


class Sandbox:
    """Confines one trial. As it is, it runs commands with the user's own rights and environment.

    A `SetupError` from `open` or `command` fails the trial.
    """

    grades_live = False
    """Graders meet what the agent left running, so no record holds all that they would need."""

    async def open(self) -> None:
        """Called before the trial starts."""

    async def start_container(self, request: ContainerRequest) -> Mapping[Side, LiveContainer]:
        """Start it, and return it as the task and the grading side use it.

        Their launches then run in it, with its working folder in place of the workspace, and
        `release` spares the servers that they left.
        """
        raise SetupError("this backend cannot start a stimulus's container; pass --backend docker")

    async def remove_containers(self) -> None:
        """End what `release` spared. Called before the trial's folders are removed."""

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
