"""How far a run got, and whether it is still going."""

import os
import shlex
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from trialrun.base.text import storable
from trialrun.record.lock import is_being_written
from trialrun.record.manifest import GATE_CONFIRMING, Manifest
from trialrun.record.reader import RunReader
from trialrun_core import TrialrunError

if TYPE_CHECKING:
    from trialrun.record.run import StoredRun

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


def progress_of(run: "StoredRun") -> Progress:
    state, reason = _ours(run, run.manifest) if run.manifest else _without_manifest(run)
    planned = any(one.specs for one in run.evals)
    return Progress(
        state=state,
        recorded=sum(slot.place is not None for slot in run.slots),
        planned=len(run.slots) if planned else None,
        reason=reason,
    )


def _lacks_trials(run: "StoredRun") -> bool:
    return any(slot.place is None and slot.problem is None for slot in run.slots)


def _ours(run: "StoredRun", manifest: Manifest) -> tuple[State, str | None]:
    # A gate starts only the confirming trials that it needs.
    lacking = manifest.kind != GATE_CONFIRMING and _lacks_trials(run)
    if manifest.status == "completed" and not lacking and manifest.kind != "gate":
        return "finished", None
    if live := is_being_written(run.path):
        return "running", None
    if manifest.status == "completed":
        why = "some results are missing from its folder" if lacking else _undecided_gate(run)
        return "incomplete" if why else "finished", why
    if manifest.status != "running":
        usual = "the run was interrupted" if manifest.status == "cancelled" else "it stopped early"
        return "incomplete", manifest.stop_reason or usual
    with suppress(TrialrunError):
        if (now := RunReader(run.path).manifest) and now.status != "running":
            return "running", None  # It ended while it was being read.
    if live is None:
        return "incomplete", "it was killed, or is still going; its file system cannot tell"
    return "incomplete", "it was killed, or this folder was copied while it ran"


def _undecided_gate(run: "StoredRun") -> str | None:
    """A gate goes on after its planned trials."""
    from trialrun.record.gate import read_gate

    with suppress(TrialrunError, OSError):  # Whoever shows its result names the damage.
        if (gate := read_gate(run.path)) is None:
            return "the gate ended before it gave a verdict"
        return gate.reason if gate.verdict == "incomplete" else None
    return None


def _without_manifest(run: "StoredRun") -> tuple[State, str | None]:
    if _lacks_trials(run):
        return "incomplete", "its folder does not say whether it stopped or is still going"
    if run.passed is not None or any(one.specs for one in run.evals):
        return "finished", None
    return "unknown", "it has no plan and no summary line"


def warnings_of(run: "StoredRun") -> list[str]:
    """Its `issues`, with its progress in place of what `run.json` alone suggests."""
    found = [issue for issue in run.issues if not issue.startswith("the run is unfinished")]
    if (progress := run.progress).state == "running":
        found.insert(0, f"the run is still {progress}")
    elif progress.state == "incomplete":
        found.insert(0, f"the run is {progress}: {progress.reason}{_way_on(run)}")
    return found


def _way_on(run: "StoredRun") -> str:
    if run.manifest is None or run.manifest.kind not in ("eval", "gate", "experiment"):
        return ""
    first = "Raise the limit, and finish" if "--max-" in (run.progress.reason or "") else "Finish"
    path = as_typed(run)  # One that climbs out of the current folder could spell out a home.
    where = f"PATH/TO/{run.path.name}" if path.startswith("../") else path
    return f". {first} it with: trialrun resume {shlex.quote(storable(where))}"


def as_typed(run: "StoredRun") -> str:
    """Its path from the current folder."""
    return storable(os.path.relpath(run.path))
