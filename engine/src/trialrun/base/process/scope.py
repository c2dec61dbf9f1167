"""The processes of one role in one trial."""

import asyncio
import contextlib
import copy
import itertools
import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import TYPE_CHECKING, NamedTuple, cast

from trialrun.base import posix
from trialrun.base.calling import to_the_end
from trialrun.base.git import REPOSITORY_VARIABLES
from trialrun.base.process import launchers
from trialrun.base.process.capture import Capture
from trialrun.base.process.confinement import Confinement
from trialrun.base.process.janitor import Janitor
from trialrun.base.process.sandbox import Launch, Role, changed
from trialrun_core import CommandResult
from trialrun_core.context import Command, EnvChanges

if TYPE_CHECKING:
    from trialrun.base.process.reaper import Reaper

_LONGEST_LINE = 64 << 20  # JSON-RPC messages are one line each.


class Processes:
    """What all scopes of a run share. Nothing is set up until a process starts."""

    def __init__(self, temp_dir: Path, *, adopt_orphans: bool) -> None:
        self.confinement: Confinement | None = None
        self.numbers = itertools.count()
        self._temp_dir, self._adopt = temp_dir, adopt_orphans
        self._started: list[tuple[Reaper, Janitor]] = []  # A list, so that copies share it.
        self.fence: dict[str, str | None] = {
            **dict.fromkeys(REPOSITORY_VARIABLES & os.environ.keys()),
            "GIT_CEILING_DIRECTORIES": str(temp_dir),
        }
        """Keeps every child's git from the repository of a hook, or one around the workspace."""

    def confined(self, confinement: Confinement) -> "Processes":
        """The same, for the scopes of one trial."""
        own = copy.copy(self)
        own.confinement = confinement
        return own

    @property
    def reaper(self) -> "Reaper":
        if not self._started:
            from trialrun.base.process.reaper import Reaper

            reaper = Reaper(self._temp_dir, adopt=self._adopt)
            janitor = Janitor(self._temp_dir)
            reaper.ignore(janitor.process.pid)
            self._started.append((reaper, janitor))
        return self._started[0][0]

    def kill_all(self) -> None:
        for reaper, _ in self._started:
            reaper.kill_all()

    def close(self) -> None:
        for _, janitor in self._started:
            janitor.dismiss()


class _Start(NamedTuple):
    owner: str
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str | None]
    mark: Mapping[str, str]
    """The variable by which its processes are found."""
    launch: Launch | None
    """Set if it is confined."""


