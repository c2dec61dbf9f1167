"""Pass rates. Only trials that passed or failed count; errors are shown beside the rate."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from trialrun_core.report import format_value
from trialrun_report_standard.trials import Trial, group
from trialrun_stats import pass_at_k, pass_hat_k, wilson_interval

_LARGEST_K = 100


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def interval(self) -> str:
        return f"{format_value(self.low, 'percent')} to {format_value(self.high, 'percent')}"


class Tally:
    def __init__(self, trials: Sequence[Trial]) -> None:
        self.counts = Counter(trial.result for trial in trials)
        self.total = len(trials)
        self.passed = self.counts["passed"]
        self.judged = self.passed + self.counts["failed"]

    @property
    def rate(self) -> Estimate | None:
        if not self.judged:
            return None
        return Estimate(self.passed / self.judged, *wilson_interval(self.passed, self.judged))

    @property
    def fraction(self) -> str:
        return f"{self.passed:,}/{self.judged:,}" if self.judged else "n/a"

    @property
    def flaky(self) -> bool:
        return 0 < self.passed < self.judged


class Repeated(NamedTuple):
    k: int
    stimuli: int
    """How many have at least `k` trials with a verdict."""
    any_passes: Estimate
    all_pass: Estimate


def repeated(trials: Sequence[Trial]) -> list[Repeated]:
    """pass@k and pass^k for each k, as means over the stimuli of one experiment."""
    tallies = map(Tally, group(trials, lambda trial: trial.slot.stimulus).values())
    shapes = Counter((tally.passed, tally.judged) for tally in tallies)
    found = []
    for k in range(1, min(max((n for _, n in shapes), default=0), _LARGEST_K) + 1):
        usable = {(passed, n): count for (passed, n), count in shapes.items() if n >= k}
        stimuli = sum(usable.values())
        # n trials hold n // k independent groups of k, and the estimator is at least as precise
        # as their mean. So an interval for that many groups errs on the wide side.
        groups = int(stimuli**2 / sum(count / (n // k) for (_, n), count in usable.items()) + 1e-9)
        any_passes, all_pass = (
            _estimate(fmean([estimator(*one, k) for one in usable], list(usable.values())), groups)
            for estimator in (pass_at_k, pass_hat_k)
        )
        found.append(Repeated(k, stimuli, any_passes, all_pass))
    return found


def _estimate(value: float, groups: int) -> Estimate:
    low, _ = wilson_interval(math.floor(value * groups + 1e-9), groups)
    _, high = wilson_interval(math.ceil(value * groups - 1e-9), groups)
    return Estimate(value, low, high)


def known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]
