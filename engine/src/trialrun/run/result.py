"""What a run came to."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from trialrun_core import Artifacts, RunStatus, RunSummary

if TYPE_CHECKING:
    from trialrun.record import StoredTrial


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """A run that has ended, as `evaluate` and `resume` return it."""

    run_id: str
    run_dir: Path
    status: RunStatus
    summary: RunSummary
    artifacts: Artifacts
    exit_code: int
    """What the command line exits with."""

    @property
    def passed(self) -> bool:
        return self.summary.passed

    def trials(self) -> "Iterator[StoredTrial]":
        """Each trial in full, read from the run folder one at a time, in finishing order."""
        from trialrun.record import open_run

        return open_run(self.run_dir).trials()
