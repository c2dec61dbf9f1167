"""Pass rates, pass@k and pass^k, each with its interval."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from trialrun_core.report import format_value
from trialrun_report_standard.trials import Trial, group, tally_of
from trialrun_reporting.tally import left_out_text
from trialrun_stats import Tally, pass_at_k, pass_hat_k, wilson_interval

_LARGEST_K = 100


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def interval(self) -> str:
        return f"{format_value(self.low, 'percent')} to {format_value(self.high, 'percent')}"


def rate_of(tally: Tally) -> Estimate | None:
    rate, interval = tally.pass_rate, tally.interval
    return None if rate is None or interval is None else Estimate(rate, *interval)


def fraction(tally: Tally) -> str:
    return f"{tally.passed:,}/{tally.judged:,}" if tally.judged else "n/a"


class Repeated(NamedTuple):
    k: int
    stimuli: int
    """How many have at least `k` trials with a verdict."""
    any_passes: Estimate
    all_pass: Estimate


def repeated(trials: Sequence[Trial], largest: int = _LARGEST_K) -> list[Repeated]:
    """pass@k and pass^k for each k, as means over the stimuli of one experiment."""
    tallies = map(tally_of, group(trials, lambda trial: trial.slot.stimulus).values())
    shapes = Counter((tally.passed, tally.judged) for tally in tallies)
    found = []
    for k in range(1, min(max((n for _, n in shapes), default=0), largest) + 1):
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


def left_out(trials: Sequence[Trial], k: int) -> str | None:
    """Which stimuli of one experiment are missing from its pass@k and pass^k."""
    stimuli = group(trials, lambda trial: trial.slot.stimulus)
    return left_out_text({name: tally_of(own) for name, own in stimuli.items()}, k)


def _estimate(value: float, groups: int) -> Estimate:
    low, _ = wilson_interval(math.floor(value * groups + 1e-9), groups)
    _, high = wilson_interval(math.ceil(value * groups - 1e-9), groups)
    return Estimate(value, low, high)


def known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]
