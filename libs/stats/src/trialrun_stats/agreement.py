"""How far a judge agrees with people, and with itself. See docs/calibrate.md."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple, Self

_DRAWS = 4000
_TAIL = 0.025


class Confusion(NamedTuple):
    """Trials, or shares of them, by the judge's verdict and whether it was right."""

    true_passes: float = 0
    false_passes: float = 0
    false_fails: float = 0
    true_fails: float = 0

    @classmethod
    def of(cls, verdicts: Iterable[tuple[bool, bool]]) -> Self:
        """From pairs of the judge's verdict and the label."""
        seen = Counter(verdicts)
        return cls(seen[True, True], seen[True, False], seen[False, True], seen[False, False])

    @property
    def agreement(self) -> float:
        return (self.true_passes + self.true_fails) / sum(self)

    @property
    def kappa(self) -> float | None:
        """Cohen's. None if both sides gave one and the same verdict throughout."""
        a, b, c, d = self
        room = (a + b) * (b + d) + (a + c) * (c + d)
        return 2 * (a * d - b * c) / room if room else None


@dataclass(frozen=True, slots=True)
class Agreement:
    """The intervals are at 95%."""

    agreement: float
    agreement_interval: tuple[float, float]
    kappa: float | None
    kappa_interval: tuple[float, float] | None
    false_pass_rate: float | None
    """Of the trials that people fail, the share that the judge passes."""
    false_fail_rate: float | None


def judge_agreement(strata: Sequence[tuple[Confusion, float]]) -> Agreement:
    """Each stratum is its labelled trials, and the number of trials that they stand for.

    The intervals are Bayesian, with Jeffreys' prior. A bootstrap or a standard error would give
    a small sample with no disagreement an interval of no width.
    """
    if not strata or not all(sum(table) and size for table, size in strata):
        raise ValueError("every stratum needs a labelled trial")
    found, random, prior = _pooled(strata), Random(0), 0.5 / len(strata)

    def draw(count: float) -> float:
        return random.gammavariate(count, 1)

    draws = [
        _pooled(
            [([draw(n + prior) for n in table], draw(size + 4 * prior)) for table, size in strata]
        )
        for _ in range(_DRAWS)
    ]
    a, b, c, d = found
    kappa, kappas = found.kappa, (one.kappa or 0 for one in draws)
    return Agreement(
        agreement=found.agreement,
        agreement_interval=_interval(found.agreement, (one.agreement for one in draws)),
        kappa=kappa,
        kappa_interval=None if kappa is None else _interval(kappa, kappas),
        false_pass_rate=b / (b + d) if b + d else None,
        false_fail_rate=c / (a + c) if a + c else None,
    )


def self_disagreement(verdicts: Sequence[Sequence[bool]]) -> float:
    """The chance that two judgements of one trial differ. Each trial needs at least two."""
    chances = (2 * sum(v) * (len(v) - sum(v)) / (len(v) * (len(v) - 1)) for v in verdicts)
    return sum(chances) / len(verdicts)


def _pooled(strata: Sequence[tuple[Sequence[float], float]]) -> Confusion:
    scaled = ([cell * (size / sum(table)) for cell in table] for table, size in strata)
    return Confusion(*map(sum, zip(*scaled, strict=True)))


def _interval(estimate: float, draws: Iterable[float]) -> tuple[float, float]:
    ordered, cut = sorted(draws), round(_DRAWS * _TAIL)
    return min(ordered[cut], estimate), max(ordered[-cut - 1], estimate)
