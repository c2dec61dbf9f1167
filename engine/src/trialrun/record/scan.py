"""One pass over a run folder: which trials were planned, and which line holds each."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from pydantic import ValidationError

from trialrun.record.entries import DamagedEntry, Entry, TrialEntry, entry_of
from trialrun.record.manifest import Manifest
from trialrun.record.parts import Ending, Identity
from trialrun.record.reader import Line, RunReader, first_problem
from trialrun.record.specs import Key, StoredSpec, key_of, read_plans, read_summary
from trialrun_core import Grade, TrialrunError

UNKNOWN = "(unknown)"
_MOST_IMPLIED = 100_000
"""Trials of a stimulus that are listed on the word of a count, with no `run.json`."""


@dataclass(slots=True)
class Cell:
    """A slot, with the place of its line."""

    stimulus: str
    index: int
    spec_file: str | None
    item_id: str | None = None
    shard_key: str | None = None
    place: tuple[str, int, int] | None = None
    line_hash: int = 0
    attempt_id: str | None = None
    ending: Ending | None = None
    grade: Grade | None = None
    """Without its evidence, and only if the line holds no verdict: the threshold may come last."""
    problem: str | None = None

    @property
    def empty(self) -> bool:
        return self.place is None and self.problem is None


@dataclass(slots=True)
class Group:
    """The cells of one eval × variant × model."""

    specs: dict[str | None, StoredSpec] = field(default_factory=dict)
    """By file, since two specs may share a name."""
    cells: dict[tuple[str, int], Cell] = field(default_factory=dict)
    seen: dict[str, str] = field(default_factory=dict)
    """Provenance that only the trials' lines give."""
    last_seen: object = None
    issues: list[str] = field(default_factory=list)
    _next: dict[str, int] = field(default_factory=dict)

    def add(self, stimulus: str, index: int, spec_file: str | None) -> Cell:
        """A new cell, under the next free number if `index` is taken."""
        if (stimulus, index) in self.cells:
            index = self._next[stimulus]
        if index >= self._next.get(stimulus, 0):
            self._next[stimulus] = index + 1
        cell = self.cells[stimulus, index] = Cell(stimulus, index, spec_file)
        return cell


