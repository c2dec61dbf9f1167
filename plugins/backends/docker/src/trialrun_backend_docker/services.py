"""A trial's own copy of the services in a Compose file."""

import asyncio
import contextlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

from trialrun_backend_docker.engine import Engine, call
from trialrun_backend_docker.proxies import without_proxies
from trialrun_core import SetupError

_DOWN = 'read -r line; exec "$@" down --volumes --timeout 0'
_UP_SECONDS = 900
_POLL_SECONDS = 0.5
_RESTARTS = 5


class Services:
    def __init__(self, engine: Engine, compose: Sequence[str], file: Path) -> None:
        project = f"trialrun{os.urandom(8).hex()}"
        self.network = f"{project}_default"
        self._engine, self._own = engine, f"--filter=label=com.docker.compose.project={project}"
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
        with without_proxies() as env:
            if env and not self._engine.is_podman:  # A build needs them, and does not keep them.
                await call(*self._compose, "build", seconds=_UP_SECONDS)
            await call(*self._compose, "up", "--detach", seconds=_UP_SECONDS, env=env)
        await self._wait()

    async def _wait(self) -> None:
        """Compose's own `--wait` takes a job that exits with 0 for a failure."""
        program = self._engine.program
        ids = (await call(program, "ps", "--all", "--quiet", self._own)).split()
        # podman-compose exits with 0 whatever happened.
        if not (ids and await self._has_network()):
            raise SetupError("no service of compose-file has started on its default network")
        for _ in range(int(_UP_SECONDS / _POLL_SECONDS)):
            await asyncio.sleep(_POLL_SECONDS)
            containers = json.loads(await call(program, "inspect", *ids))
            waiting = [one for one in containers if not await self._is_ready(one)]
            if not waiting:
                return
        raise await self._failure(waiting[0], f"was not ready in {_UP_SECONDS}s")

    async def _is_ready(self, container: dict[str, Any]) -> bool:
        state = container["State"]
        if state["Status"] == "restarting" and container["RestartCount"] < _RESTARTS:
            return False
        if state["Status"] == "created":
            raise await self._failure(container, "did not start")
        if state["Status"] != "running":
            if state["ExitCode"]:
                raise await self._failure(container, f"exited with code {state['ExitCode']}")
            return True
        health = (state.get("Health") or state.get("Healthcheck") or {}).get("Status")
        if health == "unhealthy":
            raise await self._failure(container, "is unhealthy")
        return health != "starting" or self._engine.is_podman  # Its checks need systemd.

    async def _failure(self, container: dict[str, Any], what: str) -> SetupError:
        service = container["Config"]["Labels"].get("com.docker.compose.service")
        logs = '"$0" logs --tail 10 "$1" 2>&1'
        said = ""
        with contextlib.suppress(SetupError):
            said = await call("/bin/sh", "-c", logs, self._engine.program, container["Id"])
        parts = f'service "{service}" of compose-file {what}', said.strip()[-1500:]
        return SetupError(": ".join(filter(None, parts)))

    async def _has_network(self) -> bool:
        names = await call(self._engine.program, "network", "ls", "--format={{.Name}}")
        return self.network in names.split()

    async def down(self) -> None:
        if self._guard is None:
            return
        await self._guard.communicate(b"\n")
        if await self._has_network():  # podman-compose leaves it.
            await call(self._engine.program, "network", "rm", self.network)
