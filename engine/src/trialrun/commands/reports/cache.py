"""What is kept of run folders from one execution to the next."""

from pathlib import Path

from trialrun.record import StoredRun, open_run


class RunCache:
    """Threads may share it."""

    def open(self, path: Path) -> StoredRun:
        """The folder as it is now."""
        return open_run(path)
