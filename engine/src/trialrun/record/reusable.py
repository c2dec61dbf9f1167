"""Stored trials that a later run may take in place of running the agent."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from trialrun.model.fingerprint import Fingerprint
from trialrun.record.parts import TrialParts
from trialrun.record.replays import SavedFiles
from trialrun.record.run import StoredRun, StoredSlot
from trialrun_core import TrialrunError
from trialrun_core.results import ReusedFrom


@dataclass(frozen=True, slots=True, eq=False)
class Reusable:
    """No more of a trial than planning needs."""

    files: SavedFiles
    slot: StoredSlot
    fingerprint: Fingerprint
    origin: ReusedFrom
    ran_at: datetime
    ran_a_program: bool
    """One of its graders did."""
    has_turn_diffs: bool

    @property
    def is_error(self) -> bool:
        """A timeout is the agent's failure, and no error."""
        return self.slot.result == "errored"


def read_reusable(files: SavedFiles, slot: StoredSlot) -> Reusable | None:
    """None if it has no fingerprint, or is damaged."""
    try:
        parts = TrialParts(slot.line())
        if slot.problem or (fingerprint := parts.fingerprint) is None:
            return None
        origin = parts.origin
        return Reusable(
            files,
            slot,
            fingerprint,
            origin,
            datetime.fromisoformat(origin.ran_at).astimezone(UTC),
            any(one.phase == "grading" for one in parts.commands or ()),
            bool(parts.checked(list[Any], "trajectory", "turnDiffs")),
        )
    except (OSError, ValueError, OverflowError, TrialrunError):
        return None


def reusable_in(run: StoredRun) -> Iterator[Reusable]:
    """In the order of the plan: the order of finishing would favour quick trials."""
    files = SavedFiles(run.path)
    return filter(None, (read_reusable(files, slot) for slot in run.slots if slot.place))
