"""How the suite asks less than the baseline's did. None of it blocks; a reviewer should see it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from trialrun.commands.gate.cases import Case
from trialrun.commands.gate.planning import Gate
from trialrun.model.fingerprint import GRADER, changed_parts
from trialrun.record.gate import Listed
from trialrun.record.run import StoredRun

_Note = tuple[str, str, str | None]
"""An eval, what is true of it, and of which stimulus."""
_LEFT_OUT = "not selected"
_GRADING = ("rubric", "judge", "grading files", "weights")


def suite_changes(
    gate: Gate, baseline: StoredRun, cases: Sequence[Case]
) -> tuple[list[Listed], list[Listed]]:
    """What weakens the suite, and what this run merely left out."""
    notes = [*_absent(gate, baseline, cases), *(note for case in cases for note in _of(case))]
    listed = _grouped(notes)
    left_out = [one for one in listed if one.what == _LEFT_OUT]
    return [one for one in listed if one.what != _LEFT_OUT], left_out


def _grouped(notes: Iterable[_Note]) -> list[Listed]:
    groups: dict[tuple[str, str], dict[str | None, None]] = defaultdict(dict)
    for name, what, stimulus in notes:
        groups[name, what][stimulus] = None
    return [
        Listed(eval_name=name, what=what, stimuli=tuple(filter(None, stimuli)))
        for (name, what), stimuli in groups.items()
    ]


def _of(case: Case) -> Iterator[_Note]:
    if not case.before:
        return
    name = case.slot.eval.planned.eval_name
    then, now = case.before[0].spec.threshold, case.slot.eval.planned.threshold
    if now is not None and now < (1 if then is None else then):
        old = "every grader" if then is None else f"{then:g}"
        yield name, f"threshold lowered from {old} to {now:g}", None
    if len(case.planned) < len(case.before):
        yield name, f"runs lowered from {len(case.before)} to {len(case.planned)}", case.name
    if case.fingerprints:
        before, after = (one.grading for one in case.fingerprints)
        for part in changed_parts(before, after):
            if part in _GRADING or (part.startswith(GRADER) and part in before):
                gone = part not in after and part != "weights"
                yield name, f"{part} {'removed' if gone else 'changed'}", case.name


def _absent(gate: Gate, baseline: StoredRun, cases: Sequence[Case]) -> Iterator[_Note]:
    """The baseline's stimuli that have no trial here."""
    evals, claimed = gate.plan.evals, {trial for case in cases for trial in case.before}
    loaded = {one.loaded.path: one.loaded.spec for one in evals}
    written = {(spec.name, one.name) for spec in loaded.values() for one in spec.stimuli}
    skipped = {(e.planned.eval_name, n) for e in evals for n in e.planned.skipped_stimulus_names}
    broken = {one.loaded.path for one in evals if one.planned.failure}
    names = {spec.name for spec in loaded.values()}
    for old in baseline.evals:
        for trial in (t for t in old.slots if t not in claimed and t.result != "skipped"):
            key, file = (old.name, trial.stimulus), _here(gate, baseline, trial.eval_file_path)
            if key in skipped:
                yield old.name, "stimulus now skipped", trial.stimulus
            elif file not in broken:
                elsewhere = file is not None and file not in loaded
                unknown = baseline.manifest is None and old.name not in names
                kept = key in written or elsewhere or unknown
                yield old.name, _LEFT_OUT if kept else "stimulus removed", trial.stimulus


def _here(gate: Gate, baseline: StoredRun, file: str | None) -> Path | None:
    """Where a spec of the baseline is in this checkout, if it is still there."""
    if file is None:
        return None
    places = [Path(file)] * Path(file).is_relative_to(gate.plan.project.root)
    if baseline.manifest:
        relative = os.path.relpath(file, baseline.manifest.invocation.cwd)
        places.append(Path(os.path.normpath(gate.cwd / relative)))
    return next((place for place in places if place.exists()), None)
