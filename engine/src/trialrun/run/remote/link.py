"""Messages over a channel's bytes.

Every release must read every other's first message, to refuse it, so the framing is fixed.
"""

import asyncio
import json
import struct
from dataclasses import dataclass
from typing import Any

from trialrun.trial.backend import Channel

CHUNK_BYTES = 1 << 20
NO_TRIAL = 0

_SIZES = struct.Struct("!IQ")
_LONGEST_HEADER = 16 << 20


@dataclass(frozen=True, slots=True)
class Message:
    kind: str
    trial: int
    values: list[Any]
    body: bytes


class Link:
    """Messages arrive in the order they were posted. Those that are waiting go out together."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._out, self._in = bytearray(), bytearray()
        self._posted, self._has_room = asyncio.Event(), asyncio.Event()
        self._broken = False

    def post(self, kind: str, trial: int = NO_TRIAL, *values: Any, body: bytes = b"") -> None:
        if not self._broken:
            header = json.dumps([kind, trial, *values]).encode()
            self._out += _SIZES.pack(len(header), len(body)) + header
            self._out += body
            self._posted.set()

    async def make_room(self) -> None:
        """Wait until little is left to send. Raises ConnectionError if it never will be."""
        while len(self._out) >= CHUNK_BYTES:
            self._has_room.clear()
            await self._has_room.wait()
        if self._broken:
            raise ConnectionError("the connection has ended")

    async def keep_sending(self) -> None:
        """Runs until it is cancelled, or the channel breaks."""
        try:
            while True:
                await self._posted.wait()
                data = bytes(self._out[:CHUNK_BYTES])
                del self._out[:CHUNK_BYTES]
                if not self._out:
                    self._posted.clear()
                self._has_room.set()
                await self._channel.send(data)
        finally:
            self._broken = True
            self._out.clear()
            self._has_room.set()

    async def next(self) -> Message:
        """Raises ConnectionError at the end of the stream."""
        header_size, body_size = _SIZES.unpack(await self._read(_SIZES.size))
        if header_size > _LONGEST_HEADER:
            raise ConnectionError("something else wrote to its standard output")
        kind, trial, *values = json.loads(await self._read(header_size))
        return Message(kind, trial, values, await self._read(body_size))

    async def _read(self, size: int) -> bytes:
        while len(self._in) < size:
            if not (data := await self._channel.receive()):
                raise ConnectionError("its Trialrun process ended")
            self._in += data
        taken = bytes(self._in[:size])
        del self._in[:size]
        return taken
