"""Following the file that the agent appends events to."""

import asyncio
import json
import os
import time
import zlib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from trialrun_core import AssistantMessage, ErrorNotice, ExecutorContext, parse_event

_POLL_SECONDS = 0.05
_SECONDS_AFTER_STOP = 1.0
_CHUNK = 1 << 18
_MAX_LINE = 16 << 20
_MAX_FILE = 64 << 20
_MAX_BAD_LINES = 10_000
# The file starts with this, which JSON ignores. If it goes, the file was emptied, and there is no
# telling what had been written to it since we last looked.
_SEAL = b"\t"


class EventFile:
    def __init__(self, ctx: ExecutorContext) -> None:
        self._ctx, self._path = ctx, ctx.shared_dir / "events.jsonl"
        self._descriptor = self._number = self._size = self._bad_lines = 0
        self._offset = self._checksum = 0
        self._partial = bytearray()
        self._skipping = self._given_up = self.lost = False
        self.last_message: str | None = None
        self.rate_limited = False
        self.retry_after: float | None = None

    def begin_turn(self) -> Path:
        # Held open from the start, so that a link or FIFO put in its place is never read.
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.unlink(missing_ok=True)
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        if self._ctx.container:  # Its user may be another.
            os.fchmod(self._descriptor, 0o666)
        os.write(self._descriptor, _SEAL)
        self._offset, self._checksum, self._skipping = 0, 0, False
        self._number, self.last_message, self.rate_limited = 0, None, False
        return self._path

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(0 if self._read() else _POLL_SECONDS)

    async def finish(self) -> None:
        """Read to the end even if the agent is stopped: it has done all that is there."""
        task = asyncio.current_task()
        try:
            while not (task and task.cancelling()) and self._read():
                await asyncio.sleep(0)
        finally:
            self._read_the_rest()

    def _read_the_rest(self) -> None:
        deadline = time.thread_time() + _SECONDS_AFTER_STOP
        try:
            while self._read():
                if time.thread_time() > deadline:
                    self._lose("the agent was stopped with too many of its events still unread")
                    return
            self._take(bytes(self._partial))
            self._partial.clear()
            if os.fstat(self._descriptor).st_nlink == 0:
                self._lose("the events file was removed or replaced; only append to it")
            elif self._was_rewritten():
                self._lose("the events file was emptied or rewritten; only append to it")
        finally:
            os.close(self._descriptor)

    def _was_rewritten(self) -> bool:
        checksum = 0
        for start in range(0, self._offset, _CHUNK):
            chunk = os.pread(self._descriptor, min(_CHUNK, self._offset - start), start)
            checksum = zlib.crc32(chunk, checksum)
        return checksum != self._checksum or os.pread(self._descriptor, 1, 0) != _SEAL

    def _read(self) -> bool:
        if self._given_up:
            return False
        chunk = os.pread(self._descriptor, _CHUNK, self._offset)
        if chunk == _SEAL:
            return False  # An agent that writes over it is still read from its first byte.
        self._offset += len(chunk)
        self._checksum = zlib.crc32(chunk, self._checksum)
        self._size += len(chunk)
        if self._size > _MAX_FILE or (chunk and self._bad_lines > _MAX_BAD_LINES):
            self._given_up = True
            self._lose(
                f"the events are over {_MAX_FILE >> 20} MiB or {_MAX_BAD_LINES:,} bad lines, "
                "so the rest are left out"
            )
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            self._take(b"" if self._skipping else bytes(self._partial + end))
            self._partial.clear()
            self._skipping = False
        if not self._skipping:
            self._partial += rest
        if len(self._partial) > _MAX_LINE:
            self._lose(f"line {self._number + 1} of the events is over {_MAX_LINE >> 20} MiB")
            self._partial.clear()
            self._skipping = True
        return bool(chunk)

    def _lose(self, message: str) -> None:
        self.lost = True
        self._ctx.warn(message)
        self._ctx.describe(cut="events")

    def _take(self, line: bytes) -> None:
        self._number += 1
        self._bad_lines += 1
        if not line.strip():
            return
        try:
            self._emit(json.loads(line.lstrip().decode("utf-8-sig", errors="replace")))
            self._bad_lines -= 1
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"][2:]))
            why = f"{where}: {problem['msg']}" if where else 'it needs a known "type", and "data"'
            self._lose(f"line {self._number} of the events is left out: {why}")
        except (ValueError, RecursionError) as error:
            self._lose(f"line {self._number} of the events is left out: {error}")

    def _record_fact(self, data: Any) -> None:
        try:
            if not (isinstance(data, dict) and "name" in data and "value" in data):
                raise ValueError('a fact needs "data" with "name" and "value"')
            self._ctx.fact(data["name"], data["value"])
        except ValueError as error:  # No grader reads facts, so no evidence is lost.
            self._ctx.warn(f"line {self._number} of the events is left out: {error}")

    def _emit(self, document: Any) -> None:
        if isinstance(document, dict) and document.get("type") == "fact":
            self._record_fact(document.get("data"))
            return
        event = parse_event(document)
        if isinstance(event.data, AssistantMessage) and event.agent_id is None:
            self.last_message = event.data.content
        elif isinstance(event.data, ErrorNotice) and str(event.data.code) == "429":
            wait = document["data"].get("retryAfter")
            self.rate_limited = True
            self.retry_after = wait if isinstance(wait, int | float) and wait >= 0 else None
        self._ctx.emit(event)
