"""How many runs a question needs, and what a given number of runs can answer."""

from collections import Counter
from collections.abc import Sequence
from math import ceil, fsum, sqrt

from trialrun_stats.difference import rate_change
from trialrun_stats.numeric import normal_critical, root
from trialrun_stats.strata import Side, Stratum
from trialrun_stats.verdicts import MIN_EFFECT, confidence_for, verdict_of

_Z_80 = 0.8416  # The normal quantiles of 80% power, against one limit and against two.
_Z_90 = 1.2816


def detectable_change(runs: Sequence[int], treatments: int = 1) -> float | None:
    """The smallest change in pass rate that a plan finds about four times in five.

    `runs` has each stimulus's trials on one side. It assumes rates around 50%, where a change
    is hardest to see. None if even a change from 0% to 100% would not be found.
    """
    confidence, sizes = confidence_for(treatments), Counter(count for count in runs if count > 0)
    flipped = [Stratum(Side(0, count), Side(count, count)) for count in sizes.elements()]
    if not flipped or rate_change(flipped, confidence).low <= 0:
        return None
    z, total = normal_critical(confidence), sum(sizes.elements())

    def margin(change: float) -> float:
        spread = (1 - change * change) / 2
        # What the test expects of the variance, which a real change inflates.
        pooled = fsum(k * n * (n - spread) / (2 * n - 1) for n, k in sizes.items())
        return change * total - 1 - z * sqrt(pooled) - _Z_80 * sqrt(max(spread, 0) * total)

    return root(margin, 0, 1) if margin(1) > 0 else 1.0


def runs_needed(
    strata: Sequence[Stratum], *, min_effect: float = MIN_EFFECT, treatments: int = 1
) -> int:
    """The runs of each stimulus, on each side, likely to give a verdict if the rates hold."""
    confidence = confidence_for(treatments)
    z, size = normal_critical(confidence), abs(rate_change(strata, confidence).estimate)
    pooled = [(b.passed + t.passed, b.trials + t.trials) for b, t in strata]
    variance = fsum(2 * k * (n - k) / (n * (n - 1)) for k, n in pooled) / len(strata) ** 2
    # The standard error that shows the change, that rules it out, or that must do one of these.
    error = max(size / (z + _Z_80), (min_effect - size) / (z + _Z_90), min_effect / (2 * z))
    done = max(min(side.trials for side in one) for one in strata)
    runs = max(ceil(variance / error**2), done + 1)

    def settles(runs: int) -> bool:
        scaled = [Stratum(*(Side(round(s.rate * runs), runs) for s in one)) for one in strata]
        return verdict_of(rate_change(scaled, confidence), min_effect) != "underpowered"

    while not settles(runs):  # The formula is too hopeful near 0% and 100%.
        runs = max(runs + 1, int(runs * 1.1))
    return runs
