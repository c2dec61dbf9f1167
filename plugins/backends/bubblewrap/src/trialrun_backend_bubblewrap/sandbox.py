"""The bwrap command line of each process."""

import asyncio
import errno
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import PIPE, STDOUT

from trialrun.backend import Launch, Mount, Sandbox, Side
from trialrun_backend_bubblewrap.machine import Machine, installation
from trialrun_core import CommandResult, SetupError

# Without --die-with-parent, which would end a server as soon as its setup command returns.
# The engine ends each sandbox's init, and the kernel then ends all that is in it.
ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--cap-drop", "ALL", "--new-session", "--proc", "/proc", "--dev", "/dev"),
)
_TMP = Path("/tmp")


class Bubble(Sandbox):
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._networks: dict[Side, asyncio.Task[tuple[asyncio.subprocess.Process, str]]] = {}

    async def command(self, launch: Launch) -> tuple[Sequence[str], Mapping[str, str]]:
        machine = self._machine
        own = {"HOME": str(launch.writable[-1]), "TMPDIR": str(_TMP)}
        merged = {**machine.variables[launch.side], **own, **launch.env}
        env = {name: value for name, value in merged.items() if value is not None}
        argv = [machine.bwrap, *self._files(launch), *ISOLATION, "--remount-ro", "/"]
        # bwrap itself must not load a library from the workspace. The other variables stay off
        # the command line, which every user of the machine can read.
        for name in [name for name in env if name.startswith("LD_")]:
            argv += ["--setenv", name, env.pop(name)]
        if launch.cwd:
            argv += ["--chdir", str(launch.cwd)]
        if not machine.online[launch.side]:
            argv[:0] = await self._enter_network(launch.side)
        return [*argv, "--", *launch.argv], env

    def check(self, launch: Launch, result: CommandResult) -> None:
        said = result.stderr.strip()
        if result.exit_code == 1 and said.startswith(("bwrap: ", "nsenter: ")):
            if said.startswith("bwrap: execvp") and said.endswith(os.strerror(errno.ENOENT)):
                why = "it is not in the sandbox; if it is on this machine, show it with read-only"
                raise FileNotFoundError(errno.ENOENT, why, launch.argv[0])
            raise OSError(errno.EIO, said[:500], launch.argv[0])

    async def close(self) -> None:
        made = await asyncio.gather(*self._networks.values(), return_exceptions=True)
        await asyncio.gather(*(one[0].communicate(b"\n") for one in made if isinstance(one, tuple)))

    def _files(self, launch: Launch) -> list[str]:
        temp = launch.folder / "tmp"
        temp.mkdir(exist_ok=True)
        mounts = launch.mounts([*self._machine.shown, *_needed_by_programs(launch)])
        mounts = [mount for mount in mounts if mount.path != _TMP]
        closed = [Mount(path, path, "hide") for path in self._machine.closed]
        # Mount points must not lie in a folder where the agent could swap them for links.
        tops = {_TMP / one.path.parts[2] for one in mounts if _TMP in one.path.parents}
        for top in tops:
            if (temp / top.name).is_symlink():
                (temp / top.name).unlink()
        empty = sorted(tops - {mount.path for mount in mounts})

        words: list[str | Path] = ["--bind", temp, _TMP, "--bind", temp, "/var/tmp"]
        words += [word for top in empty for word in ("--tmpfs", top)]
        links: list[Path] = []
        for mount in (*mounts, *closed):
            if any(link in mount.path.parents for link in links):
                continue
            if mount.access == "write":
                words += ["--bind", mount.source, mount.path]
            elif mount.access == "hide" and mount.source.is_dir():
                words += ["--tmpfs", mount.path]
                empty.append(mount.path)
            elif mount.access == "hide":
                words += ["--ro-bind", os.devnull, mount.path]
            elif mount.source == mount.path:
                words += ["--ro-bind", mount.source, mount.path]
            else:
                words += ["--symlink", mount.source, mount.path]
                links.append(mount.path)
        words += [word for path in empty for word in ("--remount-ro", path)]
        return list(map(str, words))

    async def _enter_network(self, side: Side) -> list[str]:
        """A side's commands share one loopback, so that setup's server serves the agent."""
        machine = self._machine
        if not self._networks:  # Both sides' at once, since each takes some milliseconds.
            offline = [one for one, online in machine.online.items() if not online]
            self._networks = {one: asyncio.create_task(_hold_network(machine)) for one in offline}
        holder, said = await asyncio.shield(self._networks[side])
        # The pid of one that has ended could by now be that of a process with a network.
        if not said.isdigit() or holder.returncode is not None:
            raise SetupError(f"the sandbox has no network of its own to enter: {said}")
        return [machine.nsenter, "--target", said, "--user", "--net", "--preserve-credentials"]


async def _hold_network(machine: Machine) -> tuple[asyncio.subprocess.Process, str]:
    """A process that keeps a new network open until its stdin ends, and what it said: its pid."""
    holder = await asyncio.create_subprocess_exec(
        *(machine.bwrap, "--unshare-user", "--unshare-net", "--ro-bind", "/", "/"),
        *("/bin/sh", "-c", "echo $$; read -r line"),
        stdin=PIPE,
        stdout=PIPE,
        stderr=STDOUT,
        cwd="/",
        env={},
        start_new_session=True,
    )
    assert holder.stdout
    return holder, (await holder.stdout.readline()).decode().strip()


def _needed_by_programs(launch: Launch) -> Iterator[Path]:
    for path in (Path(launch.argv[0]), *launch.visible):
        own = any(path.is_relative_to(folder) for folder in launch.writable)
        if path.is_absolute() and not own and os.path.isfile(path):
            yield from (path, *installation(path.parent))
