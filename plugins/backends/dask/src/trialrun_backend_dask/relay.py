"""What runs in a Dask worker: it passes bytes to and from a Trialrun process of its own.

These functions are called with `Client.run`, and are not tasks, because Dask runs a lost task
again unasked. They return their failures, since Dask logs the arguments of one that raises.
"""

import asyncio
import contextlib
import logging
import sys

POLL_SECONDS = 2.0
_MOST_BYTES = 1 << 20
_EXIT_SECONDS = 20.0

_relays: dict[str, "_Relay"] = {}


class _Relay:
    def __init__(self, process: asyncio.subprocess.Process, key: str, lease: float) -> None:
        assert process.stdin and process.stdout
        self.process, self.stdin, self.stdout = process, process.stdin, process.stdout
        self.heard, self.reading = asyncio.Event(), asyncio.Lock()
        self.released = False
        self.ended = asyncio.create_task(self._end_when_left(key, lease))

    async def _end_when_left(self, key: str, lease: float) -> None:
        """A client that was killed must not leave its agents spending."""
        try:
            with contextlib.suppress(TimeoutError):
                while not self.released:
                    await asyncio.wait_for(self.heard.wait(), lease)
                    self.heard.clear()
        finally:
            del _relays[key]
            self.stdin.close()
        try:
            async with asyncio.timeout(_EXIT_SECONDS), self.reading:
                await self.process.communicate()
        except TimeoutError:
            with contextlib.suppress(ProcessLookupError):
                self.process.kill()  # Its janitor ends what it started.
            await self.process.wait()


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Dask logs each call, and there are several for each trial."""
    return record.args not in [(trialrun_send.__name__,), (trialrun_receive.__name__,)]


async def trialrun_start(key: str, module: str, lease: float) -> None:
    logging.getLogger("distributed.worker").addFilter(_is_worth_logging)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", module),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=_MOST_BYTES,
        start_new_session=True,  # It hears of Ctrl+C from the client, not from a terminal.
    )
    _relays[key] = _Relay(process, key, lease)


async def trialrun_send(key: str, data: bytes) -> bool:
    if relay := _relays.get(key):
        with contextlib.suppress(OSError):
            relay.stdin.write(data)
            await relay.stdin.drain()
            return True
    return False


async def trialrun_receive(key: str) -> bytes | None:
    """None if there is nothing yet, and no bytes at the end."""
    relay = _relays.get(key)
    if relay is None:
        return b""
    relay.heard.set()
    try:
        async with asyncio.timeout(POLL_SECONDS), relay.reading:
            return await relay.stdout.read(_MOST_BYTES)
    except TimeoutError:
        return None


async def trialrun_stop(key: str) -> None:
    if relay := _relays.get(key):
        relay.released = True
        relay.heard.set()
        await asyncio.shield(relay.ended)
