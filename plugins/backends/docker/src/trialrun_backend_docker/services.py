"""A trial's own copy of the services in a Compose file."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE

from trialrun_backend_docker.engine import Engine, call
from trialrun_core import SetupError

_DOWN = 'read -r line; exec "$@" down --volumes --timeout 0'
_UP_SECONDS = 900


class Services:
    def __init__(self, engine: Engine, compose: Sequence[str], file: Path) -> None:
        project = f"trialrun{os.urandom(8).hex()}"
        self.network = f"{project}_default"
        self._engine = engine
        self._compose = [*compose, "--file", str(file), "--project-name", project]
        self._guard: asyncio.subprocess.Process | None = None

    async def up(self) -> None:
        # It takes them down when its stdin closes, so also if the run is killed.
        self._guard = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _DOWN, "sh", *self._compose),
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        healthy = [] if self._engine.is_podman else ["--wait"]
        await call(*self._compose, "up", "--detach", *healthy, seconds=_UP_SECONDS)
        # podman-compose exits with 0 whatever happened.
        listed = f"--filter=network={self.network}"
        if not (await call(self._engine.program, "ps", "--quiet", listed)).strip():
            raise SetupError("no service of compose-file is running on its default network")

    async def down(self) -> None:
        if self._guard is None:
            return
        await self._guard.communicate(b"\n")
        program = self._engine.program
        # podman-compose leaves the network.
        if self.network in (await call(program, "network", "ls", "--format={{.Name}}")).split():
            await call(program, "network", "rm", self.network)
