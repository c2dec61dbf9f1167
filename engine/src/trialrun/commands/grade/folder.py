"""Grading into a new run folder. The input is read twice: to plan the run, and to make it."""

import dataclasses
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from trialrun.base import posix
from trialrun.base.text import plural
from trialrun.commands.grade.entries import Entry
from trialrun.commands.grade.job import NOTHING, GradeJob
from trialrun.commands.grade.replays import IMPORTED, is_imported
from trialrun.commands.grade.subjects import Subject, Unreadable, read_subject
from trialrun.commands.grade.targets import Target
from trialrun.model.work import Replay
from trialrun.plan.model import EvalPlan, Plan, Slot, StimulusPlan, id_stem
from trialrun.plan.reporters import ChosenReporter
from trialrun.record.manifest import Manifest
from trialrun.record.stored import StoredTrial
from trialrun.run.folder import RunFolder
from trialrun.run.reporting.output import atif_line, write_line
from trialrun.run.result import RunResult
from trialrun.run.start import start_run
from trialrun_core import Diagnostic, PlannedEval, TrialEvent, TrialrunError

_CARRIED = (
    "experiment",
    "shardKey",
    "startedAt",
    "durationMs",
    "attempts",
    "retryUsage",
    "reusedFrom",
)
_MOST_PROBLEMS = 50

Scope = tuple[EvalPlan, str, str, str, str | None]
"""The spec that grades, and the recorded eval's name, file, variant and model."""


@dataclass(frozen=True, slots=True)
class _Trial:
    """A trial of the input, which is also the source of its slot's evidence."""

    job: GradeJob
    copy: IO[bytes]
    target: Target
    where: str
    item_id: str | None
    index: int
    total: int
    skip_reason: str | None
    fields: dict[str, Any]
    span: tuple[int, int] | None
    """Its size and offset in the copy of the input; None if the first run never finished it."""

    def load(self) -> Replay:
        subject = None
        if self.span:
            raw = posix.read_at(self.copy.fileno(), *self.span)
            subject = read_subject(Entry(self.where, raw), self.job.plan.configurer.plugins)
        subject = subject or Subject(self.where, "record", _UNFINISHED)
        return self.job.replays.replay_of(subject, self.target)


class _Printer:
    """A reporter for `--output`. As when grading a stream, there is no summary line."""

    writes_stdout = True

    def __init__(self, output: str) -> None:
        self._output = output

    def on_trial_result(self, event: TrialEvent) -> None:
        write_line(atif_line(event.result) if self._output == "atif" else event.record)

    def on_run_complete(self, summary: object, artifacts: object) -> None: ...


def grade_into_folder(
    job: GradeJob,
    first: Manifest | None,
    cwd: Path,
    on_start: Callable[[RunFolder], None] | None,
    *,
    owns_process: bool = True,
) -> RunResult:
    """`first` is the manifest of a run that is being graded whole."""
    with tempfile.TemporaryFile() as copy:
        planner = _Planner(job, copy)
        planner.read(first)
        plan = planner.plan()
        if job.output:
            printer = ChosenReporter("--output", _Printer(job.output), {})
            plan = dataclasses.replace(plan, reporters=(*plan.reporters, printer))
        return start_run(plan, cwd, owns_process=owns_process, on_start=on_start)


