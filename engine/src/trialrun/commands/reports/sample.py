"""The sample that a report sees, and the record behind it, which a report never does."""

import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from trialrun.base.text import storable
from trialrun.commands.reports.errors import Misuse, choices
from trialrun.commands.reports.folder import Cell, Experiment, Folder
from trialrun.record import RunReader
from trialrun.record.manifest import MANIFEST, RESULTS
from trialrun.record.reader import is_run_folder
from trialrun_core.report import Run, Sample, Slot
from trialrun_core.report.sample import SlotState


@dataclass(frozen=True, slots=True)
class Record:
    sample: Sample
    runs: dict[str, tuple[Folder, Experiment]]
    attempts: dict[str, tuple[Folder, Experiment, Cell]]
    gaps: tuple[str, ...]
    """Reasons to doubt that the sample lists every planned trial."""


def open_record(
    paths: Sequence[Path], experiments: Collection[str] = (), stimuli: Collection[str] = ()
) -> Record:
    folders: dict[str, Folder] = {}
    for path in dict.fromkeys(path.resolve() for path in paths):
        name = plain = storable(path.parent.name if path.name == RESULTS else path.name)
        for copy in range(2, len(folders) + 2):
            name = f"{plain}-{copy}" if name in folders else name
        folders[name] = _open(path)

    runs, homes = [], {}
    attempts: dict[str, tuple[Folder, Experiment, Cell]] = {}
    for name, folder in folders.items():
        for (spec, variant, model), experiment in folder.experiments.items():
            label = Run(id="", folder=name, spec=spec, variant=variant, model=model).experiment
            run_id = f"{_slug(name, 28)}-{_slug(label, 40)}-{_digest(name, spec, variant, model)}"
            width = len(str(max((index for _, index in experiment.cells), default=0)))
            slots = []
            for cell in experiment.cells.values():
                left_out = (experiments and label not in experiments) or (
                    stimuli and cell.stimulus not in stimuli
                )
                namesake = attempts.get(cell.attempt_id or "")
                if namesake and namesake[2].gist != cell.gist:  # A line that a tool has rescored.
                    marks = f"{cell.attempt_id}{run_id}".encode()
                    cell.attempt_id = hashlib.sha256(marks).hexdigest()[:16]
                slots.append(_slot(run_id, cell, width, excluded=bool(left_out)))
                if cell.attempt_id:
                    attempts.setdefault(cell.attempt_id, (folder, experiment, cell))
            failures = [one.failure for one in experiment.specs.values() if one.failure]
            if experiments and label not in experiments and not slots:
                continue  # It has no slot to mark as excluded.
            homes[run_id] = folder, experiment
            runs.append(
                Run(
                    id=run_id,
                    folder=name,
                    spec=spec,
                    variant=variant,
                    model=model,
                    slots=tuple(sorted(slots, key=lambda slot: slot.id)),
                    issues=(*(f"it could not run: {why}" for why in failures), *experiment.issues),
                )
            )

    sample = Sample(
        runs=tuple(sorted(runs, key=lambda run: run.id)),
        folders=tuple(folders),
        issues=tuple(f"{name}: {issue}" for name, one in folders.items() for issue in one.issues),
    )
    _check_filter("--experiment", experiments, [run.experiment for run in sample.runs])
    _check_filter("--eval", stimuli, [slot.stimulus for slot in sample.slots])
    if experiments and stimuli and not sample.denominator:
        raise Misuse("no trial matches both --experiment and --eval")
    gaps = [f"{name}: {one.damage}" for name, one in folders.items() if one.damage]
    gaps += [f"{run.experiment} has no trials" for run in runs if run.issues and not run.slots]
    return Record(sample, homes, attempts, tuple(gaps))


def _open(path: Path) -> Folder:
    """One variant's folder is read through its experiment's, which its paths are relative to."""
    reader = RunReader(path)
    own = f"{reader.path.name}/{RESULTS}"
    if reader.result_files == [RESULTS] and not (reader.path / MANIFEST).exists():
        whole = RunReader(reader.path.parent) if is_run_folder(reader.path.parent) else None
        if whole and own in whole.result_files:
            folder = Folder(whole)
            folder.keep_only(own)
            return folder
    return Folder(reader)


def _slot(run_id: str, cell: Cell, width: int, *, excluded: bool) -> Slot:
    state: SlotState = "invalid" if cell.problem else "included" if cell.place else "not-recorded"
    return Slot(
        id=f"{_slug(cell.stimulus, 56)}-{_digest(run_id, cell.stimulus)}-{cell.index:0{width}}",
        run_id=run_id,
        stimulus=cell.stimulus,
        trial_index=cell.index,
        state="excluded" if excluded else state,
        attempt_id=cell.attempt_id,
        issues=(cell.problem,) if cell.problem else (),
    )


def _check_filter(flag: str, wanted: Collection[str], there: Sequence[str]) -> None:
    for name in wanted:
        if name not in there:
            raise Misuse(f'{flag}: the selected runs have no "{name}"; they have {choices(there)}')


def _slug(text: str, limit: int) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text)[:limit].strip("-") or "x"


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:8]
