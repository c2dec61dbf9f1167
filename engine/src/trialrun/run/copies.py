"""Bringing a reused trial into the run folder, which then stands alone."""

import os
from pathlib import Path
from typing import Any

from trialrun.base.globs import walk_files
from trialrun.base.redaction import Redactor
from trialrun.plan.model import Plan, Slot
from trialrun.plan.reuse import Reused
from trialrun.record.errors import RecordError, writing
from trialrun.record.manifest import CHECKPOINT, FACTS
from trialrun.run.sink import Sink
from trialrun.trial.output import LOG, METADATA, TrialOutput
from trialrun_core import Grade, TrialItem, TrialResult, TrialrunError

_WRITTEN_ANEW = {METADATA, FACTS, CHECKPOINT}


def copy_trial(plan: Plan, sink: Sink, slot: Slot, item: TrialItem) -> TrialResult:
    """With its grade as it stands. Raises `TrialrunError` or `OSError` if it is damaged."""
    source, redactor = slot.source, plan.redactor
    assert isinstance(source, Reused)
    trial, replay = source.read()
    attempt, trial_dir = sink.new_attempt(slot)
    work = slot.stimulus.work.model_copy(update={"item": item, "trial_dir": trial_dir})
    output = TrialOutput(sink.path / trial_dir if trial_dir else None, work, redactor)
    stored = None
    if replay and trial.trajectory:
        as_recorded = {"artifact_dir": trial.trajectory.artifact_dir}
        stored = output.copy_in(replay).model_copy(update=as_recorded)
    if output.folder and trial.trial_dir:
        copied = copy_files(source.stored.files.path(trial.trial_dir), output.folder, redactor)
        output.has_log = LOG in copied
    changes: dict[str, Any] = {
        **dict.fromkeys(("trajectory", "workspace_path", "judge_usage", "retry_usage")),
        "item_id": slot.id,
        "attempt": attempt,
        "trial_dir": trial_dir,
        "grade": trial.grade and _relocated(trial.grade, slot),
        "reused_from": source.origin(trial),
    }
    result = trial.to_result(replay.facts if replay else {}).model_copy(update=changes)
    result = redactor.model(result).model_copy(update={"trajectory": stored})
    output.save_result(result)
    return result


def complete_regraded(plan: Plan, sink: Sink, slot: Slot, result: TrialResult) -> TrialResult:
    """Give a trial that was graded again its agent's times, log and artifacts."""
    if not isinstance(slot.source, Reused):
        return result
    try:
        stored = slot.source.stored
        trial = stored.slot.trial()
        if trial.trial_dir and result.trial_dir:
            target = sink.path / result.trial_dir
            copy_files(stored.files.path(trial.trial_dir), target, plan.redactor)
        timings = {**result.timings, **trial.timings}
        return result.model_copy(update={"timings": timings, "duration_ms": trial.duration_ms})
    except RecordError:
        raise
    except (OSError, TrialrunError):
        return result  # Its evidence is here already.


def copy_files(source: Path, target: Path, redactor: Redactor) -> list[str]:
    """Those that `target` lacks, such as logs and artifacts. This run may know more secrets."""
    names = [name for name in walk_files(source) if name not in _WRITTEN_ANEW]
    for name in names:
        if not os.path.lexists(path := target / name):
            with (source / name).open("rb") as reader, writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as writer:
                    redactor.copy(reader, writer)
                path.chmod(os.fstat(reader.fileno()).st_mode & 0o777)
    return names


def _relocated(grade: Grade, slot: Slot) -> Grade:
    """The spec may have moved, and so may its lines. A broken limit comes after the graders."""
    work = slot.stimulus.work
    places = (*work.grader_locations, work.item.location)
    details = tuple(
        one.model_copy(update={"location": places[min(number, len(places) - 1)]})
        for number, one in enumerate(grade.details)
    )
    return grade.model_copy(update={"details": details})
