"""The agent's own time, which stands still while it waits for the simulated user."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Clock:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._counted, self._since, self._pauses = 0.0, time.monotonic(), 0
        self._alarm: tuple[float, Callable[[], None]] | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def seconds(self) -> float:
        return self._counted + (0 if self._pauses else time.monotonic() - self._since)

    def start(self, limit: float, ring: Callable[[], None]) -> None:
        self._since, self._alarm = time.monotonic(), (limit, ring)
        self._set_timer()

    def cancel(self) -> None:
        self._alarm = None
        self._set_timer()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._counted = self.seconds
        self._pauses += 1
        self._set_timer()
        try:
            yield
        finally:
            self._pauses -= 1
            self._since = time.monotonic()
            self._set_timer()

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._alarm and not self._pauses:
            limit, ring = self._alarm
            self._timer = self._loop.call_later(limit - self.seconds, ring)
