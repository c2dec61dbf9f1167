"""The rule by which `trialrun gate` decides. docs/gate.md describes it, and how often it errs."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import fsum

from trialrun_stats.difference import RateChange, rate_change
from trialrun_stats.falls import RATES, fell
from trialrun_stats.strata import Side, Stratum

FALSE_ALARMS = 0.05
"""Half of it goes to the overall test, and the stimuli share the other half."""
_HALF = FALSE_ALARMS / 2


@lru_cache(maxsize=256)
def _chance_of_always_to_never(before: int, after: int, confirm_runs: int) -> float:
    """That an unchanged stimulus passes all, then fails once, then fails every confirming trial."""
    if not confirm_runs:
        return 0.0
    return max(p**before * (1 - p**after) * (1 - p) ** confirm_runs for p in RATES)


@lru_cache(maxsize=1024)
def _most_passes(baseline: Side, trials: int, level: float) -> int:
    """The most passes in `trials` that still show a fall. -1 if not even none would."""

    def holds(passed: int) -> bool:
        return not fell(Stratum(baseline, Side(passed, trials)), level)

    return bisect_left(range(trials + 1), True, key=holds) - 1


class SecondLook:
    """The test of one stimulus.

    It is fixed beforehand, on the planned trials and all `confirm_runs` together. Confirming stops
    only when no further result could alter the answer, so looking early adds no false alarm.
    """

    def __init__(self, stratum: Stratum, confirm_runs: int, level: float) -> None:
        baseline, first = stratum
        self.looks_worse = stratum.change < 0
        self._runs, self._always = confirm_runs, baseline.passed == baseline.trials
        chance = _chance_of_always_to_never(baseline.trials, first.trials, confirm_runs)
        self.thin = chance >= level
        """Whether calling always-to-never a break takes more than its share of false alarms."""
        own = level if self.thin else level - chance
        self.false_alarms = own + chance
        most = _most_passes(baseline, first.trials + confirm_runs, own)
        self._room = most - first.passed  # The confirming passes that would leave it a break.
        self.blind = self._always and not confirm_runs and most < 0
        """Whether not even a fall from always to never could be shown."""

    def broke(self, passed: int = 0, trials: int = 0) -> bool | None:
        """Given the confirming trials so far. None while more of them could alter the answer."""
        if not self.looks_worse:
            return False
        left = self._runs - trials
        if passed + left <= self._allowed:
            return True
        return False if passed > self._allowed else None

    def needed(self, passed: int = 0, trials: int = 0) -> int:
        """How many more it takes at the least, so that all of those can start at once."""
        if self.broke(passed, trials) is not None:
            return 0
        failures = passed + self._runs - trials - self._allowed
        return min(failures, self._allowed - passed + 1)

    @property
    def _allowed(self) -> int:
        return max(self._room, 0) if self._always and self._runs else self._room


class GateRule:
    """`strata` hold the planned trials of each stimulus, with at least one on each side."""

    def __init__(self, strata: Sequence[Stratum], confirm_runs: int) -> None:
        self._confirm_runs, self._level = confirm_runs, _HALF / max(len(strata), 1)
        self.looks = [SecondLook(one, confirm_runs, self._level) for one in strata]
        self._strata = strata

    @cached_property
    def overall(self) -> RateChange | None:
        """Without the confirming trials, since only what looks worse gets those."""
        return rate_change(self._strata, 1 - FALSE_ALARMS) if self._strata else None

    def dropped(self, confirming: Sequence[Side]) -> bool:
        """Whether the stimuli together fell, given each one's confirming trials.

        Those cannot show a fall, but they can take it back, or a fluke that they had cleared in
        one stimulus would block after all.
        """
        lower = fsum(one.weight * one.change for one in self._strata) < 0
        if not (lower and self.overall and self.overall.high < 0):
            return False
        pooled = [
            Stratum(baseline, Side(first.passed + more.passed, first.trials + more.trials))
            for (baseline, first), more in zip(self._strata, confirming, strict=True)
        ]
        return rate_change(pooled, 1 - FALSE_ALARMS).high < 0

    @property
    def false_alarms(self) -> float:
        """At most this share of gates fail if nothing changed, whatever the true pass rates."""
        return min(_HALF + fsum(one.false_alarms for one in self.looks), 1.0)

    def runs_for_the_bound(self) -> int:
        """The runs of each stimulus with which no baseline is thin."""

        def enough(runs: int) -> bool:
            return _chance_of_always_to_never(runs, runs, self._confirm_runs) < self._level

        return bisect_left(range(1, 1_000_000), True, key=enough) + 1
