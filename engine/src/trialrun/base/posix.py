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
from collections.abc import Coroutine, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

# Processes

SHELL, ENV = "/bin/sh", "/usr/bin/env"
SYSTEM_PROGRAMS = "/bin", "/sbin", "/usr/bin", "/usr/sbin"
KILL = signal.SIGKILL
OUT_OF_CPU = -signal.SIGPROF
"""The exit code of a process that `limit_cpu` ended."""
DETACHED: dict[str, Any] = {"start_new_session": True}
"""Keywords for starting a child that the terminal's Ctrl+C does not reach."""

HELPER = 1 << 60
"""The tag of the engine's own children, such as its git."""

session_of, detach, fork = os.getsid, os.setsid, os.fork

_PR_SET_CHILD_SUBREAPER = 36
# Linux has not enforced RLIMIT_LOCKS since 2.4, yet hands it down through fork and exec and shows
# it to other processes. So it tags a process that drops its variables, session and parent.
_TAG = 10
_tagging = threading.Lock()


def stop_signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]


@contextlib.contextmanager
def noting_signals(numbers: Sequence[int], descriptor: int) -> Iterator[None]:
    """Write to it on each of these signals, even while no Python code can run."""
    import faulthandler

    for number in numbers:
        faulthandler.register(number, descriptor, all_threads=False, chain=True)
    try:
        yield
    finally:
        for number in numbers:
            faulthandler.unregister(number)


def interrupt(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGINT)


def limit_cpu(seconds: float) -> None:
    """Have the kernel end this process after that much more CPU time. 0 lifts the limit."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


def cores_for_forks() -> int:
    """One but on Linux: on macOS a forked process can crash in the system's libraries."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1


def forking() -> Any:
    """The `multiprocessing` context whose processes are copies of this one."""
    import multiprocessing

    return multiprocessing.get_context("fork")


def succeeds(pid: int, *, wait: bool = True) -> bool | None:
    """Of a child; None while it runs. False also if its exit code is lost to an ignored SIGCHLD."""
    with contextlib.suppress(ChildProcessError):
        ended, status = os.waitpid(pid, 0 if wait else os.WNOHANG)
        return status == 0 if ended else None
    return False


def end_child(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, KILL)
    succeeds(pid)


def stdin_is_ready(seconds: float = 0) -> bool:
    import select

    return bool(select.select([0], [], [], seconds)[0])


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
    with tagging(HELPER):
        return tag_of(os.getpid()) == HELPER


@contextlib.contextmanager
def tagging(tag: int | None) -> Iterator[None]:
    """A child that starts meanwhile has this tag, and so have all its descendants.

    A thread must start its children under a tag too, or they could get a trial's.
    """
    with _tagging:
        before = None
        if tag and sys.platform == "linux":
            with contextlib.suppress(OSError, ValueError):  # There is a hard limit, or a sandbox.
                before = resource.prlimit(0, _TAG, (tag, resource.getrlimit(_TAG)[1]))
        try:
            yield
        finally:
            if before:
                resource.setrlimit(_TAG, before)


async def start_tagged(starting: Coroutine[Any, Any, T], tag: int | None) -> T:
    """Await one of asyncio's calls that start a child, and tag that child alone."""
    import asyncio

    loop, stack = asyncio.get_running_loop(), contextlib.ExitStack()
    # These three run back to back, and the task starts its child in its first step.
    loop.call_soon(stack.enter_context, tagging(tag))
    task = loop.create_task(starting)
    loop.call_soon(stack.close)
    return await task


def tagging_line(tag: int) -> str:
    """The same for a shell script. Bash and dash have different letters for that limit."""
    return f"{{ ulimit -S -x {tag} || ulimit -S -w {tag}; }} 2>/dev/null"


def tag_of(pid: int) -> int:
    """0 if the process is gone, or another user's."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return resource.prlimit(pid, _TAG)[0]
    return 0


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
        with tagging(HELPER):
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


def share_lock_briefly(descriptor: int) -> None:
    """Raises BlockingIOError if another process has the `lock`, but not if it only shares it."""
    fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing would not do, had a thread just forked.
