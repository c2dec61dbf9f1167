"""A channel to one worker. It goes through the scheduler, so workers need not be reachable."""

import asyncio
import uuid
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from distributed import Client

from trialrun.backend import SERVER_MODULE
from trialrun_backend_dask import relay
from trialrun_core import Duration, TrialrunError

# These carry the bytes. The engine compares the rest once they do.
_PACKAGES = ("trialrun-backend-dask", "distributed")
_LAST_WORD_SECONDS = 1.0


class WorkerChannel:
    def __init__(self, client: Client, address: str, timeout: Duration) -> None:
        self._client, self._address, self._timeout = client, address, timeout
        self._seconds = timeout.seconds + relay.POLL_SECONDS
        self._key = uuid.uuid4().hex
        self._gone: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def open(self) -> None:
        """Raises `TrialrunError` if the worker is not fit, and ConnectionError if it has gone."""
        for name in _PACKAGES:
            try:
                theirs = await self._call(version, name)
            except ModuleNotFoundError:
                problem = f"no {name}"
            else:
                if theirs == version(name):
                    continue
                problem = f"{name} {theirs} there and {version(name)} here"
            raise TrialrunError(f"there is {problem}; install the same versions on every machine")
        await self._call(relay.trialrun_start, self._key, SERVER_MODULE, self._seconds)

    async def send(self, data: bytes) -> None:
        if not await self._call(relay.trialrun_send, self._key, data):
            raise ConnectionError("its Trialrun process ended")

    async def receive(self) -> bytes:
        while (data := await self._call(relay.trialrun_receive, self._key)) is None:
            pass
        return bytes(data)

    async def close(self) -> None:
        if self._gone.done():  # It may be there after all. If not, its lease runs out.
            await asyncio.wait_for(self._run(relay.trialrun_stop, self._key), _LAST_WORD_SECONDS)
        else:
            await self._call(relay.trialrun_stop, self._key)

    def abandon(self, why: str) -> None:
        """Dask would go on trying to reach a dead worker for a while."""
        if not self._gone.done():
            self._gone.set_result(why)

    async def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._gone.done():
            raise ConnectionError(self._gone.result())
        call = asyncio.ensure_future(self._run(function, *arguments))
        try:
            either = [call, self._gone]
            await asyncio.wait(either, timeout=self._seconds, return_when=asyncio.FIRST_COMPLETED)
            if call.done():
                return call.result()
            self.abandon(f"it did not answer for {self._timeout}")
        except OSError:
            self.abandon("its connection broke")
        finally:
            call.cancel()
        raise ConnectionError(self._gone.result())

    async def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        answers = await self._client.run(function, *arguments, workers=[self._address])
        return answers[self._address]
