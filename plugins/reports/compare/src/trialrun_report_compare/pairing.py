"""Which baseline trial stands beside which treatment trial, and in what order."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from trialrun_report_compare.comparison import Comparison, Task
from trialrun_report_compare.trials import Trial


class Pair(NamedTuple):
    comparison: Comparison
    task: Task
    baseline: Trial | None
    treatment: Trial | None

    @property
    def results(self) -> str:
        trials = self.baseline, self.treatment
        return " → ".join(trial.result if trial else "none" for trial in trials)


def still_fails(trial: Trial | None) -> bool:
    return trial is not None and (trial.passed is False or trial.result == "errored")


def _by_result(trial: Trial) -> tuple[int, int]:
    return 0 if still_fails(trial) else 1 if trial.passed else 2, trial.slot.trial_index


def _pairs_of(comparison: Comparison, task: Task) -> Iterator[Pair]:
    """The same work goes together. The rest go by result, so that equal rates look equal."""

    def work(trial: Trial) -> object:
        return trial.slot.trial_index if comparison.regraded else trial.work_id

    twins = {work(one): one for one in task.baseline}
    paired, theirs = set(), []
    for trial in (*task.treatment, *task.reused):
        twin = twins.get(work(trial))
        if twin and (comparison.regraded or twin.reused or trial.reused):
            paired.add(twins.pop(work(trial)).slot.id)
            yield Pair(comparison, task, twin, trial)
        else:
            theirs.append(trial)
    ours = [trial for trial in task.baseline if trial.slot.id not in paired]
    for both in zip_longest(sorted(ours, key=_by_result), sorted(theirs, key=_by_result)):
        yield Pair(comparison, task, *both)


def _urgency(pair: Pair) -> tuple[bool, bool, bool]:
    ours, theirs = pair.baseline, pair.treatment
    unchanged = bool(ours and theirs and ours.passed == theirs.passed)
    return not still_fails(theirs), not (ours and theirs), unchanged


def pairs(comparisons: Sequence[Comparison]) -> list[Pair]:
    """Those that still fail come first, and among them those that used to pass."""
    found = (pair for one in comparisons for task in one.tasks for pair in _pairs_of(one, task))
    return sorted(found, key=_urgency)
