"""Running the event loop, with Ctrl+C and SIGTERM turned into an orderly stop."""

import asyncio
import contextlib
import os
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from trialrun.base import ownership, posix
from trialrun.run.backstop import exit_if_stuck, killed_if_deaf

T = TypeVar("T")


class Interrupt:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.number = 0
        self.heard: asyncio.Future[None] = loop.create_future()
        self._loop = loop

    def signal(self, number: int, _frame: object = None) -> None:
        if self.number:
            # At once. The janitor, whose pipe closes with us, ends the trials' processes.
            os._exit(128 + number)
        self.number = number
        try:
            self._loop.call_soon_threadsafe(self.heard.set_result, None)
            if ownership.process_is_ours:
                exit_if_stuck(number, self._loop)
        except RuntimeError:  # The loop has just closed, so there is nothing left to stop.
            raise SystemExit(128 + number) from None


def run_interruptibly(main: Callable[[Interrupt], Awaitable[T]]) -> T:
    """Like `asyncio.run`, except that a plugin that ignores its cancel cannot hang the exit."""
    loop = asyncio.new_event_loop()
    interrupt = Interrupt(loop)

    def run() -> T:
        try:
            return loop.run_until_complete(main(interrupt))
        finally:
            for task in (left := asyncio.all_tasks(loop)):
                task.cancel()
            closing = loop.create_task(loop.shutdown_asyncgens())
            loop.run_until_complete(asyncio.wait([closing, *left], timeout=0.2))
            loop.set_exception_handler(lambda _loop, _context: None)
            loop.close()

    with _handling_signals(interrupt):
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:  # As in a notebook, this thread has a loop of its own already.
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(run).result()
        return run()


@contextlib.contextmanager
def _handling_signals(interrupt: Interrupt) -> Iterator[None]:
    numbers = posix.stop_signals()
    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, interrupt.signal) for number in numbers if on_main_thread
    }
    try:
        with contextlib.ExitStack() as stack:
            if before and ownership.process_is_ours:
                stack.enter_context(killed_if_deaf(numbers, interrupt.heard))
            yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
