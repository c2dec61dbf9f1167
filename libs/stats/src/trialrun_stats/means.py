"""Intervals for measurements, such as scores, tokens and time."""

from collections.abc import Sequence
from math import fsum, sqrt
from typing import NamedTuple

from trialrun_stats.numeric import t_critical
from trialrun_stats.strata import Interval, weight


class MeanChange(NamedTuple):
    baseline: float
    treatment: float
    estimate: float
    low: float | None
    high: float | None
    """None if there are too few trials to say how much they vary."""


def _mean(values: Sequence[float]) -> float:
    return fsum(values) / len(values)


def _variance(values: Sequence[float]) -> float:
    mean = _mean(values)
    return fsum((value - mean) ** 2 for value in values) / (len(values) - 1)


def t_interval(values: Sequence[float], confidence: float = 0.95) -> Interval:
    """Of the mean of independent values. With a single value it has no width."""
    count, mean = len(values), _mean(values)
    half = t_critical(confidence, count - 1) * sqrt(_variance(values) / count) if count > 1 else 0
    return Interval(mean, mean - half, mean + half)


def mean_change(
    strata: Sequence[tuple[Sequence[float], Sequence[float]]],
    confidence: float = 0.95,
    *,
    span: float | None = None,
) -> MeanChange | None:
    """Treatment minus baseline, from each stimulus's two lists of values.

    `span` is the width of a bounded scale. Equal values then do not pass for certainty: the
    interval allows for one trial on each side at the scale's other end. None without data.
    """
    strata = [(b, t) for b, t in strata if b and t]
    if not strata:
        return None
    total = fsum(weight(len(b), len(t)) for b, t in strata)
    rows = [(weight(len(b), len(t)) / total, b, t) for b, t in strata]
    baseline = fsum(share * _mean(b) for share, b, _ in rows)
    treatment = fsum(share * _mean(t) for share, _, t in rows)
    estimate = treatment - baseline

    freedom: float
    if all(len(values) > 1 for pair in strata for values in pair):  # Welch, within stimuli.
        parts = [(w * w * _variance(v) / len(v), len(v) - 1) for w, *pair in rows for v in pair]
        variance = fsum(part for part, _ in parts)
        freedom = sum(own for _, own in parts)
        if spread := fsum(part * part / own for part, own in parts):
            freedom = max(variance * variance / spread, 1)
    elif len(rows) > 1:  # One trial shows no spread, so the spread between stimuli stands in.
        gaps = [(share, _mean(t) - _mean(b) - estimate) for share, b, t in rows]
        variance = fsum((share * gap) ** 2 / (1 - share) for share, gap in gaps)
        freedom = len(rows) - 1
    else:
        return MeanChange(baseline, treatment, estimate, None, None)

    if span:
        variance += fsum((span / sum(map(len, side))) ** 2 for side in zip(*strata, strict=True))
    half = t_critical(confidence, freedom) * sqrt(variance)
    low, high = estimate - half, estimate + half
    if span:
        low, high = max(low, -span), min(high, span)
    return MeanChange(baseline, treatment, estimate, low, high)
