"""How far a run got, and whether it is still going."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from trialrun.record.lock import is_being_written
from trialrun.record.manifest import GATE_CONFIRMING, Manifest
from trialrun.record.reader import RunReader
from trialrun.record.scan import Cell
from trialrun_core import TrialrunError

State = Literal["running", "finished", "incomplete", "unknown"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress:
    """How far a run got. As a string it reads like `incomplete, 3 of 8`."""

    state: State
    """`unknown` is for results with no plan and no summary, in which no trial is seen to lack."""
    recorded: int
    """The trials that have a result."""
    planned: int | None
    """None if the folder does not say."""
    reason: str | None = None
    """Why it is `incomplete` or `unknown`."""

    def __str__(self) -> str:
        from trialrun_reporting.text import progress_text

        return progress_text(self.state, self.recorded, self.planned)


def progress_of(
    path: Path,
    manifest: Manifest | None,
    cells: Sequence[Cell],
    *,
    has_plan: bool,
    has_verdict: bool,
) -> Progress:
    lacking = any(cell.empty for cell in cells)
    state: State = "finished"
    reason = None
    if manifest:
        state, reason = _ours(path, manifest, lacking=lacking)
    elif lacking:
        state, reason = "incomplete", "its folder does not say whether it stopped or is still going"
    elif not (has_plan or has_verdict):
        state, reason = "unknown", "it has no plan and no summary line"
    recorded = sum(cell.place is not None for cell in cells)
    planned = len(cells) if has_plan else None
    return Progress(state=state, recorded=recorded, planned=planned, reason=reason)


def _ours(path: Path, manifest: Manifest, *, lacking: bool) -> tuple[State, str | None]:
    # A gate starts only the confirming trials that it needs.
    lacking = manifest.kind != GATE_CONFIRMING and lacking
    if manifest.status == "completed" and not lacking and manifest.kind != "gate":
        return "finished", None
    if live := is_being_written(path):
        return "running", None
    if manifest.status == "completed":
        why = "some results are missing from its folder" if lacking else _undecided_gate(path)
        return "incomplete" if why else "finished", why
    if manifest.status != "running":
        usual = "the run was interrupted" if manifest.status == "cancelled" else "it stopped early"
        return "incomplete", manifest.stop_reason or usual
    with suppress(TrialrunError):
        if (now := RunReader(path).manifest) and now.status != "running":
            return "running", None  # It ended while it was being read.
    if live is None:
        return "incomplete", "it was killed, or is still going; its file system cannot tell"
    return "incomplete", "it was killed, or this folder was copied while it ran"


def _undecided_gate(path: Path) -> str | None:
    """A gate goes on after its planned trials."""
    from trialrun.record.gate import read_gate

    with suppress(TrialrunError, OSError):  # Whoever shows its result names the damage.
        if (gate := read_gate(path)) is None:
            return "the gate ended before it gave a verdict"
        return gate.reason if gate.verdict == "incomplete" else None
    return None
