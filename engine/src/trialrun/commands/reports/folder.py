"""One pass over a run folder: which trials were planned, and which line holds each."""

import hashlib
import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field, ValidationError

from trialrun.commands.reports.plans import Key, SpecPlan, read_plans, read_summary
from trialrun.record import Line, Manifest, RunReader
from trialrun.record.reader import first_problem
from trialrun_core import TrialrunError
from trialrun_core.models import Model

UNKNOWN = "(unknown)"
_MOST_TRIALS = 100_000
_HEAD_FIELD = re.compile(
    rb'"(itemId|evalName|evalFilePath|variant|model|stimulus|trialIndex|totalTrials)"'
    rb'\s*:\s*("(?:[^"\\]|\\.)*"|\d+(?=\s*,))'
)


class _Identity(Model):
    """A line's core data."""

    item_id: str | None = None
    eval_name: str | None = None
    eval_file_path: str | None = None
    variant: str = "main"
    model: str | None = None
    stimulus: str | None = None
    trial_index: int = Field(default=0, ge=0, le=_MOST_TRIALS)
    total_trials: int = Field(default=1, ge=1, le=_MOST_TRIALS)


@dataclass(slots=True)
class Cell:
    """A slot, with the place of its line."""

    stimulus: str
    index: int
    spec_file: str | None
    place: tuple[str, int, int] | None = None
    line_hash: int = 0
    attempt_id: str | None = None
    gist: int = 0
    """A hash of what came of the trial, to tell it from another with the same ids."""
    problem: str | None = None

    @property
    def empty(self) -> bool:
        return self.place is None and self.problem is None


@dataclass(slots=True)
class Experiment:
    specs: dict[str | None, SpecPlan] = field(default_factory=dict)
    """By file, since two specs may share a name."""
    cells: dict[tuple[str, int], Cell] = field(default_factory=dict)
    seen: dict[str, str] = field(default_factory=dict)
    """Provenance that only the trials' lines give."""
    issues: list[str] = field(default_factory=list)
    _next: Counter[str] = field(default_factory=Counter)

    def spec(self, file: str | None) -> SpecPlan:
        return self.specs.get(file) or next(iter(self.specs.values()), SpecPlan())

    def add(self, stimulus: str, index: int, spec_file: str | None) -> Cell:
        """A new cell, under the next free number if `index` is taken."""
        if (stimulus, index) in self.cells:
            index = self._next[stimulus]
        self._next[stimulus] = max(self._next[stimulus], index + 1)
        cell = self.cells[stimulus, index] = Cell(stimulus, index, spec_file)
        return cell


