"""The model of a stored run: its evals, their stimuli, and each planned trial."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from trialrun.record.errors import Damage
from trialrun.record.manifest import (
    AUDIT_TRIALS,
    GATE_BASELINE,
    GATE_CONFIRMING,
    PARTIAL_GRADES,
    RESULTS,
    SKILL_TEST,
    Manifest,
)
from trialrun.record.names import time_in_name
from trialrun.record.progress import Progress, progress_of
from trialrun.record.reader import Line, RunReader, locate
from trialrun.record.scan import Cell, Group, Scan
from trialrun.record.specs import Key, StoredSpec
from trialrun.record.stored import StoredTrial
from trialrun_core.verdicts import Result, result_of

if TYPE_CHECKING:
    from trialrun_stats import Tally

Work = Literal["new", "regraded", "scripted"]
_KINDS: dict[str, tuple[Work, str]] = {
    "gate": ("new", "gate"),
    GATE_CONFIRMING: ("new", "a gate's confirming trials"),
    GATE_BASELINE: ("regraded", "a gate's baseline, re-graded"),
    "grade": ("regraded", "re-graded"),
    "oracle": ("scripted", "oracle"),
    "audit": ("scripted", "audit"),
    AUDIT_TRIALS: ("scripted", "an audit's cheats"),
}
"""For each kind of run that is not plainly an agent's, whose work it holds, and its label."""


class StoredSlot:
    """A planned trial, and what came of it. Its record stays on disk until it is asked for."""

    __slots__ = ("_cell", "_reader", "spec")
    spec: StoredSpec
    """What was planned for its spec, such as the threshold."""

    def __init__(self, reader: RunReader, cell: Cell, spec: StoredSpec) -> None:
        self._reader, self._cell, self.spec = reader, cell, spec

    def __repr__(self) -> str:
        return f"<StoredSlot {self.stimulus} {self.trial_index}: {self.result}>"

    @property
    def item_id(self) -> str | None:
        """None if neither the plan nor the record gives one."""
        return self._cell.item_id

    @property
    def shard_key(self) -> str | None:
        """What names a recorded trial of an experiment on every machine."""
        return self._cell.shard_key

    @property
    def eval_file_path(self) -> str | None:
        """Where its spec was."""
        return self._cell.spec_file

    @property
    def stimulus(self) -> str:
        """The name of its stimulus."""
        return self._cell.stimulus

    @property
    def trial_index(self) -> int:
        """From 0."""
        return self._cell.index

    @property
    def result(self) -> Result:
        """How it counts in the tally."""
        cell = self._cell
        if cell.ending is None:
            return "not run" if cell.empty else "damaged"
        return result_of(cell.ending, cell.grade, self.spec.threshold)

    @property
    def place(self) -> tuple[str, int, int] | None:
        """The file, number and offset of its line. None if no line can be read as its own."""
        return self._cell.place

    @property
    def problem(self) -> str | None:
        """Where and why its record is damaged."""
        return self._cell.problem

    @property
    def attempt_id(self) -> str | None:
        """Names the recorded attempt. It is the same in every copy of the run."""
        return self._cell.attempt_id

    def line(self) -> Line:
        """Its line as stored. Raises `TrialrunError` if it has none, or the file has changed."""
        if self.place is None:
            name = f"trial {self.trial_index} of {self.stimulus}"
            raise Damage(self.problem or f"{name} has no record, since it did not run")
        line = self._reader.line_at(*self.place)
        if hash(line.raw) != self._cell.line_hash:  # A resume rewrites the file.
            raise Damage(f"{line.where} changed while it was being read; try again")
        return line

    def trial(self) -> StoredTrial:
        """Its whole record, with `passed` worked out where Vally stored none."""
        trial = self.line().trial()
        if trial.passed is None:
            return trial.model_copy(update={"passed": trial.verdict(self.spec.threshold)})
        return trial


class _Slots:
    slots: tuple[StoredSlot, ...]
    """Every planned trial, whether it ran or not."""

    @cached_property
    def tally(self) -> "Tally":
        """The counts of its trials, with the pass rate and its interval."""
        from trialrun_stats import Tally  # Every command imports this module.

        return Tally.of(slot.result for slot in self.slots)

    @cached_property
    def recorded(self) -> tuple[StoredSlot, ...]:
        """The slots that have a line, in the order in which they were written."""
        return tuple(sorted((s for s in self.slots if s.place), key=lambda s: s.place or ()))

    def trials(self) -> Iterator[StoredTrial]:
        """Each trial in full, read one at a time. Those whose result is `damaged` are left out.

        Raises `TrialrunError`, naming the line, if a trial's evidence turns out to be damaged.
        """
        return (slot.trial() for slot in self.recorded if not slot.problem)


class StoredStimulus(_Slots):
    """One stimulus of a stored eval."""

    name: str

    def __init__(self, name: str, slots: Iterable[StoredSlot]) -> None:
        self.name, self.slots = name, tuple(sorted(slots, key=lambda slot: slot.trial_index))

    def __repr__(self) -> str:
        return f"<StoredStimulus {self.name}>"


@dataclass(frozen=True, slots=True, kw_only=True)
class Provenance:
    """What an eval's trials say of where they came from."""

    run_id: str | None = None
    experiment_name: str | None = None
    experiment_run_id: str | None = None
    variant: str | None = None
    baseline: str | None = None
    executor: str | None = None
    agent_model: str | None = None


