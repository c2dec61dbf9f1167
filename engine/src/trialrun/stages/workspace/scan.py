"""Finding changed files by stat alone, and knowing where that can be trusted."""

import mmap
import os
import stat
import threading
import time
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from trialrun.base import posix

_LONGEST_TICK_SECONDS = 0.05
# Every stat hands over the GIL, so scans on several threads are slower than one after another.
_one_at_a_time = threading.Lock()


class Signature(NamedTuple):
    mode: int
    size: int
    mtime: int
    ctime: int
    """No program can set it, and any change of content, owner or attributes moves it."""
    inode: int
    atime: int


Snapshot = dict[str, Signature]
"""By relative path."""


def signature(status: os.stat_result) -> Signature:
    times = status.st_mtime_ns, status.st_ctime_ns
    fields = status.st_mode, status.st_size, *times, status.st_ino, status.st_atime_ns
    return tuple.__new__(Signature, fields)  # Twice as fast as calling the class.


def scan(root: str, skip: Container[str] = ()) -> Snapshot:
    """`skip` holds absolute paths of folders to leave out."""
    entries, waiting = Snapshot(), [""]
    with _one_at_a_time:
        while waiting:
            folder = waiting.pop()
            for name, status in posix.list_folder(f"{root}/{folder}"):
                if stat.S_ISDIR(status.st_mode):
                    if f"{root}/{folder}{name}" in skip:
                        continue
                    waiting.append(f"{folder}{name}/")
                entries[folder + name] = signature(status)
    return entries


def differing(before: Snapshot, after: Snapshot) -> set[str]:
    if before == after:
        return set()
    gone = before.keys() - after.keys()
    return {path for path, one in after.items() if before.get(path) != one} | gone


def only_read(before: Signature | None, after: Signature | None) -> bool:
    """Whether they are equal but for the access time."""
    return before is not None and after is not None and before[:-1] == after[:-1]


class Clock:
    """The time of the file system that holds the workspaces. It moves in ticks."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "clock"
        self._trusted: bool | None = None
        self._lock = threading.Lock()

    def settle(self) -> bool:
        """Whether, once this returns, any change to a file will show in its signature."""
        return self._is_trusted() and self._passes(self._now())

    def _is_trusted(self) -> bool:
        """Whether every change moves a ctime. On tmpfs, for one, a write through mmap does not."""
        with self._lock:
            if self._trusted is None:
                try:
                    self._trusted = self._try_out()
                except OSError:
                    self._trusted = False
            return self._trusted

    def _passes(self, ctime: int) -> bool:
        """Wait for a later tick, since a change within the same one would not show."""
        deadline = time.monotonic() + _LONGEST_TICK_SECONDS
        while True:
            is_late = time.monotonic() > deadline
            # Once a ctime has been read, Linux 6.13 and later give the next change a finer one.
            if self._now() > ctime or self._now() > ctime:
                return True
            if is_late:
                return False
            time.sleep(0.001)

    def _now(self) -> int:
        os.chmod(self._file, 0o600)
        return os.stat(self._file).st_ctime_ns

    def _try_out(self) -> bool:
        self._file.write_bytes(b"0")
        mapped = self._file.with_suffix(".mapped")
        mapped.write_bytes(b"0")
        before = os.stat(mapped).st_ctime_ns
        if before % 1_000_000_000 == 0 or not self._passes(before):
            return False
        with mapped.open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            memory[0] += 1  # It is the read before the write that gets it past tmpfs.
        return os.stat(mapped).st_ctime_ns != before
