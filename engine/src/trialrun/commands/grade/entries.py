"""Cutting the input into JSON documents, which are not parsed yet."""

import io
import json
import os
import re
import stat
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from trialrun.base import posix
from trialrun.record.reader import MAX_LINE_BYTES, raw_lines

_BUFFER_BYTES = 1 << 18
_PATIENCE_SECONDS = 3.0
_TOO_LONG = f"it is over the limit of {MAX_LINE_BYTES >> 20} MiB"
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True, slots=True)
class Entry:
    where: str
    raw: bytes
    problem: str | None = None


def open_stdin(*, optional: bool) -> IO[bytes] | None:
    """None if it is a terminal, or holds nothing."""
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return None
    if stat.S_ISCHR(mode):
        return None
    if optional and not posix.stdin_is_ready(_PATIENCE_SECONDS):
        print("Waiting for records on stdin. To grade the folder, add </dev/null.", file=sys.stderr)
    # Not sys.stdin, whose lock a thread must not hold when Python exits.
    stream = io.BufferedReader(io.FileIO(0, closefd=False), _BUFFER_BYTES)
    return stream if stream.peek(1) else None


def read_entries(stream: IO[bytes], name: str) -> Iterator[Entry]:
    """JSONL is streamed. Indented JSON, or a list, is read whole."""
    for count, (number, _, raw) in enumerate(raw_lines(stream, name)):
        if raw is None:
            yield Entry(f"{name}:{number}", b"", _TOO_LONG)
        elif count == 0 and _opens_a_document(raw):
            yield from _documents(raw + stream.read(MAX_LINE_BYTES), name, number)
            return
        else:
            yield Entry(f"{name}:{number}", raw)


def _opens_a_document(line: bytes) -> bool:
    text = line.strip()
    unfinished = text.startswith(b"{") and text.endswith((b"{", b"[", b","))
    # A longer line that ends so is a record that was cut.
    return (unfinished and len(text) < 500) or bool(re.match(rb"\[\s*(\{|$)", text))


def _documents(data: bytes, name: str, line: int) -> Iterator[Entry]:
    if len(data) > MAX_LINE_BYTES:
        yield Entry(name, b"", f"{_TOO_LONG}; write it as JSONL, one record a line")
        return
    text, decoder, start = data.decode(errors="surrogateescape"), json.JSONDecoder(), 0
    while True:
        gap = _SPACE.match(text, start)
        assert gap
        line, start = line + gap[0].count("\n"), gap.end()
        if start == len(text):
            return
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            line += text.count("\n", start, error.pos)
            yield Entry(f"{name}:{line}", b"", f"not JSON: {error.msg}; the rest was not read")
            return
        except (RecursionError, ValueError):
            yield Entry(f"{name}:{line}", b"", "it is nested too deeply, or a number is too long")
            return
        for number, item in enumerate(value if isinstance(value, list) else [value], 1):
            place = f" (item {number})" if isinstance(value, list) else ""
            yield Entry(f"{name}:{line}{place}", json.dumps(item).encode())
        line, start = line + text.count("\n", start, end), end
