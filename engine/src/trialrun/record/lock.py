"""One writer to a run folder. The lock goes with its process, so a kill leaves none behind."""

import os
from pathlib import Path

from trialrun.base import posix
from trialrun_core import TrialrunError


class FolderLock:
    def __init__(self, folder: Path) -> None:
        self._descriptor = os.open(folder, os.O_RDONLY)
        try:
            posix.lock(self._descriptor)
        except BlockingIOError:
            self.release()
            raise TrialrunError(
                f"another process is writing {folder}; wait for it, or end it"
            ) from None
        except OSError:
            pass  # Some network file systems have no locks, and a run must still work there.

    def release(self) -> None:
        os.close(self._descriptor)
