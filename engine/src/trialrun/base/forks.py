"""Sharing out work that only needs a CPU among copies of this process."""

import gc
import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import IO, Generic, NoReturn, Self, TypeVar

from trialrun.base import ownership, posix

S = TypeVar("S")
T = TypeVar("T")
_MOST_LANES = 8


def lanes_for(amount: int, least: int) -> int:
    """How many processes to share an amount among, so that each gets at least `least`."""
    # A copy would inherit the locks that other threads hold, and nobody to release them.
    if not ownership.process_is_ours or threading.active_count() > 1:
        return 1
    return max(1, min(amount // least, posix.cores_for_forks(), _MOST_LANES))


def side_by_side(work: Callable[[S], T], shares: Sequence[S]) -> list[T]:
    """Do the first share here, and each other in a copy."""
    with ExitStack() as stack:
        copies = [stack.enter_context(_Copy(work, share)) for share in shares[1:]]
        first = work(shares[0])
        return [first, *(copy.result() for copy in copies)]


class Crew(Generic[S, T]):
    """Copies that take shares while this process is still making more of them."""

    def __init__(self, work: Callable[[S], T]) -> None:
        self._work = work
        self._busy: list[_Copy[S, T]] = []
        self._done: list[T] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for copy in self._busy:
            copy.__exit__()

    def has_room(self) -> bool:
        for copy in [one for one in self._busy if one.has_ended()]:
            self._collect(copy)
        return len(self._busy) + 1 < lanes_for(_MOST_LANES, 1)

    def give(self, share: S) -> None:
        self._busy.append(_Copy(self._work, share).__enter__())

    def results(self) -> list[T]:
        """In no order."""
        while self._busy:
            self._collect(self._busy[0])
        return self._done

    def _collect(self, copy: "_Copy[S, T]") -> None:
        self._done.append(copy.result())
        self._busy.remove(copy)
        copy.__exit__()


class _Copy(Generic[S, T]):
    """It pickles its result. If it fails in any way its share is done again here, so errors are
    as without copies."""

    def __init__(self, work: Callable[[S], T], share: S) -> None:
        self._work, self._share = work, share
        self._pid = 0
        self._succeeded: bool | None = False
        """None while it runs."""
        self._answer: IO[bytes] | None = None

    def __enter__(self) -> Self:
        with suppress(OSError):
            self._answer = tempfile.TemporaryFile(prefix="trialrun-")
            self._pid, self._succeeded = posix.fork(), None
            if self._pid == 0:
                self._live(self._answer)
        return self

    def _live(self, answer: IO[bytes]) -> NoReturn:
        try:
            gc.freeze()  # A collection would copy every page that it shares with its parent.
            pickle.dump(self._work(self._share), answer, pickle.HIGHEST_PROTOCOL)
            answer.flush()
            os._exit(0)
        finally:
            os._exit(1)

    def has_ended(self, *, wait: bool = False) -> bool:
        if self._succeeded is None:
            self._succeeded = posix.succeeds(self._pid, wait=wait)
        return self._succeeded is not None

    def result(self) -> T:
        self.has_ended(wait=True)
        if not (self._succeeded and self._answer):
            return self._work(self._share)
        self._answer.seek(0)
        found: T = pickle.load(self._answer)
        return found

    def __exit__(self, *_: object) -> None:
        if self._succeeded is None:
            self._succeeded = False
            posix.end_child(self._pid)
        if self._answer:
            self._answer.close()
