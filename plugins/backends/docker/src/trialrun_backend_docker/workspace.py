"""Launches in a container that serves as the workspace.

Its processes may be root, and run from the start, so of this machine's folders it can write only
the shared one. It gets copies of the others, in which a link could mislead an executor.
"""

import asyncio
import contextlib
import os
import re
import ssl
from collections.abc import Mapping, Sequence
from pathlib import Path

from trialrun.backend import ContainerRequest, Launch, Mount, Side
from trialrun_backend_docker.commands import Exec
from trialrun_backend_docker.container import is_brought_in, mount_options
from trialrun_backend_docker.copies import Copies
from trialrun_backend_docker.live import Live, Running
from trialrun_backend_docker.setting import Setting
from trialrun_backend_docker.stacks import HostVariables, Wanted
from trialrun_core import LiveContainer, SetupError

# At their own paths they could lie in the working folder, or in a home that the user cannot enter.
_PROGRAMS = "/.trialrun"
_CERTIFICATES = Path(_PROGRAMS, "certificates.pem")
# Executors pass these on for their agent. A proxy's may hold a password, and a path is ours.
_OF_THIS_MACHINE = re.compile(
    r"(?i:(https?|all|no)_proxy)|NODE_EXTRA_CA_CERTS|SSL_CERT_FILE|CODEX_CA_CERTIFICATE"
)
_SIDES: tuple[Side, ...] = ("task", "grading")


class Workspace:
    def __init__(self, setting: Setting, request: ContainerRequest) -> None:
        self._setting, self._request = setting, request
        wanted = Wanted(request.container, request.spec_dir, "task", request.answers)
        self.running = Running(setting.engine, setting.stacks, wanted)
        self._programs: list[Path] = []
        self._copies: Copies | None = None

    async def start(self) -> dict[Side, LiveContainer]:
        setting, request, running = self._setting, self._request, self.running
        programs = [one for one in request.mounts(setting.programs) if is_brought_in(one.path)]
        self._programs = [one.path for one in programs]
        mounts = [
            *(Mount(Path(f"{_PROGRAMS}{one.path}"), one.source, one.access) for one in programs),
            *(one for one in request.mounts(setting.shown) if is_brought_in(one.path)),
            Mount(request.shared_dir, request.shared_dir, "write"),
        ]
        if programs and (bundle := ssl.get_default_verify_paths().cafile):
            mounts.append(Mount(_CERTIFICATES, Path(bundle).resolve(), "read"))
        request.shared_dir.chmod(0o777)  # For any user there. Here, its parents are ours alone.
        await running.start(mount_options(mounts, request.folder), request.scratch)
        present = [*self._programs, *(one.path for one in mounts)]
        self._copies = Copies(setting.engine, running.name, present)
        self._copies.made(request.scratch)
        return {
            side: Live(
                running, request, HostVariables(setting.config, side), setting.variables[side]
            )
            for side in _SIDES
        }

    async def command(self, launch: Launch) -> Exec:
        running, copies = self.running, self._copies
        if copies is None:
            raise SetupError("the trial's container has not started")
        await running.ready()
        await copies.show([one for one in launch.mounts() if is_brought_in(one.path)])
        if news := await asyncio.to_thread(copies.news_in, launch.writable[1:-1]):
            await copies.update(news, await running.owner())
        folder, here = Path(running.workdir), launch.writable[0]
        if launch.cwd:
            folder = (
                folder / launch.cwd.relative_to(here) if _in(launch.cwd, [here]) else launch.cwd
            )
        argv = [self._moved(word, self._programs) for word in launch.argv]
        return Exec(
            container=running.name,
            argv=argv,
            env={**self._setting.variables[launch.side], **self._variables(launch)},
            user=running.user,
            folder=str(folder),
            stdin=launch.stdin,
            lent_certificates=str(_CERTIFICATES) if argv[0] != launch.argv[0] else None,
        )

    def _variables(self, launch: Launch) -> Mapping[str, str | None]:
        # A program may be told of a folder by the name of the cache that holds it.
        caches = {str(path.parent) for path in self._programs if path.is_dir()}
        return {
            key: value
            and (f"{_PROGRAMS}{value}" if value in caches else self._moved(value, self._programs))
            for key, value in launch.env.items()
            if key not in ("PWD", "GIT_CEILING_DIRECTORIES")
            and not (_OF_THIS_MACHINE.fullmatch(key) and value == os.environ.get(key))
        }

    @staticmethod
    def _moved(word: str, programs: Sequence[Path]) -> str:
        return f"{_PROGRAMS}{word}" if word.startswith("/") and _in(Path(word), programs) else word

    async def remove(self) -> None:
        shared = self._request.shared_dir
        try:
            # We can remove any file that lies directly in it, but not what is in another's folder.
            with contextlib.suppress(OSError, SetupError):
                if os.geteuid() and any(one.is_dir() for one in shared.iterdir()):
                    await self.running.ready()
                    await self.running.shell("0", 'rm -rf "$1"/* "$1"/.[!.]*', str(shared))
        finally:
            await self.running.stack.remove()


def _in(path: Path, folders: Sequence[Path]) -> bool:
    return any(map(path.is_relative_to, folders))
