"""Sharing out work that only needs a CPU among copies of this process."""

import gc
import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import IO, Any, NoReturn, TypeVar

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
    """Do the first share here, and each other in a copy, which pickles its result.

    If a copy fails in any way its share is done again here, so errors are as without copies.
    """
    with ExitStack() as stack:
        copies = [stack.enter_context(_Copy(work, share)) for share in shares[1:]]
        first = work(shares[0])
        return [first, *(copy.result() for copy in copies)]


class _Copy:
    def __init__(self, work: Callable[[Any], Any], share: Any) -> None:
        self._work, self._share = work, share
        self._pid = 0
        self._answer: IO[bytes] | None = None

    def __enter__(self) -> "_Copy":
        with suppress(OSError):
            self._answer = tempfile.TemporaryFile(prefix="trialrun-")
            self._pid = posix.fork()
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

    def result(self) -> Any:
        succeeded = self._pid and posix.succeeds(self._pid)
        self._pid = 0
        if not (succeeded and self._answer):
            return self._work(self._share)
        self._answer.seek(0)
        return pickle.load(self._answer)

    def __exit__(self, *_: object) -> None:
        if self._pid:
            posix.end_child(self._pid)
        if self._answer:
            self._answer.close()
