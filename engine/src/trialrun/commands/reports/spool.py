"""Inputs and results wait on disk, so that memory does not grow with the evidence."""

import inspect
import json
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic_core import to_json

from trialrun.base import posix
from trialrun.base.forks import lanes_for, side_by_side

T = TypeVar("T")
Ticket = tuple[int, int]
_BUFFER_BYTES = 1 << 18
_as_json = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, check_circular=False, separators=(",", ":")
).encode


def encode(value: Any) -> bytes:
    """Raises TypeError or ValueError unless the value is JSON."""
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError("it is a coroutine; report code is not async")
    try:
        text = _as_json(value)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return text.encode(errors="replace")


def encode_parsed(value: Any) -> bytes:
    """A quicker `encode`, for what came from JSON, where only a NaN or an infinity can be amiss."""
    try:
        data = to_json(value)
    except ValueError:  # A path that is not UTF-8.
        return encode(value)
    return encode(value) if b"NaN" in data or b"Infinity" in data else data


class Spool:
    """Threads may share it. Dropping it frees its file.

    A forked process may read it if it was flushed first. It may write to it if no other does.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="trialrun-report-", buffering=_BUFFER_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.size = self._flushed = 0
        self._lock = threading.Lock()
        _LIVE[id(self)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        """A forked process hands back tickets, which its parent reads from the file they share."""
        self.flush()
        return _taken_over, (id(self), self.size)

    def put(self, data: bytes) -> Ticket:
        with self._lock:
            start = self.size
            self.size += self._file.write(data)
        return start, len(data)

    def get(self, ticket: Ticket) -> bytes:
        start, size = ticket
        if start + size > self._flushed:
            self.flush()
        return posix.read_at(self._file.fileno(), size, start)

    def flush(self) -> None:
        with self._lock:
            if self._flushed < self.size and not self._file.closed:
                self._file.flush()
            self._flushed = self.size

    def close(self) -> None:
        self._file.close()


_LIVE = weakref.WeakValueDictionary[int, Spool]()


def _taken_over(key: int, size: int) -> Spool:
    spool = _LIVE[key]
    if size > spool.size:
        spool.size = spool._flushed = spool._file.seek(size)
    return spool


def in_lanes(work: Callable[[int, int, Spool], T], amount: int, least: int, own: Spool) -> list[T]:
    """Call `work(lane, lanes, spool)` on each core that the amount is worth. Lane 0 gets `own`."""
    lanes = lanes_for(amount, least)
    if lanes == 1:
        return [work(0, 1, own)]
    spools = [own, *(Spool() for _ in range(1, lanes))]

    def start(lane: int) -> T:
        if lane:  # A copy that failed may have written to it.
            spools[lane]._file.seek(0)
        return work(lane, lanes, spools[lane])

    flush_all()
    return side_by_side(start, range(lanes))


def flush_all() -> None:
    """Before a fork, since a copy must not write out what its parent has buffered."""
    for spool in list(_LIVE.values()):
        spool.flush()
