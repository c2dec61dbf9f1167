"""Each experiment's results, run by run, and which of them are new evidence."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from statistics import fmean
from typing import Any, NamedTuple

from trialrun_core.report import (
    ReportInput,
    Run,
    Slot,
    origin,
    result,
    run_provenance,
    timing,
    usage,
)
from trialrun_core.verdicts import Result
from trialrun_report_compare.arms import UNKNOWN
from trialrun_report_compare.trials import unreadable
from trialrun_stats import Tally

FACTS = (result, origin, run_provenance)
MEASURES = (usage, timing)
_GRADED = ("passed", "failed")


class Seen(NamedTuple):
    """No more of a trial than a history needs, since it holds thousands."""

    slot: Slot
    result: Result
    old: str = ""
    """Why it is no new evidence, if it is not."""
    cost: float | None = None
    time: float | None = None


@lru_cache(maxsize=1024)
def _tally(results: tuple[Result, ...]) -> Tally:
    return Tally.of(results)


@dataclass(frozen=True)
class Step:
    """One experiment in one run folder, or one stimulus of it."""

    number: int
    """The folder's place in the history, from 1."""
    run: Run
    about: Mapping[str, Any]
    trials: Sequence[Seen]

    @cached_property
    def tally(self) -> Tally:
        return _tally(tuple(trial.result for trial in self.trials))

    @cached_property
    def fresh(self) -> list[Seen]:
        return [trial for trial in self.trials if not trial.old]

    @cached_property
    def evidence(self) -> Tally:
        """Of the trials that no earlier run had."""
        return _tally(tuple(trial.result for trial in self.fresh))

    @cached_property
    def old(self) -> str:
        """Why it makes no point, such as `re-graded`. Empty if it makes one."""
        if any(trial.slot.state == "included" for trial in self.fresh):
            return ""
        return next((trial.old for trial in self.trials if trial.old), "")

    def mean(self, measure: str) -> float | None:
        values = [value for one in self.trials if (value := getattr(one, measure)) is not None]
        return fmean(values) if values else None


def _not_the_agents(run: Run, about: Mapping[str, Any]) -> str:
    if about.get("work", "new") != "new":
        return str(about.get("label") or about["work"])
    return "names no spec" * (run.spec == UNKNOWN)


def _measures(input: ReportInput, slot: Slot) -> tuple[float | None, float | None]:
    used, times = input.read_attempt(slot, usage), input.read_attempt(slot, timing).value
    cost = used.value.get("costUsd") if used.complete else None
    return cost, times["phases"].get("agent", times["durationMs"]) if times else None


class _Reader:
    """Reads runs in order of time, and remembers whose work it has met."""

    def __init__(self, input: ReportInput, *, measured: bool) -> None:
        self._input, self._measured = input, measured
        self._works: set[tuple[str, str]] = set()
        self._attempts: dict[object, set[str | None]] = defaultdict(set)
        self._ungraded: dict[object, tuple[list[Seen], int]] = {}

    def _is_copy(self, about: Mapping[str, Any], slots: Sequence[Slot]) -> bool:
        known = self._attempts[about.get("runId"), about.get("startedAt")]
        own = {slot.attempt_id for slot in slots if slot.state == "included"}
        copied = bool(own) and own <= known
        known |= own
        return copied

    def trials(self, run: Run, about: Mapping[str, Any], slots: Sequence[Slot]) -> list[Seen]:
        input, trials, experiment = self._input, list[Seen](), run.experiment
        all_old = _not_the_agents(run, about) or "a copy" * self._is_copy(about, slots)
        regraded = about.get("gradedFrom", {})
        graded = None if regraded.get("partial") else regraded.get("runId")
        for slot in slots:
            if slot.state != "included":
                trials.append(Seen(slot, unreadable(slot).result, all_old))
                continue
            found = input.read_attempt(slot, result).value
            source = input.read_attempt(slot, origin).value
            old, work = all_old, (experiment, source["workId"])
            if not old and work in self._works:
                old = "reused" if source["reused"] else "merged" * (about.get("kind") == "merge")
            place = experiment, slot.stimulus, slot.trial_index
            if not old and found == "ungraded":
                self._ungraded[about.get("runId"), place] = trials, len(trials)
            elif not old:
                self._works.add(work)
            elif graded and found in _GRADED and (graded, place) in self._ungraded:
                # Its first grade counts, and in the run that did the work.
                earlier, at = self._ungraded.pop((graded, place))
                earlier[at] = earlier[at]._replace(slot=slot, result=found)
            # A crash says little of what a trial costs or how long it takes.
            measures = _measures(input, slot) if self._measured and found != "errored" else ()
            trials.append(Seen(slot, found, old, *measures))
        return trials


def read_steps(input: ReportInput, slots: Iterable[Slot], *, measured: bool) -> list[Step]:
    """Of the runs of `slots`, oldest first. `measured` also reads `MEASURES`."""
    sample, by_run = input.report.sample, defaultdict(list)
    for slot in slots:
        by_run[slot.run_id].append(slot)
    numbers = {folder: number for number, folder in enumerate(sample.folders, 1)}
    runs = sorted(map(sample.run, by_run), key=lambda run: (numbers[run.folder], run.experiment))
    reader, steps = _Reader(input, measured=measured), []
    for run in runs:
        about = input.read_run(run.id, run_provenance).value
        trials = reader.trials(run, about, by_run[run.id])
        steps.append(Step(numbers[run.folder], run, about, trials))
    return steps


def by_experiment(steps: Iterable[Step]) -> dict[str, list[Step]]:
    found = defaultdict(list)
    for step in steps:
        found[step.run.experiment].append(step)
    return dict(sorted(found.items()))


def by_stimulus(steps: Iterable[Step]) -> dict[str, list[Step]]:
    """Each stimulus's part of each step that planned it."""
    found = defaultdict(list)
    for step in steps:
        parts = defaultdict(list)
        for trial in step.trials:
            parts[trial.slot.stimulus].append(trial)
        for stimulus, trials in parts.items():
            found[stimulus].append(Step(step.number, step.run, step.about, trials))
    return dict(sorted(found.items()))
