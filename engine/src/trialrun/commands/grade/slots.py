"""Turning a stream's entries into slots as they arrive, and their results into lines."""

import uuid
from dataclasses import dataclass, replace

from trialrun.commands.grade.entries import Entry
from trialrun.commands.grade.job import GradeJob
from trialrun.commands.grade.replays import ReplayMaker
from trialrun.commands.grade.subjects import Subject, read_subject
from trialrun.commands.grade.targets import Target
from trialrun.model.work import Replay
from trialrun.plan.model import EvalPlan, Slot
from trialrun.run.reporting.output import atif_line, outcome_record
from trialrun.run.sink import Finished
from trialrun_core import TrialResult

Place = tuple[int | None, str, str | None]
"""A trial's target by its number, its variant and its model."""


@dataclass(frozen=True, slots=True)
class _Streamed:
    subject: Subject
    target: Target
    replays: ReplayMaker

    def load(self) -> Replay:
        return self.replays.replay_of(self.subject, self.target)


class SlotMaker:
    def __init__(self, job: GradeJob) -> None:
        self._job, self._run_id = job, str(uuid.uuid4())
        first = job.targets.all[0].eval
        self.strays = replace(first, planned=first.planned.model_copy(update={"threshold": None}))
        """Holds the trials that answer no stimulus."""
        self._evals: dict[tuple[EvalPlan, str, str | None], EvalPlan] = {}
        self._numbers = {id(one.planned): one.number for one in job.targets.all}

    def read(self, entry: Entry) -> Slot | Finished | None:
        """None if it is no trial. Raises `Unreadable` if it does not say what it is."""
        job = self._job
        subject = read_subject(entry, job.plan.configurer.plugins)
        if subject is None:
            return None
        target, trial = job.targets.find(subject), subject.trial
        name = target.stimulus.name if target else trial.stimulus
        number = f" (trial {trial.trial_index + 1})" if trial.total_trials > 1 else ""
        place = target.number if target else None, trial.variant, trial.model
        slot = self.at(place, f"{name or subject.kind}{number}")
        if target and trial.status != "skipped":
            return replace(slot, source=_Streamed(subject, target, job.replays))
        passed = False if trial.status == "error" else None
        result = trial.to_result().model_copy(update={"grade": None, "passed": passed})
        result = job.plan.redactor.model(result)
        return Finished(slot, result, self._line(subject, name, result))

    def at(self, place: Place, label: str) -> Slot:
        number, variant, model = place
        target = self._job.targets.all[number or 0]
        if number is None:
            return Slot(label, self.strays, target.planned)
        key = target.eval, variant, model
        if key not in self._evals:
            planned = target.eval.planned.model_copy(update={"variant": variant, "model": model})
            self._evals[key] = replace(target.eval, planned=planned)
        return Slot(label, self._evals[key], target.planned)

    def place_of(self, slot: Slot) -> Place:
        number = None if slot.eval is self.strays else self._numbers[id(slot.stimulus)]
        return number, slot.eval.planned.variant, slot.eval.planned.model

    def line(self, slot: Slot, result: TrialResult) -> bytes:
        assert isinstance(slot.source, _Streamed)
        return self._line(slot.source.subject, slot.source.target.stimulus.name, result)

    def _line(self, subject: Subject, name: str | None, result: TrialResult) -> bytes:
        plan, trial = self._job.plan, subject.trial
        if self._job.output is None:
            return b""
        if self._job.output == "atif":
            return atif_line(result.model_copy(update={"item_id": trial.item_id or ""}))
        run_id = plan.options.run_id or trial.run_id or self._run_id
        fields = {**subject.fields, "runId": run_id, "stimulus": name}
        before, after = trial.trajectory, result.trajectory
        same = before and after and before.events is after.events
        events = subject.events_json if same else None
        return outcome_record(plan.redactor.value(fields), result, events)
