"""Slowing the whole pool when a service says that it is too fast."""

import asyncio
import time
from collections.abc import Callable

_DEFAULT_PAUSE_SECONDS = 10.0
LONGEST_WAIT_SECONDS = 600.0


class Throttle:
    """A rate limit pauses all starts and halves how many run at once. Successes win it back."""

    def __init__(self, workers: int, capacity: Callable[[], int | None] = lambda: None) -> None:
        """`capacity` is the backend's. Waiting here keeps a trial's clock and budget check true."""
        self._most, self._capacity = workers, capacity
        self._allowed = float(workers)
        self._running = 0
        self._paused_until = 0.0
        self._line = asyncio.Lock()
        self.slowdowns = 0

    async def enter(self) -> None:
        # A trial that was refused joins the line, or it could be the one refused every time.
        async with self._line:
            while self._is_shut():  # Only the first in line polls, however many wait.
                await asyncio.sleep(0.02)
        self._running += 1

    def _is_shut(self) -> bool:
        capacity = self._capacity()
        # With no room at all, one trial goes on, for the backend to hold or refuse.
        room = self._allowed if capacity is None else min(self._allowed, max(capacity, 1))
        return self._running >= int(room) or time.monotonic() < self._paused_until

    def leave(self, *, succeeded: bool) -> None:
        self._running -= 1
        if succeeded:
            self._allowed = min(self._allowed + 1 / self._allowed, self._most)

    def slow_down(self, seconds: float | None, seen: int) -> bool:
        """`seen` is `slowdowns` when the call began. False if the pool has slowed since then."""
        pause = min(_DEFAULT_PAUSE_SECONDS if seconds is None else seconds, LONGEST_WAIT_SECONDS)
        self._paused_until = max(self._paused_until, time.monotonic() + pause)
        if seen != self.slowdowns:
            return False
        self.slowdowns += 1
        self._allowed = max(self._allowed / 2, 1)
        return True