class StoredEval(_Slots):
    """One eval × variant × model of a stored run."""

    name: str
    variant: str
    model: str | None
    specs: tuple[StoredSpec, ...]
    """More than one if spec files share the name, and none if only its trials were stored."""
    provenance: Provenance
    issues: tuple[str, ...]
    """What is odd about its records, such as that one replaces another."""

    def __init__(self, reader: RunReader, key: Key, group: Group) -> None:
        self.name, self.variant, self.model = key
        self.specs, self.issues = tuple(group.specs.values()), tuple(group.issues)
        self.provenance = Provenance(**group.seen)
        self.slots = tuple(
            StoredSlot(reader, cell, group.specs.get(cell.spec_file) or self.spec)
            for cell in group.cells.values()
        )

    def __repr__(self) -> str:
        return f"<StoredEval {self.name} {self.variant} {self.model}>"

    @cached_property
    def spec(self) -> StoredSpec:
        """The first of `specs`, with its file, threshold and score; failing that, a blank one."""
        return self.specs[0] if self.specs else StoredSpec()

    @property
    def passed(self) -> bool | None:
        """The verdict that the run gave it. None if the run did not finish."""
        verdicts = [spec.passed for spec in self.specs]
        return all(verdicts) if verdicts and None not in verdicts else None

    @cached_property
    def stimuli(self) -> tuple[StoredStimulus, ...]:
        """In the order of the plan."""
        planned = (name for spec in self.specs for name in spec.planned_stimulus_names)
        by_name: dict[str, list[StoredSlot]] = {name: [] for name in planned}
        for slot in self.slots:
            by_name.setdefault(slot.stimulus, []).append(slot)
        return tuple(StoredStimulus(name, slots) for name, slots in by_name.items() if slots)


class StoredRun(_Slots):
    """A run folder as it was when `open_run` read it."""

    path: Path
    """The folder that the paths in its records are relative to."""
    files: RunReader
    """Its files, for facts and patches."""
    manifest: Manifest | None
    """None if Vally wrote it, or if `run.json` is damaged."""
    evals: tuple[StoredEval, ...]
    passed: bool | None
    """The verdict that the run gave itself. None if it did not finish."""
    issues: tuple[str, ...]
    """What is wrong with the folder as a whole, such as that it is unfinished."""
    damaged_lines: tuple[str, ...]
    """Each as `FILE:LINE: why`."""
    damage: str | None
    """Why its plan cannot be read, in which case trials that never ran are not listed."""
    progress: Progress
    """Whether it was running, finished or incomplete when it was read, and how far it had got."""

    def __init__(self, scan: Scan) -> None:
        self.files, self.path, self.manifest = scan.reader, scan.reader.path, scan.manifest
        self.passed, self.issues, self.damage = scan.passed, tuple(scan.issues), scan.damage
        self.evals = tuple(StoredEval(scan.reader, *one) for one in scan.groups.items())
        self.slots = tuple(slot for one in self.evals for slot in one.slots)
        self.damaged_lines, self._summaries = tuple(scan.damaged_lines), scan.summaries
        self.progress = progress_of(
            self.path,
            self.manifest,
            [cell for group in scan.groups.values() for cell in group.cells.values()],
            has_plan=any(one.specs for one in self.evals),
            has_verdict=self.passed is not None,
        )

    def __repr__(self) -> str:
        return f"<StoredRun {self.path}>"

    @property
    def run_id(self) -> str | None:
        """None for most runs that Vally wrote."""
        seen = (one.provenance.run_id for one in self.evals)
        return self.manifest.run_id if self.manifest else next(filter(None, seen), None)

    @property
    def status(self) -> Literal["running", "completed", "failed", "cancelled", "unknown"]:
        """`running` is also what a killed run says. `progress` tells them apart."""
        if self.manifest:
            return self.manifest.status
        return "completed" if any(one.specs for one in self.evals) else "unknown"

    @property
    def work(self) -> Work:
        """Whether an agent did its trials for this run, or for an earlier one, or scripts did."""
        return self._kind[0]

    @property
    def label(self) -> str | None:
        """What to call it if it is no plain eval or experiment, such as `re-graded` or `gate`."""
        return self._kind[1]

    @cached_property
    def _kind(self) -> tuple[Work, str | None]:
        kind = self.manifest.kind if self.manifest else "eval"
        source = self.manifest.graded_from if self.manifest else None
        if kind == "grade" and (
            source.partial if source else self.path.parent.name == PARTIAL_GRADES
        ):
            return "regraded", "re-graded in part, for calibration"
        if kind == "experiment" and (self.path / SKILL_TEST).is_file():
            return "new", "skill test"
        return _KINDS.get(kind, ("new", None))

    @property
    def started_at(self) -> str | None:
        """In ISO 8601."""
        return self.manifest.started_at if self.manifest else time_in_name(self.path.name)

    def summary_line(self, file: str = RESULTS) -> Line | None:
        """The line that closes a results file, if the run completed."""
        return self._summaries.get(file)


def open_run(path: str | PathLike[str]) -> StoredRun:
    """Read a run: ours or Vally's, finished or not. Trials stay on disk until they are asked for.

    `path` is a run folder, an experiment's folder or one of its variants, or a JSONL file of
    results. Raises `TrialrunError` if it is none of them.
    """
    return StoredRun(Scan(*locate(Path(path))))
