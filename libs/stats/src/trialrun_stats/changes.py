"""Where a series of counts fell, and where it came back. See docs/history.md.

The series is cut into stretches of one rate by circular binary segmentation, with Bayes factors
under Jeffreys's prior as the test.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from math import exp, lgamma, log, pi

from trialrun_stats.strata import Side

# How many times better than a steady rate a change must explain the counts.
_STEP = 2 - 1e-6  # A first failure after only passes, at one trial a run, gives exactly 2.
_EXCURSION = 4
_STILL_LOWER = 20
_CERTAIN = 50
_REGAINED = 2 / 3


@dataclass(slots=True)
class Fall:
    start: int
    """The index of the first count at the lower rate."""
    before: Side
    after: Side
    """Each is a whole stretch."""
    certain: bool
    rise: int | None = None
    """Where it recovered, or else where it last rose part of the way."""
    since: Side | None = None
    """The stretch that starts at `rise`."""
    recovered: bool = False


@lru_cache(maxsize=1 << 15)
def _fit(passed: int, trials: int) -> float:
    """The log of the chance of these results, in their order, at one unknown rate."""
    return lgamma(passed + 0.5) + lgamma(trials - passed + 0.5) - lgamma(trials + 1) - log(pi)


def _differ(one: Side, other: Side) -> float:
    """The log of the Bayes factor of two rates against one."""
    apart = _fit(one.passed, one.trials) + _fit(other.passed, other.trials)
    return apart - _fit(one.passed + other.passed, one.trials + other.trials)


def _excursions(start: int, end: int) -> Iterator[tuple[int, range, float]]:
    """Each length, its starts, and its weight. Long ones are sampled, which keeps this linear."""
    length = 1
    while length < end - start - 1:
        stride = max(length // 4, 1)
        yield length, range(start + 1, end - length, stride), stride / length
        length += stride


class _Series:
    def __init__(self, counts: Sequence[Side]) -> None:
        self._passed = [0, *accumulate(one.passed for one in counts)]
        self._trials = [0, *accumulate(one.trials for one in counts)]

    def total(self, start: int, end: int) -> Side:
        passed, trials = self._passed, self._trials
        return Side(passed[end] - passed[start], trials[end] - trials[start])

    def _gains(self, start: int, end: int, parts: Sequence[tuple[int, int]]) -> list[float]:
        """As `_differ`, for each part against the rest of the stretch."""
        passed, trials, whole = self._passed, self._trials, self.total(start, end)
        all_passed, all_trials = whole.passed, whole.trials
        steady = _fit(all_passed, all_trials)
        counts = [(passed[b] - passed[a], trials[b] - trials[a]) for a, b in parts]
        return [_fit(k, n) + _fit(all_passed - k, all_trials - n) - steady for k, n in counts]

    def steps(self, start: int, end: int) -> list[float]:
        return self._gains(start, end, [(start, at) for at in range(start + 1, end)])

    def split(self, start: int, end: int) -> tuple[int, ...]:
        """Where to cut a stretch: nowhere, at a step, or around an excursion from its rate."""
        whole = self.total(start, end)
        if end - start < 2 or whole.passed in (0, whole.trials):
            return ()
        steps = [(at,) for at in range(start + 1, end)]
        options = [_weigh(steps, self.steps(start, end), [1.0] * len(steps), _STEP)]
        parts, weights = list[tuple[int, int]](), list[float]()
        for length, starts, weight in _excursions(start, end):
            parts += [(at, at + length) for at in starts]
            weights += [weight / len(starts)] * len(starts)
        if parts:
            options.append(_weigh(parts, self._gains(start, end, parts), weights, _EXCURSION))
        excess, cuts = max(options)
        return cuts if excess >= 0 else ()


def _weigh(
    cuts: Sequence[tuple[int, ...]], gains: list[float], weights: list[float], needed: float
) -> tuple[float, tuple[int, ...]]:
    """By how much the mean factor over all cuts beats `needed`, in logs, and the likeliest cut.

    Taking the mean, and not the best, is what pays for looking in so many places.
    """
    top = max(gains)
    shares = [weight * exp(gain - top) for gain, weight in zip(gains, weights, strict=True)]
    return top + log(sum(shares) / sum(weights) / needed), cuts[shares.index(max(shares))]


def _edges(series: _Series, count: int) -> list[int]:
    """The start of each stretch, and the end of the last."""
    edges, pending = [0, count], [(0, count)]
    while pending:
        start, end = pending.pop()
        if cuts := series.split(start, end):
            edges += cuts
            pending += pairwise((start, *cuts, end))
    edges.sort()
    # An early cut was placed without knowing the later ones, which may move it or explain it away.
    at = 1
    while at < len(edges) - 1:
        gains = series.steps(edges[at - 1], edges[at + 1])
        if max(gains) < log(_STEP):
            del edges[at]
        else:
            edges[at] = edges[at - 1] + 1 + gains.index(max(gains))
            at += 1
    return edges


def find_falls(counts: Sequence[Side]) -> list[Fall]:
    """Each fall of the rate in `counts`, which are in order of time and each hold a trial."""
    series, found = _Series(counts), list[Fall]()
    edges = _edges(series, len(counts))
    for start, at, end in zip(edges, edges[1:], edges[2:], strict=False):
        before, after = series.total(start, at), series.total(at, end)
        if after.rate < before.rate:
            certain = _differ(before, after) >= log(_CERTAIN * (end - start - 1))
            found.append(Fall(at, before, after, certain))
        for fall in (one for one in found if not one.recovered):
            if after.rate <= max(before.rate, fall.after.rate):
                fall.rise = fall.since = None
                continue
            regained = (after.rate - fall.after.rate) / (fall.before.rate - fall.after.rate)
            near = regained >= _REGAINED and _differ(fall.before, after) < log(_STILL_LOWER)
            fall.rise, fall.since, fall.recovered = at, after, regained >= 1 or near
    return found