class Scan:
    def __init__(
        self, reader: RunReader, only: str | None = None, entries: Iterable[Entry] | None = None
    ) -> None:
        """`only` is as `locate` gives it. `entries` stand in for the reader's lines."""
        self.reader = reader
        self.groups: dict[Key, Group] = {}
        self.issues: list[str] = []
        self.damaged_lines: list[str] = []
        self.manifest: Manifest | None = None
        self.damage: str | None = None
        """Why the list of planned trials cannot be read."""
        self.summaries: dict[str, Line] = {}
        """By file."""
        self.passed: bool | None = None
        """The summary's verdict on the whole folder."""
        self._by_item: dict[str, tuple[Group, Cell]] = {}
        self._strays: list[str] = []

        try:
            self.manifest = reader.manifest
            self._expect()
        except TrialrunError as error:
            self.damage = str(error).replace(f"{reader.path}/", "")
            self.issues.append(f"{self.damage}; trials that never ran cannot be listed")
        for entry in map(entry_of, reader.lines()) if entries is None else entries:
            if isinstance(entry, TrialEntry):
                self._take_trial(entry)
            elif isinstance(entry, DamagedEntry):
                self._take_damaged(entry)
            elif entry:
                self._take_summary(entry)
        self._place_strays()
        self._note_unfinished()
        self._by_item.clear()
        if only:
            self._keep_only(only)

    def _keep_only(self, file: str) -> None:
        """Drop the variants whose results are in other files."""
        variants = {file.partition("/")[0]}
        for (_, variant, _), one in self.groups.items():
            if any(cell.place and cell.place[0] == file for cell in one.cells.values()):
                variants.add(variant)
        self.groups = {k: one for k, one in self.groups.items() if k[1] in variants}

    def _group(self, key: Key) -> Group:
        if key not in self.groups:
            self.groups[key] = Group()
        return self.groups[key]

    def _expect(self) -> None:
        plans = read_plans(self.reader, self.manifest)
        for plan in plans:
            group = self._group(key_of(plan))
            group.specs[plan.file] = plan
            for stimulus in () if self.manifest else plan.planned_stimulus_names:
                for index in range(min(plan.runs, _MOST_IMPLIED)):
                    group.add(stimulus, index, plan.file)
        homes = [(self.groups[key_of(plan)], plan.file) for plan in plans]
        for slot in self.manifest.slots if self.manifest else ():
            if not 0 <= slot.eval < len(plans):
                raise TrialrunError(f"run.json is damaged: slot {slot.id} belongs to no eval")
            group, file = homes[slot.eval]
            cell = group.add(slot.stimulus, slot.trial_index, file)
            cell.item_id = slot.id
            self._by_item[slot.id] = group, cell

    def _take_trial(self, entry: TrialEntry) -> None:
        (file, number, _), (group, cell) = entry.place, self._find(entry.identity)
        if not cell.empty:
            earlier = "an earlier line" if cell.place else cell.problem
            group.issues.append(f"{file}:{number} replaces {earlier} for {cell.stimulus}")
        cell.place, cell.line_hash = entry.place, entry.line_hash
        cell.shard_key = entry.identity.shard_key
        own = entry.identity.item_id or [cell.stimulus, cell.index, self.reader.path.name, file]
        marks = f"{entry.marks[:-1]}, {json.dumps(own)}"
        if self.manifest and self.manifest.kind == "grade":  # The same work, with other verdicts.
            marks += f", {json.dumps(self.manifest.started_at)}"
        cell.attempt_id = hashlib.sha256(f"{marks}]".encode()).hexdigest()[:16]
        if entry.provenance is not group.last_seen:
            group.seen, group.last_seen = dict(entry.provenance) | group.seen, entry.provenance
        cell.ending, cell.grade, cell.problem = entry.ending, entry.grade, entry.problem
        if entry.problem:
            self.damaged_lines.append(entry.problem)

    def _take_damaged(self, entry: DamagedEntry) -> None:
        problem, identity = entry.problem, entry.identity
        self.damaged_lines.append(problem)
        if entry.was_summary:
            self.issues.append(f"the summary is damaged: {problem}")
        elif identity and (
            identity.item_id in self._by_item or (identity.eval_name and identity.stimulus)
        ):
            group, cell = self._find(identity)
            if cell.empty:
                cell.problem = problem
            else:
                group.issues.append(problem)
        else:
            self._strays.append(problem)

    def _take_summary(self, line: Line) -> None:
        self.summaries[line.file] = line
        try:
            summary = read_summary(line)
        except ValidationError as error:
            self.issues.append(f"the summary is damaged: {line.where}: {first_problem(error)}")
            return
        self.passed = summary.passed is True
        for plan in summary.evals:
            specs = self._group(key_of(plan)).specs
            known = specs.get(plan.file, plan)
            given = plan.model_dump(exclude_unset=True, by_alias=False)
            specs[plan.file] = known.model_copy(update=given)

    def _find(self, identity: Identity) -> tuple[Group, Cell]:
        if identity.item_id in self._by_item:
            return self._by_item[identity.item_id]
        group = self._group((identity.eval_name or UNKNOWN, identity.variant, identity.model))
        stimulus, file = identity.stimulus or UNKNOWN, identity.eval_file_path
        total = min(identity.total_trials, _MOST_IMPLIED)
        if (stimulus, total - 1) not in group.cells:
            for index in range(total):
                if (stimulus, index) not in group.cells:
                    group.add(stimulus, index, file)
        cell = group.cells.get((stimulus, identity.trial_index))
        if cell is None or not cell.empty:
            cell = group.add(stimulus, identity.trial_index, file)
        cell.spec_file, cell.item_id = file, identity.item_id
        if identity.item_id:
            self._by_item[identity.item_id] = group, cell
        return group, cell

    def _place_strays(self) -> None:
        """A line too damaged to say whose it is belongs to some slot that has no other."""
        cells = (cell for one in self.groups.values() for cell in one.cells.values())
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
                home = next(iter(self.groups), (UNKNOWN, "main", None))
                self._group(home).add(UNKNOWN, 0, None).problem = problem

    def _note_unfinished(self) -> None:
        if self.manifest and self.manifest.status == "running":
            self.issues.append("the run is unfinished: it is still going, or it was killed")
        elif self.manifest and self.manifest.status == "cancelled":
            self.issues.append("the run is unfinished: it was cancelled")
        elif self.passed is None and not any(one.specs for one in self.groups.values()):
            self.issues.append(
                "there is no summary line, so trials may be missing and thresholds are unknown"
            )
