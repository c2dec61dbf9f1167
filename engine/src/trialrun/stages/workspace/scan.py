"""Finding changed files by stat alone."""

import os
import stat
import threading
from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

# Every stat hands over the GIL, so scans on several threads are slower than one after another.
_one_at_a_time = threading.Lock()


class Signature(NamedTuple):
    mode: int
    size: int
    mtime: int
    ctime: int
    """No program can set it, so an edit cannot hide by restoring the mtime."""
    inode: int


@dataclass(slots=True)
class Snapshot:
    entries: dict[str, Signature] = field(default_factory=dict)
    """By relative path; a folder comes before what it holds."""
    racy: set[str] = field(default_factory=set)
    """Written in the clock tick of the scan, so that an edit in that tick would not show."""

    def suspects(self, later: "Snapshot") -> list[str]:
        """Sorted paths that were added, removed, or may have changed."""
        if self.entries == later.entries:
            return sorted(self.racy)
        return sorted(
            {path for path, _ in self.entries.items() ^ later.entries.items()} | self.racy
        )


def file_system_now(folder: str) -> int:
    """The ctime that a file written now would get. It lags the wall clock by up to a tick."""
    os.chmod(folder, stat.S_IMODE(os.stat(folder).st_mode))
    return os.stat(folder).st_ctime_ns


def signature(status: os.stat_result) -> Signature:
    if stat.S_ISDIR(status.st_mode):
        return Signature(status.st_mode, 0, 0, 0, 0)
    fields = status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    return tuple.__new__(Signature, fields)  # Twice as fast as calling the class.


def scan(root: str, skip: Container[str] = (), *, as_baseline: bool = False) -> Snapshot:
    """`skip` holds absolute paths of folders to leave out."""
    now = file_system_now(root) if as_baseline else None
    entries: dict[str, Signature] = {}
    waiting = [""]
    with _one_at_a_time:
        while waiting:
            folder = waiting.pop()
            with os.scandir(f"{root}/{folder}") as listing:
                for entry in listing:
                    try:
                        status = entry.stat(follow_symlinks=False)
                    except FileNotFoundError:  # A server from setup may still be at work.
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        if entry.path in skip:
                            continue
                        waiting.append(f"{folder}{entry.name}/")
                    entries[folder + entry.name] = signature(status)
    racy = set() if now is None else {path for path, one in entries.items() if one[3] >= now}
    return Snapshot(entries, racy)
