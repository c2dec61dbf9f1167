"""A stimulus's own container, as executors and graders use it."""

import asyncio
import contextlib
import posixpath
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from trialrun.backend import ContainerRequest
from trialrun_backend_docker.commands import Exec, end
from trialrun_backend_docker.copies import ROOT, Copies, Owner
from trialrun_backend_docker.engine import Engine, call
from trialrun_backend_docker.stacks import HostVariables, Stacks, Wanted
from trialrun_core import CommandResult, Container, HealthCheck, SetupError
from trialrun_core.context import Command
from trialrun_core.models import EMPTY

# Its arguments are the working folder, and then those for everyone. It prints the former's
# real path, and whether it has just made it.
_PREPARE = """set -e
[ -d "$1" ] || { mkdir -p "$1"; printf new; }
cd "$1"; pwd -P; shift
[ $# = 0 ] || { mkdir -p "$@"; chmod a+rwx "$@"; }
"""
_WHO = "while read -r key id rest; do case $key in [UG]id:) echo $id ;; esac; done </proc/$$/status"
_ANY_SHELL = 'command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"'


class Running:
    """A container and its services, from their start to their removal."""

    def __init__(self, engine: Engine, stacks: Stacks, wanted: Wanted) -> None:
        self.engine, self.stacks, self._container = engine, stacks, wanted.container
        # With no user named, it tells us the image's.
        unnamed = wanted.container.model_copy(update={"user": None})
        self.stack = stacks.new(Wanted(unnamed, wanted.folder, wanted.side, wanted.answers))
        self.name = self.workdir = ""
        self.user = wanted.container.user or ""
        self.unsafe: str | None = None
        """Why the agent may still be running."""
        self._paused = False
        self._owners: dict[str, Owner] = {"0": ROOT, "root": ROOT}

    async def start(self, options: Sequence[str] = (), folders: Sequence[Path] = ()) -> None:
        main = await self.stack.start(options)
        self.name = main.name
        if main.user in self._owners:
            self._owners[""] = ROOT
        folders = [*map(Path, self._container.folders), *folders]
        said = await self.shell("0", _PREPARE, main.workdir, *map(str, folders))
        self.workdir = said.removeprefix("new").removesuffix("\n")
        if said.startswith("new") and (owner := await self.owner()) != ROOT:
            await self.shell("0", 'chown "$@"', f"{owner[0]}:{owner[1]}", self.workdir)

    async def shell(self, user: str, script: str, *arguments: str) -> str:
        options = *[f"--user={user}"] * bool(user), "--workdir=/", self.name
        try:
            return await call(
                self.engine.program, "exec", *options, "/bin/sh", "-c", script, "sh", *arguments
            )
        except SetupError as error:
            raise SetupError(await self.stack.why_stopped() or str(error)) from None

    async def owner(self) -> Owner:
        user = self.user
        if user not in self._owners:
            uid, gid = map(int, (await self.shell(user, _WHO)).split())
            self._owners[user] = uid, gid
        return self._owners[user]

    async def stop(self) -> None:
        if not self._paused:
            await self.stack.stop_main()
        self._paused = True

    async def ready(self) -> None:
        """Only now is a stopped container started again, since most are needed no more."""
        if self.unsafe:
            raise SetupError(self.unsafe)
        if self._paused:
            await self.stack.start_main()
            self._paused = False


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        raise OSError(str(error)) from None


class Live:
    """A `LiveContainer`, with the variables of one side."""

    def __init__(
        self,
        running: Running,
        request: ContainerRequest,
        host: HostVariables,
        passed: Mapping[str, str],
    ) -> None:
        self._running, self._request, self._host, self._passed = running, request, host, passed

    @property
    def workdir(self) -> str:
        return self._running.workdir

    @property
    def user(self) -> str:
        return self._running.user

    @user.setter
    def user(self, name: str) -> None:
        self._running.user = name

    def expand(self, text: str) -> str:
        return self._host.expand(text)

    async def run(
        self,
        command: Command,
        *,
        user: str | None = None,
        service: str | None = None,
        env: Mapping[str, str] = EMPTY,
        stdin: bytes | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        running, variables = self._running, self._host.resolve(env)
        name = self._name(service)
        if is_main := name == running.name:
            user = running.user if user is None else user
            with _as_os_error():
                await running.ready()
        one = Exec(
            container=name,
            argv=["/bin/sh", "-c", command] if isinstance(command, str) else [*map(str, command)],
            env={**self._passed, **variables} if is_main else variables,
            user=user,
            folder=running.workdir if is_main else None,
            stdin=stdin or b"",
        )
        argv, values = one.line(running.engine)
        done = None
        try:
            done = await self._request.run(argv, env=values, stdin=stdin, timeout=timeout)
        finally:
            if done is None or done.timed_out:
                with contextlib.suppress(SetupError):  # It goes with the container, then.
                    await end(running.engine, [one], "0")
        one.check(done)
        return done

    async def put(
        self, source: Path, dest: str, *, only: Sequence[str] | None = None, owned: bool = False
    ) -> None:
        running = self._running
        with _as_os_error():
            await running.ready()
            owner = await running.owner() if owned else ROOT
            place = PurePosixPath(self.workdir, dest)
            await Copies(running.engine, running.name).put(source, place, only, owner)

    async def get(self, source: str, dest: Path, *, service: str | None = None) -> bool:
        copies = Copies(self._running.engine, self._name(service))
        with _as_os_error():
            return await copies.get(posixpath.join(self.workdir, source), dest)

    async def until_healthy(self, check: HealthCheck) -> None:
        grace_ends, failures = time.monotonic() + check.start_period_sec, 0
        while True:
            is_starting = time.monotonic() < grace_ends
            argv = ["/bin/sh", "-c", _ANY_SHELL, "sh", check.command]
            done = await self.run(argv, timeout=check.timeout_sec or None)
            if not (done.exit_code or done.timed_out):
                return
            failures += not is_starting
            if failures >= check.retries:
                said = (done.stderr.strip() or done.stdout.strip())[-1000:]
                how = "timed out" if done.timed_out else f"exited with {done.exit_code}"
                message = f"the container's health check `{check.command}` {how}: {said}"
                raise SetupError(message.removesuffix(": "))
            await asyncio.sleep(check.start_interval_sec if is_starting else check.interval_sec)

    @contextlib.asynccontextmanager
    async def separate(
        self, container: Container | None = None, *, stop: bool = True
    ) -> AsyncIterator["Live"]:
        request, running = self._request, self._running
        grading = request.stimulus.grading_environment
        if (container := container or (grading.container if grading else None)) is None:
            raise SetupError("the stimulus has no grading_environment.container")
        wanted = Wanted(container, request.spec_dir, "grading", request.answers)
        own = Running(running.engine, running.stacks, wanted)
        try:
            with _as_os_error():
                if stop:
                    await running.stop()
                await own.start()
            live = Live(own, request, self._host, self._passed)
            if container.healthcheck:
                await live.until_healthy(container.healthcheck)
            yield live
        finally:
            await asyncio.shield(own.stack.remove())

    def _name(self, service: str | None) -> str:
        return self._running.stack.name_of(service) if service else self._running.name
