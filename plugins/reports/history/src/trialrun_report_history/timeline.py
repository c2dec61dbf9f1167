"""Each experiment's results, run by run, and the runs at which a stimulus broke."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from trialrun_core.report import ReportInput, Run
from trialrun_report_compare.trials import Trial, count_of, read_trial
from trialrun_stats import Side, Stratum, rate_change

_CONFIDENCE = 0.99  # Each stimulus is tested at each run, so 95% would often cry wolf.


@dataclass(frozen=True, slots=True)
class Step:
    """One experiment in one run folder."""

    number: int
    """The folder's place in the history, from 1."""
    run: Run
    trials: Sequence[Trial]

    @property
    def count(self) -> Side:
        return count_of(self.trials)

    def mean(self, measure: str) -> float | None:
        values = [trial.values[measure] for trial in self.trials if measure in trial.values]
        return fmean(values) if values else None


@dataclass(slots=True)
class Break:
    experiment: str
    stimulus: str
    number: int
    before: Side
    """Over the runs since it last broke or recovered."""
    after: Side
    certain: bool
    """The fall is more than noise would explain."""
    recovered: int | None = None


def read_steps(input: ReportInput) -> dict[str, list[Step]]:
    """By experiment, in the order of the folders."""
    sample, found = input.report.sample, defaultdict(list)
    numbers = {folder: number for number, folder in enumerate(sample.folders, 1)}
    for run in sorted(sample.runs, key=lambda run: (run.experiment, numbers[run.folder])):
        trials = [read_trial(input, slot) for slot in run.slots if slot.state != "excluded"]
        if trials or not run.slots:
            found[run.experiment].append(Step(numbers[run.folder], run, trials))
    return found


def by_stimulus(steps: Sequence[Step], *, once: bool = False) -> dict[str, dict[int, Side]]:
    """Each stimulus's count in each run that planned it. `once` leaves out what an earlier had."""
    found: dict[str, dict[int, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    seen = set()
    for step in steps:
        for trial in step.trials:
            own, work = found[trial.slot.stimulus][step.number], (trial.work_id, trial.result)
            if not (once and trial.reused and work in seen):
                own.append(trial)
            seen.add(work)
    return {
        stimulus: {number: count_of(trials) for number, trials in runs.items()}
        for stimulus, runs in sorted(found.items())
    }


def breaks(
    experiment: str,
    stimulus: str,
    counts: Mapping[int, Side],
    new: Mapping[int, Side] | None = None,
) -> Iterator[Break]:
    """Each run is set against all since the last turn, so one lucky run does not make a break.

    `new` is the part of each count that no earlier run had.
    """
    before, unmended = Side(0, 0), list[Break]()
    for number, now in counts.items():
        if not now.trials:
            continue
        if before.trials and now.rate != before.rate:
            change = rate_change([Stratum(before, now)], _CONFIDENCE)
            certain = change.high < 0 or change.low > 0
            # With a run or two of each stimulus nothing is certain, yet a flip should show.
            if certain or (now.rate in (0, 1) and abs(change.estimate) > 0.5):
                if change.estimate < 0:
                    unmended.append(Break(experiment, stimulus, number, before, now, certain))
                    yield unmended[-1]
                before = Side(0, 0)
        for one in unmended:
            if one.recovered is None and now.rate >= one.before.rate:
                one.recovered, before = number, Side(0, 0)
        more = new[number] if new and before.trials else now
        before = Side(before.passed + more.passed, before.trials + more.trials)
