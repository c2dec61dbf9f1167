"""From counts of passes to one word."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from math import fsum
from typing import Literal, NamedTuple

from trialrun_stats.difference import RateChange, rate_change
from trialrun_stats.falls import collapsed
from trialrun_stats.strata import Side, Stratum

Verdict = Literal["better", "worse", "no-difference", "underpowered", "incomplete"]
MIN_EFFECT = 0.1


class Decision(NamedTuple):
    verdict: Verdict
    confidence: float
    """Of this one interval, such that those of all the treatments hold together at 95%."""
    change: RateChange | None
    """Over the stimuli that have a trial on both sides. None if none has."""
    possible: tuple[Verdict, ...] = ()
    """The verdicts that the missing trials leave open, if there is more than one."""
    bounds: tuple[float, float] | None = None
    """The estimate if every missing trial went against the treatment, and if all went for it."""


def confidence_for(treatments: int) -> float:
    """Bonferroni's correction: unlike Holm's, it has an interval that agrees with its test."""
    if treatments < 1:
        raise ValueError(f"treatments must be 1 or more, got {treatments}")
    return 1 - 0.05 / treatments


def verdict_of(change: RateChange, min_effect: float) -> Verdict:
    if change.low > 0:
        return "better"
    if change.high < 0:
        return "worse"
    within = -min_effect < change.low and change.high < min_effect
    return "no-difference" if within else "underpowered"


def decide(
    strata: Sequence[Stratum], *, min_effect: float = MIN_EFFECT, treatments: int = 1
) -> Decision:
    """`treatments` is how many are being compared with this baseline."""
    if not 0 < min_effect <= 1:
        raise ValueError(f"min_effect must be above 0 and at most 1, got {min_effect}")
    confidence = confidence_for(treatments)
    usable = sorted(one for one in strata if one.usable)
    change = rate_change(usable, confidence) if usable else None
    if change is None or len(usable) < len(strata):
        return Decision("incomplete", confidence, change)

    def judge(strata: Sequence[Stratum], change: RateChange) -> Verdict:
        return "worse" if any(collapsed(strata, confidence)) else verdict_of(change, min_effect)

    seen = judge(usable, change)
    if not any(side.missing for one in usable for side in one):
        return Decision(seen, confidence, change)

    completions = list(_completions(usable))
    filled = [rate_change(one, confidence) for one in completions]
    bounds = min(one.estimate for one in filled), max(one.estimate for one in filled)
    possible = tuple(sorted({seen, *map(judge, completions, filled)}))
    if len(possible) == 1:
        return Decision(seen, confidence, change, bounds=bounds)
    return Decision("incomplete", confidence, change, possible, bounds)


def _filled(side: Side, passes: int) -> Side:
    return Side(side.passed + passes, side.trials + side.missing)


def _favouring(strata: Sequence[Stratum], count: int) -> list[Stratum]:
    """With `count` of the missing trials going the treatment's way, and the rest against it."""
    found = []
    for baseline, treatment in strata:
        fails = min(count, baseline.missing)
        passes = min(count - fails, treatment.missing)
        count -= fails + passes
        found.append(
            Stratum(_filled(baseline, baseline.missing - fails), _filled(treatment, passes))
        )
    return found


def _completions(strata: Sequence[Stratum]) -> Iterator[list[Stratum]]:
    """The results of the missing trials that press hardest on each verdict."""
    missing = sum(side.missing for one in strata for side in one)

    def leans_up(count: int) -> bool:
        return fsum(one.weight * one.change for one in _favouring(strata, count)) >= 0

    level = bisect_left(range(missing), True, key=leans_up)
    for count in {0, max(level - 1, 0), level, missing}:
        yield _favouring(strata, count)
    # These move the variance more than the estimate.
    yield [Stratum(_filled(b, 0), _filled(t, 0)) for b, t in strata]
    yield [Stratum(_filled(b, b.missing), _filled(t, t.missing)) for b, t in strata]
