"""A trial whose workspace is a folder here: one container for the task, and one for grading."""

import errno
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from trialrun.backend import Launch, Mount, Sandbox, Side
from trialrun_backend_docker.commands import NO_PROGRAM, check_engine
from trialrun_backend_docker.container import Container, is_brought_in
from trialrun_backend_docker.engine import call
from trialrun_backend_docker.probe import refuse_macos_programs
from trialrun_backend_docker.services import Services
from trialrun_backend_docker.setting import Setting
from trialrun_core import CommandResult, SetupError

_SCRIPTS = Path("/.trialrun")
# The shell alone, since an image may have nothing else. `read` drops the NULs.
_STOP = """
again=1
while [ "$again" ]; do
  again=
  for process in /proc/[0-9]*; do
    while IFS= read -r line || [ "$line" ]; do
      case $line in *"TRIALRUN_LAUNCH=$1"*) kill -9 "${process#/proc/}" && again=1 ;; esac
    done <"$process/environ"
  done
done 2>/dev/null
"""


class Containers(Sandbox):
    def __init__(self, setting: Setting) -> None:
        self._setting, self._program = setting, setting.engine.program
        self._containers: dict[Side, Container] = {}
        self._launches: list[Launch] = []
        file = setting.compose_file
        self._services = Services(setting.engine, setting.compose, file) if file else None

    async def open(self) -> None:
        if self._services:
            await self._services.up()

    async def command(self, launch: Launch) -> tuple[Sequence[str], Mapping[str, str]]:
        if self._blocks(launch.side):
            raise SetupError("the task's container could not be removed, so grading is not safe")
        container = await self._container(launch, launch.side)
        self._launches.append(launch)
        # In a file, since every user of the machine can read a command line.
        name = f"{len(self._launches)}.sh"
        (launch.folder / "scripts" / name).write_bytes(os.fsencode(self._script(launch, name)))
        argv = [self._program, "exec"]
        if launch.cwd is None:
            argv = ["/bin/sh", "-c", 'exec "$0" exec --workdir "$PWD" "$@"', self._program]
        if launch.stdin is None:
            argv.append("--interactive")
        else:  # Podman can drop the output of a command that ends with some input unread.
            (launch.folder / "scripts" / f"{name}.in").write_bytes(launch.stdin)
        argv += [container.name, "/bin/sh", str(_SCRIPTS / name)]
        return argv, dict(os.environ)

    def _blocks(self, side: Side) -> bool:
        return side != "task" and "task" in self._containers

    def check(self, launch: Launch, result: CommandResult) -> None:
        said = result.stderr.strip()
        if result.exit_code == 127 and said == NO_PROGRAM:
            why = f"it is not in the image {self._setting.image(launch.side)}"
            raise FileNotFoundError(errno.ENOENT, why, launch.argv[0])
        check_engine(result, launch.argv[0], (one.name for one in self._containers.values()))

    async def stop(self, launch: Launch) -> None:
        number = next(n for n, one in enumerate(self._launches, 1) if one is launch)
        container = self._containers.get(launch.side)
        if container and container.running:
            script = ("/bin/sh", "-c", _STOP, "sh", f"{number}.sh")
            await call(self._program, "exec", container.name, *script, seconds=20)

    async def release(self, side: Side) -> None:
        await self._remove(side)

    async def _remove(self, side: Side) -> None:
        if container := self._containers.get(side):
            await container.remove()
            del self._containers[side]

    async def close(self) -> None:
        if self._services:
            await self._services.down()

    async def _container(self, launch: Launch, side: Side) -> Container:
        setting = self._setting
        mounts = [one for one in launch.mounts(setting.shown) if is_brought_in(one.path)]
        refuse_macos_programs(_programs(launch, mounts))
        container = self._containers.get(side)
        if container and container.running:
            await container.copies.show(mounts)
            return container
        await self._remove(side)
        scripts = launch.folder / "scripts"
        scripts.mkdir(exist_ok=True)
        mounts.append(Mount(_SCRIPTS, scripts, "read"))
        if not any(mount.path.parts[:2] == ("/", "workspace") for mount in mounts):
            mounts.append(Mount(Path("/workspace"), launch.writable[0], "write"))  # As in Vally.
        options = setting.options(side, self._services.network if self._services else None)
        if setting.image(side) not in setting.accounts:  # A judge's, beside a stimulus's own.
            await setting.probe(side)
        account = setting.accounts[setting.image(side)]
        taken = {mount.path for mount in mounts}
        lists = account.mounts(launch.writable[-1], launch.folder)
        mounts += [mount for mount in lists if mount.path not in taken]
        container = self._containers[side] = Container(setting.engine, account)
        await container.start(setting.image(side), options, mounts, launch.folder)
        return container

    def _variables(self, launch: Launch) -> dict[str, str | None]:
        user = self._setting.accounts[self._setting.image(launch.side)].name
        own = {"HOME": str(launch.writable[-1]), "USER": user}
        return {**self._setting.variables[launch.side], **own, **launch.env}

    def _script(self, launch: Launch, name: str) -> str:
        lines = [f"cd {shlex.quote(str(launch.cwd))} || exit 126"] if launch.cwd else []
        odd = []  # Names that a shell cannot set.
        for key, value in {**self._variables(launch), "TRIALRUN_LAUNCH": name}.items():
            if key.isascii() and key.isidentifier():
                quoted = shlex.quote(value or "")
                lines.append(f"unset {key}" if value is None else f"export {key}={quoted}")
            elif value is not None:
                odd.append(f"{key}={value}")
        program = shlex.quote(launch.argv[0])
        lines.append(f"command -v {program} >/dev/null || {{ echo {NO_PROGRAM} >&2; exit 127; }}")
        argv = ["env", *odd, *launch.argv] if odd else launch.argv
        source = "" if launch.stdin is None else f" <{_SCRIPTS / name}.in"
        return "\n".join([*lines, f'exec {shlex.join(argv)} "$@"{source}\n'])


def _programs(launch: Launch, mounts: Sequence[Mount]) -> list[Path]:
    """What of this machine's the command seems to run, directly or by way of a shell."""
    shown = [mount.path for mount in mounts if mount.access == "read"]
    program, line = Path(launch.argv[0]), " ".join(launch.argv)
    named = [path for path in shown if str(path) in line and os.access(path, os.X_OK)]
    return named + [program] * any(map(program.is_relative_to, shown))