class Scope:
    def __init__(
        self,
        processes: Processes,
        role: Role,
        folders: Callable[[], Sequence[Path]],
        *,
        on_host: bool = False,
    ) -> None:
        """`folders` gives the workspace, a scratch folder and any others that it may write."""
        self._processes, self._role, self._folders = processes, role, folders
        self._confinement = None if on_host else processes.confinement
        self._name: str | None = None
        self._homes: list[str] = []
        self._transports: list[asyncio.SubprocessTransport] = []
        self._preparing: list[Future[None]] = []
        self._closed = False
        self._began = 0.0

    @property
    def trial_is_confined(self) -> bool:
        """True in a sandbox backend, even of a scope that is `on_host`."""
        return self._processes.confinement is not None

    @property
    def used(self) -> bool:
        """Whether `close` may have anything to end."""
        confinement = self._confinement
        return self._name is not None or bool(confinement and confinement.in_use(self._role))

    @property
    def may_have_left_a_process(self) -> bool:
        """After `close`: whether one of its processes could have gone unnoticed."""
        if self._name is None:
            return False
        reaper = self._processes.reaper
        # A sandbox ends all that is in it, and its own tools look like strays.
        had_stray = reaper.last_stray >= self._began and not self.trial_is_confined
        return had_stray or not reaper.can_tag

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
        start = self._describe(command, cwd, env, visible, stdin=stdin or b"")
        capture = Capture(max_output, stop_on_overflow)
        transport = await self._start(start, capture, DEVNULL if stdin is None else PIPE)
        if stdin is not None:
            pipe = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
            pipe.write(stdin)
            pipe.close()
        try:
            ends = [capture.exited, capture.gave_up]
            done, _ = await asyncio.wait(ends, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            if not capture.exited.done():
                await to_the_end(self._stop(start))
        if not capture.exited.done():
            await asyncio.wait([capture.exited], timeout=1)
        if not capture.drained.done():
            # What it wrote is in the pipes by now. A background child may hold them open.
            await asyncio.wait([capture.drained], timeout=0.1)
        code = transport.get_returncode()
        result = CommandResult(
            exit_code=-9 if code is None else code,
            stdout=capture.stdout.text(),
            stderr=capture.stderr.text(),
            timed_out=not done,
            overflowed=capture.overflowed,
        )
        if self._confinement and start.launch:
            self._confinement.sandbox.check(start.launch, result)
        return result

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
        transport = await self._start(self._describe(command, cwd, env, visible), streams, PIPE)
        return asyncio.subprocess.Process(transport, streams, loop)

    def launcher(
        self, argv: Sequence[str], *, env: EnvChanges | None = None, visible: Sequence[Path] = ()
    ) -> Path:
        start = self._describe(argv, None, env, visible, own_cwd=False)
        # Beside the scratch folder and not in it, so that a confined agent cannot rewrite it.
        folder = self._folders()[1].with_name(f"launcher-{next(self._processes.numbers)}")
        folder.mkdir()
        path = folder / Path(argv[0]).stem
        if self._confinement:
            ready = folder / ".confined"
            launchers.write(path, launchers.waiting_for(ready))
            preparing = self._prepare_launcher(start, ready)
            loop = self._confinement.loop  # A plugin may call this from a thread.
            self._preparing.append(asyncio.run_coroutine_threadsafe(preparing, loop))
        else:
            script = launchers.starting(start.argv, {**start.env, **start.mark})
            tag = self._processes.reaper.tag(start.owner, by_launcher=True)
            launchers.write(path, f"{posix.tagging_line(tag)}\n{script}" if tag else script)
        return path

    async def close(self) -> list[int]:
        """End all that it started. Returns the pids of any that would not go."""
        was_closed, self._closed = self._closed, True
        if was_closed or not self.used:
            return []
        for future in self._preparing:
            future.cancel()
        if self._confinement:
            return await to_the_end(self._confinement.release(self._role))
        return await to_the_end(self._end())

    async def _end(self) -> list[int]:
        assert self._name
        reaper, self._closed = self._processes.reaper, True
        reaper.folders.update(dict.fromkeys(self._homes, self._name))
        survivors = await reaper.end(self._name)
        for home in self._homes:
            reaper.folders.pop(home, None)
        for transport in self._transports:
            if transport.get_returncode() is None:  # Let asyncio collect it first.
                await asyncio.sleep(0.02)
            transport.close()
        return survivors

    async def _stop(self, start: _Start) -> None:
        if self._confinement and start.launch and not self._closed:
            await self._confinement.tidy(self._confinement.sandbox.stop(start.launch))
        await self._processes.reaper.end(start.owner)

    def _describe(
        self,
        command: Command,
        cwd: Path | None,
        env: EnvChanges | None,
        visible: Sequence[Path],
        *,
        stdin: bytes | None = None,
        own_cwd: bool = True,
    ) -> _Start:
        from trialrun.base.process.reaper import MARK

        self._check_open()
        reaper, folders, confinement = self._processes.reaper, self._folders(), self._confinement
        if self._name is None:
            self._name = f"{reaper.root}{next(self._processes.numbers)}/"
            self._began = time.monotonic()
            if confinement:
                confinement.join(self._role, self._end)
        self._homes = [str(folder) for folder in folders]
        owner, cwd = f"{self._name}{next(self._processes.numbers)}/", cwd or folders[0]
        argv = [posix.SHELL, "-c", command] if isinstance(command, str) else [*map(str, command)]
        env = {**self._processes.fence, **({"PWD": str(cwd)} if own_cwd else {}), **(env or {})}
        launch = None
        if confinement:
            chosen = cwd if own_cwd else None
            launch = confinement.launch(self._role, argv, chosen, env, folders, visible, stdin)
        return _Start(owner, argv, cwd, env, {MARK: reaper.mark(owner)}, launch)

    def _check_open(self) -> None:
        if self._closed:
            raise asyncio.CancelledError("this part of the trial is over")

    async def _command(self, start: _Start) -> tuple[Sequence[str], Mapping[str, str]]:
        if not (self._confinement and start.launch):
            return start.argv, changed(os.environ, {**start.env, **start.mark})
        argv, env = await self._confinement.command(start.launch)
        self._check_open()
        return argv, {**env, **start.mark}

    async def _prepare_launcher(self, start: _Start, path: Path) -> None:
        try:
            argv, env = await self._command(start)
            script = launchers.starting(argv, changed(env, {"PWD": None}))
        except Exception as error:
            script = launchers.failing(str(error))
        with contextlib.suppress(FileNotFoundError):  # The trial is over.
            launchers.write(path, script)

    async def _start(
        self, start: _Start, protocol: asyncio.SubprocessProtocol, stdin: int
    ) -> asyncio.SubprocessTransport:
        argv, env = await self._command(start)
        cwd = (
            self._folders()[0]
            if self._confinement and self._confinement.in_container
            else start.cwd
        )

        async def begin() -> asyncio.SubprocessTransport:
            starting = asyncio.get_running_loop().subprocess_exec(
                lambda: protocol, *argv, stdin=stdin, cwd=cwd, env=env, **posix.DETACHED
            )
            tag = self._processes.reaper.tag(start.owner)
            transport, _ = await posix.start_tagged(starting, tag)
            self._processes.reaper.started(transport.get_pid(), start.owner)
            self._transports.append(transport)
            return transport

        return await to_the_end(begin())
