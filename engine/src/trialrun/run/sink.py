"""Where the driver puts results: a run folder, or the output of a command that keeps none."""

from pathlib import Path
from typing import Any, NamedTuple

from trialrun.plan.model import Slot, Stored
from trialrun_core import (
    Artifacts,
    Diagnostic,
    Location,
    RunStatus,
    RunSummary,
    TrialItem,
    TrialResult,
)


class Finished(NamedTuple):
    """A trial that needs no more work."""

    slot: Slot
    result: TrialResult
    line: bytes
    location: Location | None = None
    """Set if the run folder holds it already."""


class Sink:
    """The base keeps nothing. Any method may raise `RecordError`, which aborts the run."""

    run_id = ""
    path = Path()

    def new_attempt(self, slot: Slot) -> tuple[int, str | None]:
        """The attempt's number, from 1, and its folder under `path`."""
        return 1, None

    def saved(self, slot: Slot) -> Stored | None:
        """The latest attempt whose agent finished, and which has no verdict yet."""
        return None

    def drop_saved(self, slot: Slot, attempts: int) -> None: ...

    def line(self, slot: Slot, item: TrialItem, result: TrialResult) -> bytes:
        return b""

    def add(self, finished: Finished) -> Location | None: ...

    def spent(self, tokens: int, dollars: float | None) -> None: ...

    def warn(self, warning: Diagnostic) -> None: ...

    def fact(self, name: str, value: Any) -> None:
        """Reporters call this, each from its own thread."""

    def artifacts(self) -> Artifacts:
        return Artifacts()

    def sync(self) -> None: ...

    def finish(self, status: RunStatus, summary: RunSummary, artifacts: Artifacts) -> None: ...
