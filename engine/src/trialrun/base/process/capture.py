"""Reading a command's output in bounded memory."""

import asyncio

from trialrun.base.text import cut_mark


class _Stream:
    def __init__(self, limit: int) -> None:
        self._limit, self._kept = limit, bytearray()
        self.dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - self._limit) > 0:
            middle = self._limit // 2
            del self._kept[middle : middle + excess]
            self.dropped += excess

    def text(self) -> str:
        middle = self._limit // 2
        mark = cut_mark(self.dropped, "bytes").encode() if self.dropped else b""
        return (self._kept[:middle] + mark + self._kept[middle:]).decode(errors="replace")


class Capture(asyncio.SubprocessProtocol):
    def __init__(self, limit: int, stop_on_overflow: bool) -> None:
        loop = asyncio.get_running_loop()
        self.stdout, self.stderr = _Stream(limit), _Stream(limit)
        self.exited = loop.create_future()
        self.drained = loop.create_future()
        self.gave_up = loop.create_future()
        self._open, self._stop_on_overflow = {1, 2}, stop_on_overflow

    @property
    def overflowed(self) -> bool:
        return bool(self.stdout.dropped or self.stderr.dropped)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        (self.stdout if fd == 1 else self.stderr).add(data)
        if self._stop_on_overflow and self.overflowed and not self.gave_up.done():
            self.gave_up.set_result(None)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open.discard(fd)
        if not self._open and not self.drained.done():
            self.drained.set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(None)
