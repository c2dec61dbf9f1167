"""Pass rates. An errored trial is counted beside the rate, and never in it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from trialrun_core import EvalSummary, TrialResult, TrialSummary
from trialrun_reporting.text import errors_text, percent
from trialrun_stats import pass_at_k, pass_hat_k, wilson_interval

Outcome = Literal["passed", "failed", "error", "ungraded", "skipped"]


def outcome(trial: TrialResult | TrialSummary) -> Outcome:
    if trial.status == "error" or trial.blame:
        return "error"
    if trial.status == "skipped":
        return "skipped"
    if trial.passed is None:
        return "ungraded"
    return "passed" if trial.passed else "failed"


@dataclass
class Tally:
    counts: Counter[Outcome] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    """By blame."""

    @classmethod
    def of(cls, trials: Iterable[TrialSummary]) -> "Tally":
        tally = cls()
        for trial in trials:
            tally.add(trial)
        return tally

    @classmethod
    def of_evals(cls, evals: Iterable[EvalSummary]) -> "Tally":
        return cls.of(t for one in evals for stimulus in one.stimuli for t in stimulus.results)

    def add(self, trial: TrialResult | TrialSummary) -> Outcome:
        kind = outcome(trial)
        self.counts[kind] += 1
        if kind == "error":
            self.errors[trial.blame or "unattributed"] += 1
        return kind

    @property
    def passed(self) -> int:
        return self.counts["passed"]

    @property
    def judged(self) -> int:
        """Trials that reached a verdict."""
        return self.passed + self.counts["failed"]

    @property
    def troubled(self) -> int:
        return self.counts["failed"] + self.counts["error"]

    @property
    def flaky(self) -> bool:
        return 0 < self.passed < self.judged

    @property
    def flakiness(self) -> str:
        """The share of trials on the rarer side."""
        return percent(min(self.passed, self.counts["failed"]) / self.judged) if self.flaky else ""

    @property
    def fraction(self) -> str:
        return f"{self.passed:,}/{self.judged:,}" if self.judged else ""

    @property
    def rate(self) -> str:
        return percent(self.passed / self.judged) if self.judged else ""

    @property
    def interval(self) -> str:
        if not self.judged:
            return ""
        low, high = wilson_interval(self.passed, self.judged)
        if high - low < 0.03 and 0.01 < low < high < 0.99:
            return f"{low * 100:.1f}–{high:.1%}"
        return f"{percent(low)[:-1]}–{percent(high)}"

    def __str__(self) -> str:
        """`8 passed, 1 failed, 1 timeout error`."""
        return ", ".join(self.in_words().values())

    def in_words(self) -> dict[Outcome, str]:
        errors = dict(self.errors)  # A copy, since the live display reads from another thread.
        return {
            kind: errors_text(errors) if kind == "error" else f"{self.counts[kind]:,} {kind}"
            for kind in get_args(Outcome)
            if self.counts[kind]
        }


def choose_k(tallies: Iterable[Tally], wanted: int) -> int:
    """The k of an eval's pass@k, which cannot be above its number of trials."""
    return min(wanted, max((tally.judged for tally in tallies), default=0))


def k_rates(tallies: Sequence[Tally], k: int) -> tuple[str, str]:
    """The mean pass@k and pass^k of the stimuli. Blank if a graded one has under `k` verdicts."""
    graded = [tally for tally in tallies if tally.judged or tally.errors]
    if k < 2 or not graded or any(tally.judged < k for tally in graded):
        return "", ""
    any_passes = sum(pass_at_k(tally.passed, tally.judged, k) for tally in graded)
    all_pass = sum(pass_hat_k(tally.passed, tally.judged, k) for tally in graded)
    return percent(any_passes / len(graded)), percent(all_pass / len(graded))
