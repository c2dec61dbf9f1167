"""One trial's use of its sandbox."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

from trialrun.base.process.sandbox import Launch, Role, Sandbox, Side
from trialrun.base.process.view import View
from trialrun_core import TrialrunError

Closer = Callable[[], Awaitable[list[int]]]


class Confinement:
    def __init__(
        self, sandbox: Sandbox, view: View, root: Path, warn: Callable[[str], None]
    ) -> None:
        """`root` is the trial's folder."""
        self.sandbox, self.loop = sandbox, asyncio.get_running_loop()
        self.view, self._root, self._warn = view, root, warn
        self.in_container = False
        """A command's folder is then the container's, and may not exist on this machine."""
        self.never_shown: set[Path] = set()
        self._lock = asyncio.Lock()
        self._closers: dict[Side, list[Closer]] = {}

    def join(self, role: Role, closer: Closer) -> None:
        """Note that a scope has processes, and how to end them."""
        self._closers.setdefault(_side(role), []).append(closer)

    def in_use(self, role: Role) -> bool:
        return _side(role) in self._closers

    def launch(
        self,
        role: Role,
        argv: Sequence[str],
        cwd: Path | None,
        env: Mapping[str, str | None],
        folders: Sequence[Path],
        visible: Sequence[Path],
        stdin: bytes | None,
    ) -> Launch:
        side = _side(role)
        folder = self._root / f"sandbox-{side}"
        shared = [self._root / "setup", self._root / "agent"] if side == "task" else []
        writable = [*dict.fromkeys([*folders, *shared]), folder / "home"]
        for path in writable[1:]:
            path.mkdir(parents=True, exist_ok=True)
        return Launch(
            argv=argv,
            cwd=cwd,
            env=env,
            stdin=stdin,
            side=side,
            writable=writable,
            visible=[path for path in map(Path, visible) if path not in self.never_shown],
            folder=folder,
            _view=self.view,
        )

    async def command(self, launch: Launch) -> tuple[Sequence[str], Mapping[str, str]]:
        if launch.side != "task":
            await self.release("agent")  # A replay has setup, and no agent to end it with.
        async with self._lock:
            return await self.sandbox.command(launch)

    async def release(self, role: Role) -> list[int]:
        """End the role's whole side, and return the pids of any process that would not go.

        Setup's servers go with the agent: they may run its code, so must not see grading files.
        """
        closers = self._closers.pop(_side(role), [])
        if closers:
            async with self._lock:
                await self.tidy(self.sandbox.release(_side(role)))
        return [pid for close in closers for pid in await close()]

    async def tidy(self, step: Awaitable[None]) -> None:
        try:
            await step
        except (OSError, TrialrunError) as error:
            self._warn(f"could not clean up the sandbox: {error}")


def _side(role: Role) -> Side:
    return "task" if role == "setup" or role == "agent" else role
