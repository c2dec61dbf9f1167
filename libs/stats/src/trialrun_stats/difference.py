"""The change in pass rate, with a test and an interval that always agree."""

from collections import Counter
from collections.abc import Sequence
from math import acos, copysign, cos, fsum, pi, sqrt
from typing import NamedTuple

from trialrun_stats.exact import permutation_p_value
from trialrun_stats.means import t_interval
from trialrun_stats.numeric import normal_critical, normal_p_value, root
from trialrun_stats.strata import Interval, Stratum

_TINY = 1e-9


class RateChange(NamedTuple):
    baseline: float
    treatment: float
    estimate: float
    low: float
    high: float
    p_value: float
    """Under `1 - confidence` exactly when the interval leaves out 0."""


def _likeliest_rate(q: float, p: float, ratio: float, change: float) -> float:
    """The treatment's rate if it is `change` above the baseline's, having seen `q` and `p`.

    `ratio` is the baseline's trials over the treatment's. This is the root of Miettinen and
    Nurminen's cubic.
    """
    a = 1 + ratio
    b = -(a + q + ratio * p + change * (ratio + 2)) / (3 * a)
    c = (change * change + change * (2 * q + a) + q + ratio * p) / a
    v = b**3 - b * c / 2 - q * change * (1 + change) / (2 * a)
    u = copysign(sqrt(max(b * b - c / 3, 0)), v)
    rate = 2 * u * cos((pi + acos(min(v / u**3, 1))) / 3) - b if abs(u) > _TINY else -b
    return min(max(rate, change, 0), 1 + change, 1)


class _Score:
    """The stratified score statistic, as a function of the true change."""

    def __init__(self, strata: Sequence[Stratum]) -> None:
        # Sorted, so that not even rounding depends on the order of the input.
        alike = sorted(Counter(strata).items())
        total = fsum(count * one.weight for one, count in alike)
        self.baseline = fsum(n * one.weight * one.baseline.rate for one, n in alike) / total
        self.treatment = fsum(n * one.weight * one.treatment.rate for one, n in alike) / total
        self.estimate = round(self.treatment - self.baseline, 14) + 0.0
        shares = [(one, count * (one.weight / total) ** 2) for one, count in alike]
        self._rows = [(t.rate, b.rate, t.trials, b.trials, share) for (b, t), share in shares]
        # The score's variance pools the sides. That is too little if the side with fewer
        # trials is the noisier one, so what each side shows by itself sets a floor.
        self._floor = fsum(share * self._own_variance(one) for one, share in shares)

    def _own_variance(self, stratum: Stratum) -> float:
        if min(side.trials for side in stratum) == 1:
            return (stratum.change - self.estimate) ** 2
        return sum(side.rate * (1 - side.rate) / (side.trials - 1) for side in stratum)

    def error(self, change: float) -> float:
        variance = 0.0
        for seen_q, seen_p, n, m, share in self._rows:
            q = _likeliest_rate(seen_q, seen_p, m / n, change)
            p = q - change
            variance += share * (q * (1 - q) / n + p * (1 - p) / m) * (n + m) / (n + m - 1)
        return sqrt(max(variance, self._floor))

    def limit(self, end: float, z: float, *, keep_zero: bool) -> float:
        """The last change that is not rejected, on the way from the estimate to `end`."""

        def room(change: float) -> float:
            return z * self.error(change) - abs(change - self.estimate)

        if room(end) >= 0:  # Not even the end of the scale is rejected.
            return end

        # At 0% and 100% the error is 0 at the estimate itself, which is a root of no use.
        start = self.estimate + end * 1e-7
        if self.estimate * end < 0:
            if not keep_zero:
                return -end * max(abs(root(room, start, 0)), _TINY)
            if room(0) <= 0:
                return 0.0
            start = 0
        return root(room, start, end)


def rate_change(strata: Sequence[Stratum], confidence: float = 0.95) -> RateChange:
    """Treatment minus baseline, on these stimuli. Each needs a trial on both sides.

    The interval holds the changes that the score test does not reject. No change at all must
    also be rejected by the permutation test, whose error rate holds however few the trials.
    """
    if not (strata and all(one.usable for one in strata)):
        raise ValueError("there must be a stratum, and each must have a trial on both sides")
    score, z = _Score(strata), normal_critical(confidence)
    p_value = 1.0
    if score.estimate:
        p_value = max(permutation_p_value(strata), normal_p_value(score.estimate / score.error(0)))
    p_value = float(f"{p_value:.10g}")  # An exact 1 in 20 must not come out as 0.04999….
    keep_zero = p_value >= round(1 - confidence, 12)
    low, high = (score.limit(end, z, keep_zero=keep_zero) for end in (-1.0, 1.0))
    return RateChange(score.baseline, score.treatment, score.estimate, low, high, p_value)


def similar_tasks_interval(strata: Sequence[Stratum], confidence: float = 0.95) -> Interval | None:
    """The change on stimuli like these, with each as one observation. None with only one."""
    if len(strata) < 2:
        return None
    here = rate_change(strata, confidence)
    mean, _, high = t_interval([one.change for one in strata], confidence)
    # A few stimuli that agree prove little: this share of others could differ, and go undrawn.
    unseen = 1 - ((1 - confidence) / 2) ** (1 / len(strata))
    half = max(high - mean, unseen)
    low, high = min(mean - half, here.low), max(mean + half, here.high)
    return Interval(mean, max(low, -1.0), min(high, 1.0))
