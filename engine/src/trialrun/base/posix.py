"""All that the engine needs of a POSIX system. A port to Windows replaces this module.

tests/engine/test_platform.py keeps such calls out of the other modules.
"""

import contextlib
import fcntl
import os
import resource
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Processes

SHELL, ENV = "/bin/sh", "/usr/bin/env"
KILL = signal.SIGKILL
DETACHED: dict[str, Any] = {"start_new_session": True}
"""Keywords for starting a child that the terminal's Ctrl+C does not reach."""

session_of = os.getsid

_PR_SET_CHILD_SUBREAPER = 36
# Linux has not enforced RLIMIT_LOCKS since 2.4, yet hands it down through fork and exec and shows
# it to other processes. So it tags a process that drops its variables, session and parent.
_TAG = 10
_tagging = threading.Lock()


def adopt_orphans() -> None:
    """Make orphans our children, not init's, so that none can slip away. Linux only."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def collect(pid: int) -> None:
    """Let a dead child go."""
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, os.WNOHANG)


def can_tag() -> bool:
    if sys.platform == "linux":
        with contextlib.suppress(OSError), tagging(1 << 61):
            return tag_of(os.getpid()) == 1 << 61
    return False


@contextlib.contextmanager
def tagging(tag: int | None) -> Iterator[None]:
    """A child that starts meanwhile has this tag, and so have all its descendants.

    A thread that starts a child of our own does so under None, to keep clear of a trial's tag.
    """
    with _tagging:
        before = None if tag is None else resource.getrlimit(_TAG)
        if tag is None or before is None or before[1] != resource.RLIM_INFINITY:
            yield
            return
        resource.setrlimit(_TAG, (tag, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(_TAG, before)


def tagging_line(tag: int) -> str:
    """The same for a shell script. Bash and dash have different letters for that limit."""
    return f"{{ ulimit -S -x {tag} || ulimit -S -w {tag}; }} 2>/dev/null"


def tag_of(pid: int) -> int:
    """Raises OSError if the process is gone, or another user's."""
    return resource.prlimit(pid, _TAG)[0] if sys.platform == "linux" else 0


# Files

_FICLONE = 0x40049409
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # A FIFO must not block us.
_NO_TRACE = getattr(os, "O_NOATIME", 0)
_no_reflink: set[tuple[int, int]] = set()

read_at = os.pread


def open_to_read(path: str | Path) -> int:
    """A descriptor of a file or folder, never through a link, that leaves its access time alone."""
    try:
        return os.open(path, _READ | _NO_TRACE)
    except PermissionError:  # Only its owner may ask for that.
        return os.open(path, _READ)


def list_folder(path: str) -> list[tuple[str, os.stat_result]]:
    found, descriptor = [], open_to_read(path)
    try:
        for name in os.listdir(descriptor):
            try:  # noqa: SIM105 - this loop is hot, and suppress() is slow.
                found.append((name, os.lstat(name, dir_fd=descriptor)))
            except FileNotFoundError:  # A server from setup may still be at work.
                pass
    finally:
        os.close(descriptor)
    return found


def reflink(source: int, target: int, device: int) -> bool:
    """Give `target` the content of `source` without copying it, if the file system can."""
    devices = device, os.fstat(target).st_dev
    if sys.platform == "linux" and devices not in _no_reflink:
        try:
            fcntl.ioctl(target, _FICLONE, source)
        except OSError:
            _no_reflink.add(devices)
        else:
            return True
    return False


def remove_tree(path: str | Path) -> None:
    """Read-only folders go too."""
    import shutil

    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        import subprocess

        # These two cope with any depth, and change no link's target.
        with tagging(None):
            script = 'chmod -R u+rwX -- "$1"; rm -rf -- "$1"'
            removing = subprocess.Popen(
                [SHELL, "-c", script, "sh", path], stderr=subprocess.DEVNULL
            )
        removing.wait()
        if os.path.lexists(path):
            raise OSError(f"cannot remove {path}") from None


def lock(descriptor: int) -> None:
    """Until it is closed. Raises BlockingIOError if another process has it."""
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
