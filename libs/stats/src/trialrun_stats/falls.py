"""Whether the pass rate of one stimulus fell, by Boschloo's exact test."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from math import comb

from trialrun_stats.exact import fisher_p_value
from trialrun_stats.strata import Side, Stratum

RATES = tuple(step / 200 for step in range(1, 200))
"""The true pass rates over which the worst case is taken."""
_MOST_TABLES = 1000  # Beyond it the search is slow, and Fisher's test is nearly as good.
_COLLAPSE = 0.5


@lru_cache(maxsize=256)
def _cutoff(before: int, after: int, level: float) -> float:
    """The largest p-value of Fisher's test that keeps false alarms within `level` at any rate.

    On a few trials, taking `level` itself would miss even a fall from always to never.
    """
    if before * after > _MOST_TABLES:
        return level
    tables = defaultdict(list)
    for then in range(before + 1):
        for now in range(after + 1):
            stratum = Stratum(Side(then, before), Side(now, after))
            tables[fisher_p_value(stratum)].append((then, now))
    cutoff, alarms = 0.0, [0.0] * len(RATES)
    for p_value in sorted(tables):
        for then, now in tables[p_value]:
            ways, passed = comb(before, then) * comb(after, now), then + now
            chances = (ways * p**passed * (1 - p) ** (before + after - passed) for p in RATES)
            alarms = [total + chance for total, chance in zip(alarms, chances, strict=True)]
        if max(alarms) > level:
            break
        cutoff = p_value
    return cutoff


def fell(stratum: Stratum, level: float) -> bool:
    """If nothing changed, this is true at most `level` of the time."""
    baseline, treatment = stratum
    return fisher_p_value(stratum) <= _cutoff(baseline.trials, treatment.trials, level)


def collapsed(strata: Sequence[Stratum], confidence: float = 0.95) -> list[bool]:
    """For each, whether it lost 50 points or more, beyond what chance gives among so many."""
    if len(strata) < 2:  # Its fall is the overall change, which has its own test.
        return [False] * len(strata)
    level = (1 - confidence) / 2 / len(strata)
    return [round(one.change, 12) <= -_COLLAPSE and fell(one, level) for one in strata]
