"""Copies of this process, which take a share of work that only needs a CPU."""

import asyncio
import os
import pickle
import signal
import socket
import sys
import traceback
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, suppress
from typing import Any, Generic, NoReturn, TypeVar

from trialrun.commands.grade.ordered import until_interrupted
from trialrun.run.signals import Interrupt, run_interruptibly
from trialrun_core import TrialrunError

Q = TypeVar("Q")
A = TypeVar("A")
Service = Callable[[], AbstractAsyncContextManager[Callable[[Q], Awaitable[A]]]]

_HEADER = 8
_BUFFER = 1 << 18


class Lane(Generic[Q, A]):
    """Our end of one copy, which answers in the order asked."""

    def __init__(self, pid: int, end: socket.socket) -> None:
        self.pid, self.end = pid, end
        self.waiting: deque[asyncio.Future[A]] = deque()

    async def open(self) -> None:
        reader, self._writer = await asyncio.open_connection(sock=self.end, limit=_BUFFER)
        self._listening = asyncio.create_task(self._listen(reader))

    def ask(self, question: Q) -> "asyncio.Future[A]":
        if self._listening.done():
            raise _lost()
        _send(self._writer, question)
        self.waiting.append(asyncio.get_running_loop().create_future())
        return self.waiting[-1]

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        while (answer := await _receive(reader)) is not None:
            self._settle(answer)
        while self.waiting:
            self._settle(_lost())

    def _settle(self, answer: Any) -> None:
        future = self.waiting.popleft()
        if isinstance(answer, TrialrunError) and not future.done():
            future.set_exception(answer)
            future.exception()  # If the run ends at an earlier error, nobody will ask for it.
        elif not future.done():
            future.set_result(answer)


def spare_cores() -> int:
    """None but on Linux: on macOS a forked process can crash in the system's libraries."""
    if sys.platform != "linux":
        return 0
    return len(os.sched_getaffinity(0)) - 1


@contextmanager
def forked(count: int, service: Service[Q, A]) -> Iterator[list[Lane[Q, A]]]:
    """Enter it before there is a thread or an event loop."""
    lanes: list[Lane[Q, A]] = []
    try:
        for _ in range(count):
            sys.stdout.flush()
            ours, theirs = socket.socketpair()
            if (pid := os.fork()) == 0:
                for end in (ours, *(lane.end for lane in lanes)):
                    end.close()
                _live(theirs, service)
            theirs.close()
            lanes.append(Lane(pid, ours))
        yield lanes
    finally:
        for lane in lanes:
            with suppress(ProcessLookupError):
                os.kill(lane.pid, signal.SIGTERM)
        for lane in lanes:
            with suppress(ChildProcessError):
                os.waitpid(lane.pid, 0)


def _live(end: socket.socket, service: Service[Q, A]) -> NoReturn:
    async def serve(stack: AsyncExitStack) -> None:
        reader, writer = await asyncio.open_connection(sock=end, limit=_BUFFER)
        answer: Callable[[Q], Awaitable[A]] | None = None
        while (question := await _receive(reader)) is not None:
            try:
                answer = answer or await stack.enter_async_context(service())
                _send(writer, await answer(question))
            except TrialrunError as error:
                _send(writer, TrialrunError(str(error)))

    async def main(interrupt: Interrupt) -> None:
        stack = AsyncExitStack()
        await until_interrupted(serve(stack), stack.aclose, interrupt)

    try:
        os.setsid()  # Ctrl+C and our SIGTERM would be two signals, which skips the clean-up.
        run_interruptibly(main)
        sys.stdout.flush()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _send(writer: asyncio.StreamWriter, message: object) -> None:
    data = pickle.dumps(message)
    writer.write(len(data).to_bytes(_HEADER) + data)


async def _receive(reader: asyncio.StreamReader) -> Any:
    """None once the other end has gone."""
    try:
        size = int.from_bytes(await reader.readexactly(_HEADER))
        return pickle.loads(await reader.readexactly(size))
    except (asyncio.IncompleteReadError, ConnectionError):
        return None


def _lost() -> TrialrunError:
    return TrialrunError(
        "a process that was grading has died, perhaps for want of memory; try --workers 1"
    )
