"""Copies of this process, which share out the grading that only needs a CPU."""

import asyncio
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import NamedTuple, Self

from trialrun.base import ownership, posix
from trialrun.commands.grade.entries import Entry
from trialrun.commands.grade.printout import Printout, StreamSink
from trialrun.commands.grade.slots import Place, SlotMaker
from trialrun.plan.model import Plan
from trialrun.run.driver import drive, feed_of
from trialrun.run.sink import Finished
from trialrun_core import Diagnostic, TrialResult, TrialrunError

_SECONDS_TO_STOP = 5
_LOST = "a process that was grading has died, perhaps for want of memory; try --workers 1"


class _Graded(NamedTuple):
    """A `Finished` that can travel between processes."""

    place: Place
    label: str
    result: TrialResult
    line: bytes


_Answer = list[_Graded | Diagnostic | TrialrunError]


class Lanes:
    """Make it before there is a thread or an event loop, since it forks."""

    def __init__(self, count: int, plan: Plan, printout: Printout) -> None:
        self._count, self._printout = count, printout
        context = posix.forking()
        self._pool = ProcessPoolExecutor(count, context, _Lane.start, (plan, printout.slots))
        sys.stdout.flush()
        self._pool.submit(int)  # The first job starts them all.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # They must live to finish their answers, or the pool would wait for the rest for ever.
        for lane in multiprocessing.active_children():
            posix.interrupt(lane.pid or 0)
        stuck = threading.Timer(_SECONDS_TO_STOP, _kill_lanes)
        stuck.start()
        self._pool.shutdown(cancel_futures=True)
        stuck.cancel()

    async def feed(self, batches: AsyncIterator[list[Entry]]) -> AsyncIterator[Finished]:
        asked: asyncio.Queue[asyncio.Future[_Answer] | None] = asyncio.Queue(self._count)

        async def ask() -> None:
            try:
                async for batch in batches:
                    await asked.put(asyncio.wrap_future(self._pool.submit(_grade, batch)))
            finally:
                await asked.put(None)

        asking = asyncio.create_task(ask())
        try:
            while answer := await asked.get():
                for one in await answer:
                    if isinstance(one, TrialrunError):
                        raise one
                    if isinstance(one, Diagnostic):
                        self._printout.warn(one)
                    else:
                        slot = self._printout.slots.at(one.place, one.label)
                        yield Finished(slot, one.result, one.line)
            await asking
        except BrokenExecutor:
            raise TrialrunError(_LOST) from None
        finally:
            asking.cancel()


class _Lane(StreamSink):
    """A copy's own record. It runs the driver on each batch, and hands the results back."""

    current: "_Lane"

    def __init__(self, plan: Plan, slots: SlotMaker) -> None:
        super().__init__(slots)
        self._plan, self._stopped = plan, False
        self._answer: _Answer = []

    @classmethod
    def start(cls, plan: Plan, slots: SlotMaker) -> None:
        cls.current = cls(plan, slots)
        ownership.process_is_ours = False  # The parent ends it, so no batch needs a backstop.
        signal.signal(signal.SIGINT, cls.current._stop)
        posix.detach()  # Ctrl+C and our own signal would be two, which skips the clean-up.
        threading.Thread(target=_end_with_parent, daemon=True).start()

    def grade(self, entries: list[Entry]) -> _Answer:
        self._answer = []
        if not self._stopped:
            ending = drive(self._plan, self, feed_of(self.trials_in(entries)), owns_process=False)
            self._stopped |= ending.exit_code > 128
            if ending.status != "completed":
                self._answer.append(TrialrunError(ending.summary.stop_reason))
            return self._answer
        return [TrialrunError(_LOST)]

    def add(self, finished: Finished) -> None:
        slot, result, grade = finished.slot, finished.result, finished.result.grade
        if grade and not self._plan.options.verbose:  # Only these are shown or counted.
            notable = (d for d in grade.details if not d.passed or "kept" in (d.metadata or ()))
            grade = grade.model_copy(update={"details": tuple(notable)})
        result = result.model_copy(update={"trajectory": None, "grade": grade})
        self._answer.append(_Graded(self.slots.place_of(slot), slot.id, result, finished.line))

    def warn(self, warning: Diagnostic) -> None:
        self._answer.append(warning)

    def _stop(self, *_: object) -> None:
        self._stopped = True


def _grade(entries: list[Entry]) -> _Answer:
    return _Lane.current.grade(entries)


def _kill_lanes() -> None:
    for lane in multiprocessing.active_children():
        lane.kill()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