class _Planner:
    def __init__(self, job: GradeJob, copy: IO[bytes]) -> None:
        self._job, self._plan, self._copy = job, job.plan, copy
        self._found: dict[Scope, list[_Trial]] = defaultdict(list)
        self._slots: dict[str, Slot] = {}
        self._diagnostics = list(job.plan.diagnostics)
        self._problems: list[str] = []

    def read(self, first: Manifest | None) -> None:
        others, seen = self._other_evals(first), set()
        for entry in self._job.entries:
            try:
                subject = read_subject(entry, self._plan.configurer.plugins)
            except Unreadable as error:
                self._problems.append(str(error))
                continue
            if subject and subject.trial.eval_file_path not in others:
                offset = self._copy.tell()
                self._add(subject, (self._copy.write(entry.raw), offset))
                seen.add(subject.trial.item_id)
        self._copy.flush()
        # The run would not have passed without these, so neither must its new grade.
        for trial in _planned_trials(first) if first else ():
            if trial.item_id not in seen and trial.eval_file_path not in others:
                self._add(Subject(trial.item_id or "", "record", trial), None)
        for one in first.evals if first else ():
            if one.failure and one.eval_file_path not in others:
                self._problems.append(f'eval "{one.eval_name}" had not run: {one.failure}')
        if not self._found:
            source = self._job.source
            raise TrialrunError("\n".join(self._problems[:_MOST_PROBLEMS]) or f"{source} {NOTHING}")

    def _other_evals(self, first: Manifest | None) -> set[str]:
        """The files of the run's evals that `-e` leaves out."""
        given = [one.planned for one in self._plan.evals]
        ran = {one.eval_file_path: one.eval_name for one in first.evals} if first else {}
        named = ran.keys() & {one.eval_file_path for one in given}
        names = {one.eval_name for one in given if one.eval_file_path not in named}
        named |= {file for file, name in ran.items() if name in names}
        others = ran.keys() - named if named else set()
        if others:
            message = f"-e leaves out {plural(len(others), 'eval')} of the run"
            self._diagnostics.append(
                Diagnostic(severity="warning", code="evals-left-out", message=message)
            )
        return others

    def _add(self, subject: Subject, span: tuple[int, int] | None) -> None:
        target, trial = self._job.targets.find(subject), subject.trial
        if target is None:
            if trial.status == "error":
                why = trial.error if subject.invalid else f"{subject.where}: {trial.error}"
                self._problems.append(why or subject.where)
            return
        fields = {key: subject.fields[key] for key in _CARRIED if key in subject.fields}
        fields["timings"] = trial.timings or None
        fields[IMPORTED] = (span is not None and is_imported(subject)) or None
        skip_reason = (trial.skip_reason or "skipped") if trial.status == "skipped" else None
        spec = target.eval.planned
        name, file = trial.eval_name or spec.eval_name, trial.eval_file_path or spec.eval_file_path
        numbers = trial.trial_index, trial.total_trials
        self._found[target.eval, name, file, trial.variant, trial.model].append(
            _Trial(
                self._job,
                self._copy,
                target,
                subject.where,
                trial.item_id,
                *numbers,
                skip_reason,
                fields,
                span,
            )
        )

    def plan(self) -> Plan:
        """Its evals are those that the input holds trials of."""
        plan = self._plan
        evals = [self._eval(scope, trials) for scope, trials in self._found.items()]
        if self._problems:
            shown, more = self._problems[:_MOST_PROBLEMS], self._problems[_MOST_PROBLEMS:]
            failed = PlannedEval(
                eval_name="not graded",
                eval_file_path=self._job.source,
                variant=evals[0].planned.variant,
                planned_stimulus_count=0,
                input_stimulus_count=0,
                failure="\n".join(shown + [f"and {len(more):,} more"] * bool(more)),
            )
            evals.append(EvalPlan(plan.redactor.model(failed), plan.evals[0].loaded))
            self._diagnostics += [
                Diagnostic(severity="error", code="not-graded", message=one) for one in shown
            ]
        return dataclasses.replace(
            plan,
            kind="grade",
            evals=tuple(evals),
            slots=tuple(self._slots[name] for name in sorted(self._slots)),
            diagnostics=tuple(self._diagnostics),
            by_variant=any(one.planned.variant != "main" for one in evals),
        )

    def _eval(self, scope: Scope, trials: list[_Trial]) -> EvalPlan:
        spec, name, file, variant, model = scope
        identity = {"eval_name": name, "eval_file_path": file, "variant": variant, "model": model}
        groups: dict[tuple[Target, str | None], list[_Trial]] = defaultdict(list)
        for trial in trials:
            groups[trial.target, trial.skip_reason].append(trial)
        stimuli = []
        for (target, skip_reason), own in groups.items():
            work, total = target.planned.work, max(len(own), *(trial.total for trial in own))
            item = work.item.model_copy(update={**identity, "total_trials": total})
            work = work.model_copy(update={"item": item})
            stimuli.append(StimulusPlan(work, skip_reason, target.planned.judge_calls))
        running = tuple(target.stimulus.name for target, skipped in groups if not skipped)
        left = tuple(target.stimulus.name for target, skipped in groups if skipped)
        counts = {
            "planned_stimulus_names": running,
            "planned_stimulus_count": len(running),
            "skipped_stimulus_names": left,
            "skipped_stimulus_count": len(left),
            "runs": max(one.work.item.total_trials for one in stimuli),
        }
        planned = spec.planned.model_copy(update=identity | counts)
        result = dataclasses.replace(spec, planned=planned, stimuli=stimuli)
        for stimulus, own in zip(stimuli, groups.values(), strict=True):
            self._add_slots(result, stimulus, own)
        return result

    def _add_slots(self, owner: EvalPlan, stimulus: StimulusPlan, trials: list[_Trial]) -> None:
        stem = id_stem(stimulus.work.item)
        # The input may hold several runs, or documents that have no number.
        numbered = len({trial.index for trial in trials}) == len(trials)
        for position, trial in enumerate(trials):
            index = trial.index if numbered else position
            item_id = (numbered and trial.item_id) or f"{stem}-{index}"
            while item_id in self._slots:
                item_id = f"{stem}-{index}-{len(self._slots)}"
            fields = self._plan.redactor.value(trial.fields)
            self._slots[item_id] = Slot(
                item_id, owner, stimulus, index, source=trial, fields=fields
            )


_UNFINISHED = StoredTrial.model_construct(
    status="error", blame="harness", error="the run has no record of this trial; resume it first"
)


def _planned_trials(first: Manifest) -> Iterator[StoredTrial]:
    for slot in first.slots:
        if not 0 <= slot.eval < len(first.evals):
            raise TrialrunError(f"run.json is damaged: {slot.id} belongs to no eval")
        owner = first.evals[slot.eval]
        names = {"eval_name", "eval_file_path", "variant", "model"}
        own = {"item_id": slot.id, "stimulus": slot.stimulus, "trial_index": slot.trial_index}
        yield _UNFINISHED.model_copy(
            update={**owner.model_dump(include=names, by_alias=False), **own}
        )