class Folder:
    def __init__(self, reader: RunReader) -> None:
        self.reader = reader
        self.experiments: dict[Key, Experiment] = {}
        self.issues: list[str] = []
        self.manifest: Manifest | None = None
        self.damage: str | None = None
        """Why the list of planned trials cannot be read."""
        self.summarised = False
        self.passed: bool | None = None
        """The summary's verdict on the whole folder."""
        self._by_item: dict[str, tuple[Experiment, Cell]] = {}
        self._strays: list[str] = []

        try:
            self.manifest = reader.manifest
            self._expect()
        except TrialrunError as error:
            self.damage = str(error).replace(f"{reader.path}/", "")
            self.issues.append(f"{self.damage}; trials that never ran cannot be listed")
        for line in reader.lines():
            self._take(line)
        self._place_strays()
        self._note_unfinished()

    def keep_only(self, file: str) -> None:
        """Drop the variants whose results are in other files."""
        variants = {file.partition("/")[0]}
        for (_, variant, _), one in self.experiments.items():
            if any(cell.place and cell.place[0] == file for cell in one.cells.values()):
                variants.add(variant)
        self.experiments = {k: one for k, one in self.experiments.items() if k[1] in variants}

    def _experiment(self, key: Key) -> Experiment:
        if key not in self.experiments:
            self.experiments[key] = Experiment()
        return self.experiments[key]

    def _expect(self) -> None:
        plans = read_plans(self.reader, self.manifest)
        for plan in plans:
            experiment = self._experiment(plan.key)
            experiment.specs[plan.file] = plan
            for stimulus in () if self.manifest else plan.planned_stimulus_names:
                for index in range(min(plan.runs, _MOST_TRIALS)):
                    experiment.add(stimulus, index, plan.file)
        for slot in self.manifest.slots if self.manifest else ():
            if not 0 <= slot.eval < len(plans):
                raise TrialrunError(f"run.json is damaged: slot {slot.id} belongs to no eval")
            experiment = self.experiments[plans[slot.eval].key]
            cell = experiment.add(slot.stimulus, slot.trial_index, plans[slot.eval].file)
            self._by_item[slot.id] = experiment, cell

    def _take(self, line: Line) -> None:
        document = line.document
        if document is None:
            self._take_damaged(line, _salvage(line.raw), line.problem)
        elif document.get("type") == "run-summary":
            self._take_summary(line, document)
        elif line.is_trial or "itemId" in document:
            try:
                identity = _identify(document)
            except ValidationError as error:
                refused = {problem["loc"][0] for problem in error.errors()}
                rest = {key: value for key, value in document.items() if key not in refused}
                self._take_damaged(line, rest, first_problem(error))
            else:
                self._take_trial(line, document, identity)

    def _take_trial(self, line: Line, document: dict[str, Any], identity: _Identity) -> None:
        experiment, cell = self._find(identity)
        if not cell.empty:
            earlier = cell.problem or "an earlier line"
            experiment.issues.append(f"{line.where} replaces {earlier} for {cell.stimulus}")
        cell.place, cell.problem = (line.file, line.number, line.offset), None
        cell.line_hash = hash(line.raw)
        marks = [document.get(key) for key in ("runId", "attempts", "durationMs")]
        marks += [dig(document, "trajectory", "id"), dig(document, "gradeResult", "timestamp")]
        marks += [identity.item_id or [cell.stimulus, cell.index, self.reader.path.name, line.file]]
        if self.manifest and self.manifest.kind == "grade":  # The same work, with other verdicts.
            marks.append(self.manifest.started_at)
        cell.attempt_id = hashlib.sha256(json.dumps(marks).encode()).hexdigest()[:16]
        said = [document.get(key) for key in ("status", "passed", "error")]
        said += [dig(document, "gradeResult", key) for key in ("passed", "score")]
        said += [dig(document, "trajectory", key) for key in ("output", "metrics")]
        cell.gist = hash(json.dumps(said, sort_keys=True))
        for name, found in (
            ("runId", document.get("runId")),
            ("baseline", dig(document, "experiment", "baseline")),
            ("experimentName", dig(document, "experiment", "name")),
            ("experimentRunId", dig(document, "experiment", "runId")),
            ("executor", dig(document, "trajectory", "metadata", "executor")),
            ("agentModel", dig(document, "trajectory", "metadata", "model")),
        ):
            if isinstance(found, str) and found != "unknown":
                experiment.seen.setdefault(name, found)

    def _take_damaged(self, line: Line, fields: dict[str, Any], why: str | None) -> None:
        problem = f"{line.where}: {why}"
        if b'"run-summary"' in line.raw[:40]:
            self.issues.append(f"the summary is damaged: {problem}")
            return
        with suppress(ValidationError):
            identity = _Identity.model_validate(fields)
            if identity.item_id in self._by_item or (identity.eval_name and identity.stimulus):
                experiment, cell = self._find(identity)
                if cell.empty:
                    cell.problem = problem
                else:
                    experiment.issues.append(problem)
                return
        self._strays.append(problem)

    def _take_summary(self, line: Line, document: dict[str, Any]) -> None:
        try:
            plans = read_summary(document)
        except ValidationError as error:
            self.issues.append(f"the summary is damaged: {line.where}: {first_problem(error)}")
            return
        self.summarised, self.passed = True, document.get("passed") is True
        for plan in plans:
            specs = self._experiment(plan.key).specs
            known = specs.get(plan.file, plan)
            given = plan.model_dump(exclude_unset=True, by_alias=False)
            specs[plan.file] = known.model_copy(update=given)

    def _find(self, identity: _Identity) -> tuple[Experiment, Cell]:
        if identity.item_id in self._by_item:
            return self._by_item[identity.item_id]
        experiment = self._experiment(
            (identity.eval_name or UNKNOWN, identity.variant, identity.model)
        )
        stimulus, file = identity.stimulus or UNKNOWN, identity.eval_file_path
        if (stimulus, identity.total_trials - 1) not in experiment.cells:
            for index in range(identity.total_trials):
                if (stimulus, index) not in experiment.cells:
                    experiment.add(stimulus, index, file)
        cell = experiment.cells.get((stimulus, identity.trial_index))
        if cell is None or not cell.empty:
            cell = experiment.add(stimulus, identity.trial_index, file)
        cell.spec_file = file
        if identity.item_id:
            self._by_item[identity.item_id] = experiment, cell
        return experiment, cell

    def _place_strays(self) -> None:
        """A line too damaged to say whose it is belongs to some slot that has no other."""
        cells = (cell for one in self.experiments.values() for cell in one.cells.values())
        empty = (cell for cell in cells if cell.empty)
        unplaced = []
        for problem in self._strays:
            if cell := next(empty, None):
                cell.problem = f"{problem} (the line may be another unrecorded trial's)"
            else:
                unplaced.append(problem)
        for problem in unplaced:
            if self.manifest and self.manifest.slots:
                self.issues.append(f"{problem}; every planned trial has a line of its own")
            else:
                home = next(iter(self.experiments), (UNKNOWN, "main", None))
                self._experiment(home).add(UNKNOWN, 0, None).problem = problem

    def _note_unfinished(self) -> None:
        if self.manifest and self.manifest.status == "running":
            self.issues.append("the run is unfinished: it is still going, or it was killed")
        elif self.manifest and self.manifest.status == "cancelled":
            self.issues.append("the run is unfinished: it was cancelled")
        elif not (self.summarised or any(one.specs for one in self.experiments.values())):
            self.issues.append(
                "there is no summary line, so trials may be missing and thresholds are unknown"
            )


def dig(document: Any, *keys: str) -> Any:
    """The value under those keys, or None if the document has another shape."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _identify(document: dict[str, Any]) -> _Identity:
    """Older records name the stimulus and the trial only further in."""
    grade = document.get("gradeResult") or document.get("grade")
    found: dict[str, Any] = {}
    name = dig(document, "trajectory", "stimulus", "name") or dig(grade, "stimulusName")
    if isinstance(name, str):
        found["stimulus"] = name
    if suffix := re.search(r"__trial-([0-9]{1,5})$", str(dig(grade, "trajectoryId"))):
        found["trialIndex"] = int(suffix[1])
    return _Identity.model_validate(found | document)


def _salvage(raw: bytes) -> dict[str, Any]:
    """The core fields at the start of a line that is not JSON."""
    head = re.split(rb'"(?:gradeResult|trajectory)"', raw[:8192], maxsplit=1)[0]
    fields: dict[str, Any] = {}
    for key, value in _HEAD_FIELD.findall(head):
        with suppress(ValueError):
            fields.setdefault(key.decode(), json.loads(value))
    return fields
