"""Writing to stdout and stderr."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO


@contextmanager
def flushed(stream: TextIO) -> Iterator[None]:
    """Flush at the end. A reader that has left, as `head` does, does not disturb the run."""
    try:
        yield
        stream.flush()
    except BrokenPipeError:
        # Otherwise every later write fails too, and so does Python's own flush at exit.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def write_text(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    with flushed(stream):
        stream.write(text.encode(encoding, "replace").decode(encoding))
