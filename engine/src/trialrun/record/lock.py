"""One writer to a run folder. The lock goes with its process, so a kill leaves none behind."""

import os
import time
from pathlib import Path

from trialrun.base import posix
from trialrun_core import TrialrunError

_PATIENCE = 30.0
"""Seconds to wait for readers. Each holds on for an instant, unless it is suspended just then."""


class FolderLock:
    def __init__(self, folder: Path) -> None:
        self._descriptor = os.open(folder, os.O_RDONLY)
        deadline = time.monotonic() + _PATIENCE
        while not self._take():
            if _has_writer(self._descriptor) or time.monotonic() > deadline:
                self.release()
                raise TrialrunError(f"another process is writing {folder}; wait for it, or end it")
            time.sleep(0.001)

    def _take(self) -> bool:
        try:
            posix.lock(self._descriptor)
        except BlockingIOError:
            return False
        except OSError:
            pass  # Some network file systems have no locks, and a run must still work there.
        return True

    def release(self) -> None:
        os.close(self._descriptor)


def _has_writer(descriptor: int) -> bool:
    try:
        posix.share_lock_briefly(descriptor)
    except BlockingIOError:
        return True
    return False


def is_being_written(folder: Path) -> bool | None:
    """Whether a process on this machine is writing it now. None if that cannot be told."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            return _has_writer(descriptor)
        finally:
            os.close(descriptor)
    except OSError:
        return None
