"""One container, which lives while we hold its stdin, so it cannot outlive a killed run."""

import asyncio
import contextlib
import csv
import io
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from subprocess import PIPE

from trialrun.backend import Mount
from trialrun_backend_docker.account import Account
from trialrun_backend_docker.copies import Copies
from trialrun_backend_docker.engine import NO_PROXIES, Engine, call, last_words
from trialrun_backend_docker.proxies import without_proxies
from trialrun_core import SetupError

# `wait` collects the orphans that a container's first process inherits.
_IDLE = "exec 3<&0; echo ready; read -r line <&3 & wait $!; exit 0"
_PROGRAM_FOLDERS = {Path(top, name) for top in ("/", "/usr") for name in ("bin", "sbin")}
_START_SECONDS = 120
_EXIT_SECONDS = 10


class Container:
    def __init__(self, engine: Engine, account: Account) -> None:
        self.name = f"trialrun-{os.urandom(8).hex()}"
        self.running = False
        self._engine, self._user = engine, f"{account.uid}:{account.gid}"
        self._client: asyncio.subprocess.Process | None = None
        self.owner = account.uid, account.gid
        self.copies = Copies(engine, self.name)

    async def start(
        self, image: str, options: Sequence[str], mounts: Sequence[Mount], folder: Path
    ) -> None:
        """`folder` is for the empty files and folders that hide things."""
        self.copies = Copies(self._engine, self.name, (mount.path for mount in mounts))
        argv = (
            *(self._engine.program, "run", "--rm", "--interactive", "--name", self.name),
            *("--label", "trialrun", "--pull", "never", "--stop-timeout", "0"),
            *("--cap-drop", "ALL", "--security-opt", "no-new-privileges"),
            # SELinux would refuse the mounts, and relabelling would change the user's files.
            *("--security-opt", "label=disable", "--user", self._user),
            *([NO_PROXIES] if self._engine.is_podman else []),
            *options,
            *mount_options(mounts, folder),
            *("--entrypoint", "/bin/sh", image, "-c", _IDLE),
        )
        with without_proxies() as env:
            self._client = await asyncio.create_subprocess_exec(
                *argv,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd="/",
                env=env,
                start_new_session=True,
            )
            await self._until_ready(self._client, image)

    async def _until_ready(self, client: asyncio.subprocess.Process, image: str) -> None:
        assert client.stdout
        try:
            self.running = bool(await asyncio.wait_for(client.stdout.readline(), _START_SECONDS))
        except TimeoutError:
            raise SetupError(f"a container of {image} did not start in {_START_SECONDS}s") from None
        if not self.running:
            _, stderr = await client.communicate()
            raise SetupError(f"cannot start a container of {image}: {last_words(stderr)}")

    async def remove(self) -> None:
        client, self._client, self.running = self._client, None, False
        if client is None:
            return
        if client.returncode is None:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(client.communicate(b"\n"), _EXIT_SECONDS)
        try:
            if client.returncode != 0:
                await self._force_removal()
        finally:
            if client.returncode is None:
                client.kill()
                await client.wait()

    async def _force_removal(self) -> None:
        program = self._engine.program
        try:
            await call(program, "rm", "--force", "--volumes", self.name)
        except SetupError:
            if (
                await call(program, "ps", "--all", "--quiet", f"--filter=name={self.name}")
            ).strip():
                raise


def is_brought_in(path: Path) -> bool:
    """The image has its own system programs, and this machine's would not run there."""
    return path.parent not in _PROGRAM_FOLDERS


def mount_options(mounts: Sequence[Mount], folder: Path) -> list[str]:
    return [_option(mount, mounts, folder) for mount in mounts]


def _option(mount: Mount, mounts: Sequence[Mount], folder: Path) -> str:
    source = mount.source
    if mount.access == "hide":
        source = Path(tempfile.mkdtemp(dir=folder), "empty")
        # It is read-only, so what is mounted inside it needs its place made now.
        for inner in mounts:
            if inner.path.is_relative_to(mount.path):
                place = source / inner.path.relative_to(mount.path)
                place.parent.mkdir(parents=True, exist_ok=True)
                place.mkdir(exist_ok=True) if inner.source.is_dir() else place.touch()
    fields = ["type=bind", f"source={source}", f"target={mount.path}"]
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(fields + ["readonly"] * (mount.access != "write"))
    return f"--mount={text.getvalue()}"
