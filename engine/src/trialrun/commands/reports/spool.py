"""Inputs and results wait on disk, so that memory does not grow with the evidence."""

import inspect
import json
import tempfile
import threading
import weakref
from typing import Any

Ticket = tuple[int, int]


def encode(value: Any) -> bytes:
    """Raises TypeError or ValueError unless the value is JSON."""
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError("it is a coroutine; report code is not async")
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return text.encode(errors="replace")


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="trialrun-report-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._size = 0
        self._lock = threading.Lock()

    def put(self, data: bytes) -> Ticket:
        with self._lock:
            start = self._file.seek(self._size)
            self._size += self._file.write(data)
        return start, len(data)

    def get(self, ticket: Ticket) -> bytes:
        with self._lock:
            self._file.seek(ticket[0])
            return self._file.read(ticket[1])

    def close(self) -> None:
        self._file.close()
