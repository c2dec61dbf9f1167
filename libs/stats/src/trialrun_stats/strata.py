"""Trials are only ever compared with trials of the same stimulus: its stratum."""

from dataclasses import dataclass
from typing import NamedTuple

from trialrun_stats.rates import pass_rate


@dataclass(frozen=True, slots=True, order=True)
class Side:
    """The trials of one stimulus under the baseline, or under a treatment."""

    passed: int
    trials: int
    """Those that passed or failed."""
    missing: int = 0
    """Those that were planned, and whose result is unknown."""

    def __post_init__(self) -> None:
        if not 0 <= self.passed <= self.trials or self.missing < 0:
            raise ValueError(f"counts must be 0 or more, with passed at most trials, got {self}")

    @property
    def rate(self) -> float:
        return pass_rate(self.passed, self.trials - self.passed)


class Stratum(NamedTuple):
    baseline: Side
    treatment: Side

    @property
    def usable(self) -> bool:
        return bool(self.baseline.trials and self.treatment.trials)

    @property
    def change(self) -> float:
        return self.treatment.rate - self.baseline.rate

    @property
    def weight(self) -> float:
        return weight(self.baseline.trials, self.treatment.trials)


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


def weight(baseline_trials: int, treatment_trials: int) -> float:
    """Mantel and Haenszel's. With equal runs on both sides, every trial counts the same."""
    return baseline_trials * treatment_trials / (baseline_trials + treatment_trials)
