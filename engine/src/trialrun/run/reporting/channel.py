"""One reporter's queue, and the thread that works through it."""

import asyncio
import inspect
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from trialrun.plan.reporters import ChosenReporter
from trialrun_core.loader import argument_count, describe_exception, kinds

_BACKLOG_EVENTS = 2000
_BACKLOG_BYTES = 8 << 20
# Waking for every event would cost more than most events do.
_BATCH_SECONDS = 0.01


class ReporterQueue:
    """An async reporter gets an event loop of its own, so even a blocking call stalls only it."""

    def __init__(self, reporter: ChosenReporter, log: Callable[[str], None]) -> None:
        self.reporter, self._log = reporter, log
        self.errors = 0
        self.abandoned = False
        self.methods: dict[str, tuple[Callable[..., Any], int | None]] = {
            name: (method, argument_count(method, arguments))
            for name, arguments in {**kinds.REPORTER.required, **kinds.REPORTER.optional}.items()
            if (method := getattr(reporter.item, name, None))
        }
        self._queue: deque[tuple[str, tuple[Any, ...], int]] = deque()
        self._bytes_in = self._bytes_out = 0
        self._busy_since: float | None = None
        self._wake, self._sealed = threading.Event(), threading.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._work, name=reporter.specifier, daemon=True)
        self._thread.start()

    @property
    def full(self) -> bool:
        # A few large results may always wait, or one slow callback would stall the run.
        heavy = self._bytes_in - self._bytes_out > _BACKLOG_BYTES and len(self._queue) > 8
        return heavy or len(self._queue) > _BACKLOG_EVENTS

    @property
    def finished(self) -> bool:
        return self.abandoned or not self._thread.is_alive()

    def put(self, method: str, arguments: tuple[Any, ...], size: int = 0) -> None:
        if method in self.methods and not self._sealed.is_set():
            self._bytes_in += size
            self._queue.append((method, arguments, size))
            if not self._wake.is_set():
                self._wake.set()

    def seal(self) -> None:
        """It takes nothing more, and its thread ends once the queue is empty."""
        self._sealed.set()
        self._wake.set()

    def abandon_if_stuck(self, seconds: float) -> bool:
        since = self._busy_since
        if self.abandoned or since is None or time.monotonic() - since < seconds:
            return False
        self.abandoned = True
        self.seal()
        self._queue.clear()
        return True

    def _work(self) -> None:
        while not (self._sealed.is_set() and not self._queue):
            self._wake.wait()
            self._sealed.wait(_BATCH_SECONDS)
            if not self._sealed.is_set():
                self._wake.clear()
            while self._deliver_next():
                pass
            if self._sealed.is_set():
                self._wake.set()
        if self._loop:
            self._loop.close()

    def _deliver_next(self) -> bool:
        try:
            name, arguments, size = self._queue.popleft()
        except IndexError:
            return False
        method, count = self.methods[name]
        self._busy_since = time.monotonic()
        try:
            returned = method(*arguments[:count])
            if returned is not None and inspect.isawaitable(returned):
                self._loop = self._loop or asyncio.new_event_loop()
                self._loop.run_until_complete(returned)
        except BaseException as error:
            self.errors += 1
            self._log(
                f'reporter "{self.reporter.specifier}" failed in {name}: '
                f"{describe_exception(error)}"
            )
        self._busy_since = None
        self._bytes_out += size
        return True
