"""Each planned stimulus, with its trials here and on the baseline."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import PurePath

from trialrun.base.hashing import short_hash
from trialrun.model.fingerprint import GRADER, PROMPT, Fingerprint, changed_parts
from trialrun.plan.fingerprints import fingerprint_of
from trialrun.plan.model import Plan, Slot
from trialrun.record.parts import TrialParts
from trialrun.record.run import StoredRun, StoredSlot
from trialrun_core import Stimulus, TrialrunError
from trialrun_core.verdicts import Result, verdict
from trialrun_stats import Side, Stratum, Tally

Judged = tuple[StoredSlot, Result]
"""A stored trial, and how it counts today."""


def side_of(results: Iterable[Result]) -> Side:
    tally = Tally.of(results)
    return Side(tally.passed, tally.judged, tally.missing)


@dataclass(eq=False)
class Case:
    slot: Slot
    """Its first planned trial."""
    planned: Sequence[StoredSlot]
    before: Sequence[StoredSlot]
    """The baseline's trials of it."""
    shown: Stimulus
    """Redacted, as a record holds it."""
    regraded: Sequence[StoredSlot] | None = None
    """Those of `before` that are not errors, under today's graders, if all could be graded."""
    confirming: Sequence[StoredSlot] = field(default=())

    @property
    def name(self) -> str:
        return self.slot.stimulus.work.item.stimulus.name

    @cached_property
    def fingerprints(self) -> tuple[Fingerprint, Fingerprint] | None:
        """Then and now. A baseline without any has only its stimulus to go by."""
        for stored in (one for one in self.before if one.place):
            with suppress(TrialrunError):
                then, now = TrialParts(stored.line()).fingerprint, fingerprint_of(self.slot)
                if then and now:
                    return then, now
                if trajectory := stored.trial().trajectory:
                    graded = bool(trajectory.stimulus.graders)  # Not every record has them.
                    return _outline(trajectory.stimulus, graded), _outline(self.shown, graded)
        return None

    @cached_property
    def changed(self) -> list[str]:
        pair = self.fingerprints
        return changed_parts(pair[0].agent, pair[1].agent) if pair else []

    @cached_property
    def graders_changed(self) -> bool:
        """A new threshold alone needs no grader to run."""
        pair = self.fingerprints
        return bool(pair and {*changed_parts(pair[0].grading, pair[1].grading)} - {"threshold"})

    @cached_property
    def _copies(self) -> dict[StoredSlot, StoredSlot]:
        """The baseline's trials that this run reused, and what they are here."""
        here = {}
        for stored in (one for one in self.planned if one.place and not one.problem):
            if origin := TrialParts(stored.line()).reused_from:
                here[origin.work_id] = stored
        found = {}
        for stored in (one for one in self.before if here and one.place):
            with suppress(TrialrunError):
                if copy := here.get(TrialParts(stored.line()).work_id):
                    found[stored] = copy
        return found

    @cached_property
    def fresh(self) -> list[StoredSlot]:
        """The planned trials that are not the baseline's own. Only these can show a change."""
        copies = set(self._copies.values())
        return [one for one in self.planned if one not in copies]

    @property
    def earlier(self) -> list[Judged]:
        """The baseline's trials, as near to today's grading as they can be had."""
        if self.regraded is not None:
            return [(one, one.result) for one in self.regraded]
        copies, threshold = self._copies, self.slot.eval.planned.threshold
        return [
            (one, copies[one].result if one in copies else _under(threshold, one))
            for one in self.before
        ]

    @property
    def stratum(self) -> Stratum:
        then = side_of(result for _, result in self.earlier)
        return Stratum(then, side_of(one.result for one in self.fresh))

    @property
    def is_new(self) -> bool:
        return not self.before or PROMPT in self.changed

    @property
    def errors(self) -> list[StoredSlot]:
        trials = (*self.planned, *self.confirming)
        return [one for one in trials if one.result in ("errored", "damaged")]


def _under(threshold: float | None, stored: StoredSlot) -> Result:
    if threshold != stored.spec.threshold and stored.result in ("passed", "failed"):
        with suppress(TrialrunError):
            parts = TrialParts(stored.line())
            if parts.grade and not parts.circumstances.failure:
                return "passed" if verdict(parts.grade, threshold) else "failed"
    return stored.result


def _outline(stimulus: Stimulus, graded: bool) -> Fingerprint:
    graders = defaultdict(list)
    for entry in stimulus.graders if graded else ():
        graders[f"{GRADER}{entry.name or entry.type}"].append(entry.to_dict())
    said = stimulus.to_dict()
    task = said.get("turns") or said.get("prompt")
    return Fingerprint(
        agent={PROMPT: short_hash([task, said["user"]] if stimulus.user else task)},
        grading={name: short_hash(entries) for name, entries in graders.items()},
    )


def cases_of(plan: Plan, run: StoredRun, baseline: StoredRun) -> list[Case]:
    """In the order of the specs. Stimuli that are skipped have none."""
    stored = {one.item_id: one for one in run.slots}
    slots, earlier = defaultdict(list), defaultdict(list)
    for slot in plan.slots:
        slots[id(slot.stimulus)].append(slot)
    models = defaultdict(set)
    for one in plan.evals:
        models[one.planned.eval_name].add(one.planned.model)
    for old in baseline.evals:
        for trial in (one for one in old.slots if one.result != "skipped"):
            earlier[old.name, trial.stimulus].append((old.model, trial))

    cases = []
    for one in plan.evals:
        name = one.planned.eval_name
        for stimulus in (each for each in one.stimuli if not each.skip_reason):
            own, shown = slots[id(stimulus)], plan.redactor.model(stimulus.work.item.stimulus)
            namesakes = earlier[name, stimulus.work.item.stimulus.name]
            before = _same_file(_same_model(namesakes, one.planned.model, models[name]), own[0])
            cases.append(Case(own[0], [stored[slot.id] for slot in own], before, shown))
    return cases


def _same_model(
    trials: Sequence[tuple[str | None, StoredSlot]], model: str | None, planned: set[str | None]
) -> list[StoredSlot]:
    """A model that the baseline lacks is compared with the one that it must have replaced."""
    had = {its for its, _ in trials}
    choices = {model} if model in had else had - planned or had
    return [trial for its, trial in trials if {its} == choices]


def _same_file(trials: Sequence[StoredSlot], slot: Slot) -> list[StoredSlot]:
    """Two specs may share a name. The checkout may have moved, so only the path's end counts."""
    files = {one.eval_file_path or "" for one in trials}
    ours = PurePath(slot.eval.planned.eval_file_path).parts[::-1]

    def likeness(file: str) -> tuple[int, str]:
        pairs = zip(ours, PurePath(file).parts[::-1], strict=False)
        return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs)), file

    nearest = max(files, key=likeness, default="")
    return [one for one in trials if (one.eval_file_path or "") == nearest]
