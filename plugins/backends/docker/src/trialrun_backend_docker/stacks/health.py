"""Waiting for a service. We run its health check ourselves, to say why it fails."""

import asyncio
import contextlib
import json
import time
from collections.abc import Mapping
from typing import Any

from trialrun_backend_docker.engine import call, last_words
from trialrun_core import SetupError

_DEFAULTS = {"Interval": 30e9, "Timeout": 30e9, "StartPeriod": 0, "StartInterval": 5e9}
_RETRIES = 3
_RESTARTS = 5
_POLL_SECONDS = 0.5


class Watched:
    """A container that has been started."""

    def __init__(self, program: str, container: str, service: str) -> None:
        self._program, self._container, self._service = program, container, service

    async def inspect(self) -> dict[str, Any]:
        found: list[dict[str, Any]] = json.loads(
            await call(self._program, "inspect", self._container)
        )
        return found[0]

    async def exit_code(self) -> int | None:
        """None while it runs. It gets a few restarts, if it is to have any."""
        while (found := await self.inspect())["State"]["Status"] == "restarting":
            if found["RestartCount"] >= _RESTARTS:
                break
            await asyncio.sleep(_POLL_SECONDS)
        return None if found["State"]["Status"] == "running" else int(found["State"]["ExitCode"])

    async def until_done(self) -> None:
        while (code := await self.exit_code()) is None:
            await asyncio.sleep(_POLL_SECONDS)
        if code:
            raise await self.exited(code)

    async def until_healthy(self, check: Mapping[str, Any]) -> None:
        """At Docker's pace: a server may pass a check for a moment, while it sets itself up."""
        seconds = {key: (check.get(key) or usual) / 1e9 for key, usual in _DEFAULTS.items()}
        kind, *words = check["Test"]
        command = words if kind == "CMD" else ["/bin/sh", "-c", " ".join(words)]
        grace, failures = time.monotonic() + seconds["StartPeriod"], 0
        while True:
            early = time.monotonic() < grace
            await asyncio.sleep(
                min(seconds["Interval"], seconds["StartInterval" if early else "Interval"])
            )
            failures += time.monotonic() >= grace
            try:
                await call(
                    self._program, "exec", self._container, *command, seconds=seconds["Timeout"]
                )
                return
            except SetupError as error:
                if (code := await self.exit_code()) is not None:
                    raise await self.exited(code) from None
                if failures >= (check.get("Retries") or _RETRIES):
                    said = str(error).partition("` ")[2].removesuffix(": ")
                    raise await self._failure(f"is unhealthy (its check {said})") from None

    async def exited(self, code: int) -> SetupError:
        return await self._failure(f"exited with code {code}")

    async def _failure(self, what: str) -> SetupError:
        said = ""
        with contextlib.suppress(SetupError):
            said = await logs_of(self._program, self._container)
        return SetupError(
            ": ".join(filter(None, [f'the container "{self._service}" {what}', said]))
        )


async def logs_of(program: str, container: str) -> str:
    script = '"$0" logs --tail 10 "$1" 2>&1'
    return last_words((await call("/bin/sh", "-c", script, program, container)).encode())
