"""Exact tests."""

from collections.abc import Sequence
from functools import lru_cache
from math import comb, exp, fsum, lgamma, sqrt

from trialrun_stats.numeric import normal_p_value
from trialrun_stats.strata import Stratum

_NEGLIGIBLE = 1e-30
_LARGEST_VARIANCE = 150  # Beyond it the sum is slow, and the normal curve is as good.
MCNEMAR_EXACT_UP_TO = 25

_Chances = tuple[int, list[float]]
"""The lowest count, and the chance of each count from there."""


def _log_comb(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def _trimmed(first: int, chances: list[float]) -> _Chances:
    kept = [index for index, chance in enumerate(chances) if chance > _NEGLIGIBLE]
    return first + kept[0], chances[kept[0] : kept[-1] + 1]


@lru_cache(maxsize=1024)
def _hypergeometric(total: int, passed: int, drawn: int) -> _Chances:
    counts = range(max(0, drawn + passed - total), min(drawn, passed) + 1)
    logs = (_log_comb(passed, k) + _log_comb(total - passed, drawn - k) for k in counts)
    ways = _log_comb(total, drawn)
    return _trimmed(counts[0], [exp(one - ways) for one in logs])


def _convolve(one: _Chances, other: _Chances) -> _Chances:
    size = len(one[1])
    sums = [0.0] * (size + len(other[1]) - 1)
    for at, factor in enumerate(other[1]):
        pairs = zip(sums[at : at + size], one[1], strict=True)
        sums[at : at + size] = [total + factor * chance for total, chance in pairs]
    return _trimmed(one[0] + other[0], sums)


def permutation_p_value(strata: Sequence[Stratum]) -> float:
    """Twice the smaller tail of the treatment's passes, when labels are shuffled in each stratum.

    It sums over every permutation, so it needs no seed.
    """
    margins = sorted((b.trials + t.trials, b.passed + t.passed, t.trials) for b, t in strata)
    observed = sum(one.treatment.passed for one in strata)
    variance = fsum(
        drawn * (total - drawn) * passed * (total - passed) / (total * total * (total - 1))
        for total, passed, drawn in margins
    )
    if variance > _LARGEST_VARIANCE:
        expected = fsum(drawn * passed / total for total, passed, drawn in margins)
        return normal_p_value(max(abs(observed - expected) - 0.5, 0) / sqrt(variance))
    first, chances = 0, [1.0]
    for margin in margins:
        first, chances = _convolve((first, chances), _hypergeometric(*margin))
    at = observed - first
    tail = min(fsum(chances[: max(at + 1, 0)]), fsum(chances[max(at, 0) :]))
    return min(2 * tail, 1.0)


def fisher_p_value(stratum: Stratum) -> float:
    """The chance of so few passes for the treatment, when the labels are shuffled."""
    baseline, treatment = stratum
    total, passed = baseline.trials + treatment.trials, baseline.passed + treatment.passed
    first, chances = _hypergeometric(total, passed, treatment.trials)
    tail = fsum(chances[: max(treatment.passed - first + 1, 0)])
    return float(f"{tail:.10g}")  # Tables that tie must not differ by rounding.


def mcnemar_p_value(one_only: int, other_only: int) -> float | None:
    """From the pairs in which just one side passed. None if there are none."""
    pairs = one_only + other_only
    if not pairs:
        return None
    if pairs > MCNEMAR_EXACT_UP_TO:
        return normal_p_value(max(abs(one_only - other_only) - 1, 0) / sqrt(pairs))
    return min(
        2 * sum(comb(pairs, k) for k in range(min(one_only, other_only) + 1)) / 2.0**pairs, 1
    )
