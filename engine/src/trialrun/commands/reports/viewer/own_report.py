"""The report that a run opens in. One from a file is loaded again when the file is edited."""

import threading
from contextlib import suppress
from pathlib import Path

from trialrun.commands.reports.selection import load_report, report_file
from trialrun_core import TrialrunError
from trialrun_core.report import Report


class OwnReport:
    """Threads may share it."""

    def __init__(self, name_or_file: str, base: Path) -> None:
        self._named, self._file = (name_or_file, base), report_file(name_or_file, base)
        self._lock = threading.Lock()
        self._loaded: tuple[str, Report, str | None] | None = None

    def edition(self) -> str:
        """Changes with the file."""
        with suppress(OSError):
            if self._file:
                stat = self._file.stat()
                return f"{stat.st_size}:{stat.st_mtime_ns}"
        return ""

    def load(self) -> tuple[Report, str | None]:
        """After an edit that breaks it, the last one that loaded, and what to tell the reader."""
        with self._lock:
            edition, last = self.edition(), self._loaded
            if last is None or last[0] != edition:
                try:
                    last = edition, load_report(*self._named), None
                except TrialrunError as error:
                    if last is None:
                        raise
                    last = edition, last[1], f"This is the report before its last edit: {error}"
            self._loaded = last
            return last[1:]
