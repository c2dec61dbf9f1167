"""The processes of one role in one trial."""

import asyncio
import itertools
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import TYPE_CHECKING, cast

from trialrun.calling import to_the_end
from trialrun.process.capture import Capture
from trialrun.process.janitor import Janitor, root_owner
from trialrun.process.sandbox import Launch, Role, Sandbox
from trialrun_core import CommandResult
from trialrun_core.context import Command, EnvChanges

if TYPE_CHECKING:
    from trialrun.process.posix import Reaper

_LONGEST_LINE = 64 << 20  # JSON-RPC messages are one line each.


class Processes:
    """What all scopes of a run share. Nothing is set up until a process starts."""

    def __init__(self, temp_dir: Path, sandbox: Sandbox, *, adopt_orphans: bool) -> None:
        self.sandbox = sandbox
        self.numbers = itertools.count()
        self._temp_dir, self._adopt = temp_dir, adopt_orphans
        self._janitor: Janitor | None = None

    @cached_property
    def reaper(self) -> "Reaper":
        from trialrun.process.posix import Reaper

        reaper = Reaper(root_owner(self._temp_dir), adopt=self._adopt)
        self._janitor = Janitor(self._temp_dir)
        reaper.ignore(self._janitor.process.pid)
        return reaper

    def kill_all(self) -> None:
        if self._janitor:
            self.reaper.kill_all()

    def close(self) -> None:
        if self._janitor:
            self._janitor.dismiss()


class Scope:
    def __init__(
        self,
        processes: Processes,
        role: Role,
        folders: Callable[[], Sequence[Path]],
        visible: Sequence[Path] = (),
        *,
        sandbox: Sandbox | None = None,
    ) -> None:
        """`folders` gives the workspace, a scratch folder and any others that it may write."""
        self._processes, self._role, self._folders = processes, role, folders
        self._visible, self._sandbox = visible, sandbox or processes.sandbox
        self._name: str | None = None
        self._homes: list[str] = []
        self._transports: list[asyncio.SubprocessTransport] = []
        self._closed = False

    @property
    def used(self) -> bool:
        return self._name is not None

    async def run(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        env: EnvChanges | None = None,
        stdin: bytes | None = None,
        timeout: float | None = None,
        max_output: int = 1 << 20,
        stop_on_overflow: bool = False,
        visible: Sequence[Path] = (),
    ) -> CommandResult:
        owner, launch = self._launch(command, cwd, env, visible)
        capture = Capture(max_output, stop_on_overflow)
        transport = await self._start(owner, launch, capture, DEVNULL if stdin is None else PIPE)
        if stdin is not None:
            pipe = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
            pipe.write(stdin)
            pipe.close()
        try:
            ends = [capture.exited, capture.gave_up]
            done, _ = await asyncio.wait(ends, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            if not capture.exited.done():
                await to_the_end(self._processes.reaper.end(owner))
        if not capture.exited.done():
            await asyncio.wait([capture.exited], timeout=1)
        if not capture.drained.done():
            # What it wrote is in the pipes by now. A background child may hold them open.
            await asyncio.wait([capture.drained], timeout=0.1)
        code = transport.get_returncode()
        return CommandResult(
            exit_code=-9 if code is None else code,
            stdout=capture.stdout.text(),
            stderr=capture.stderr.text(),
            timed_out=not done,
            overflowed=capture.overflowed,
        )

    async def spawn(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        env: EnvChanges | None = None,
        visible: Sequence[Path] = (),
    ) -> asyncio.subprocess.Process:
        loop = asyncio.get_running_loop()
        streams = asyncio.subprocess.SubprocessStreamProtocol(_LONGEST_LINE, loop)
        transport = await self._start(*self._launch(command, cwd, env, visible), streams, PIPE)
        return asyncio.subprocess.Process(transport, streams, loop)

    def launcher(
        self, argv: Sequence[str], *, env: EnvChanges | None = None, visible: Sequence[Path] = ()
    ) -> Path:
        _, launch = self._launch(argv, None, env, visible)
        # Beside the scratch folder and not in it, so that a confined agent cannot rewrite it.
        folder = launch.writable[1].with_name(f"launcher-{next(self._processes.numbers)}")
        folder.mkdir()
        path = folder / Path(argv[0]).stem
        path.write_bytes(os.fsencode(self._sandbox.script(launch)))
        path.chmod(0o700)
        return path

    async def close(self) -> list[int]:
        """End all that it started. Returns the pids of any that would not go."""
        was_closed, self._closed = self._closed, True
        if self._name is None or was_closed:
            return []
        return await to_the_end(self._end(self._name))

    async def _end(self, name: str) -> list[int]:
        reaper = self._processes.reaper
        reaper.folders.update(dict.fromkeys(self._homes, name))
        survivors = await reaper.end(name)
        for home in self._homes:
            reaper.folders.pop(home, None)
        for transport in self._transports:
            if transport.get_returncode() is None:  # Let asyncio collect it first.
                await asyncio.sleep(0.02)
            transport.close()
        await self._sandbox.release(name)
        return survivors

    def _launch(
        self, command: Command, cwd: Path | None, env: EnvChanges | None, visible: Sequence[Path]
    ) -> tuple[str, Launch]:
        from trialrun.process.posix import MARK

        if self._closed:
            raise asyncio.CancelledError("this part of the trial is over")
        reaper, folders = self._processes.reaper, self._folders()
        self._name = self._name or f"{reaper.root}{next(self._processes.numbers)}/"
        self._homes = [str(folder) for folder in folders]
        owner = f"{self._name}{next(self._processes.numbers)}/"
        return owner, Launch(
            argv=["/bin/sh", "-c", command] if isinstance(command, str) else [*map(str, command)],
            cwd=cwd or folders[0],
            env={"PWD": str(cwd or folders[0]), **(env or {}), MARK: reaper.mark(owner)},
            role=self._role,
            scope=self._name,
            writable=folders,
            visible=[*self._visible, *visible],
        )

    async def _start(
        self, owner: str, launch: Launch, protocol: asyncio.SubprocessProtocol, stdin: int
    ) -> asyncio.SubprocessTransport:
        argv, env = self._sandbox.command(launch)

        async def start() -> asyncio.SubprocessTransport:
            transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: protocol,
                *argv,
                stdin=stdin,
                cwd=launch.cwd,
                env=env,
                start_new_session=True,
            )
            self._processes.reaper.started(transport.get_pid(), owner)
            self._transports.append(transport)
            return transport

        return await to_the_end(start())
