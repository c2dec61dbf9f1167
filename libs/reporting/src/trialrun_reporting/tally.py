"""The counts and pass rates of a run in progress, in words."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import trialrun_stats
from trialrun_core import EvalSummary, TrialResult, TrialSummary
from trialrun_core.verdicts import Result, result_of
from trialrun_reporting.text import errors_text, one_line, percent, plural
from trialrun_stats import mean_reward, pass_at_k, pass_hat_k

Outcome = Literal["passed", "failed", "error", "ungraded", "skipped"]
_NAMED = 3
_HEADINGS: dict[Result, Outcome] = {
    "passed": "passed",
    "failed": "failed",
    "timed out": "failed",
    "errored": "error",
    "ungraded": "ungraded",
    "skipped": "skipped",
}


def outcome(trial: TrialResult | TrialSummary) -> Outcome:
    """The heading that a trial is listed under."""
    return _HEADINGS[result_of(trial)]


@dataclass
class Tally:
    """Collects trials, and words their `figures`."""

    results: Counter[str] = field(default_factory=Counter)
    counts: Counter[Outcome] = field(default_factory=Counter)
    """By heading."""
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
        kind = _HEADINGS[result := result_of(trial)]
        self.results[result] += 1
        self.counts[kind] += 1
        if kind == "error":
            self.errors[trial.blame or "unattributed"] += 1
        return kind

    @property
    def figures(self) -> trialrun_stats.Tally:
        return trialrun_stats.Tally.of(self.results)

    @property
    def passed(self) -> int:
        return self.counts["passed"]

    @property
    def judged(self) -> int:
        """Trials that reached a verdict."""
        return self.figures.judged

    @property
    def troubled(self) -> int:
        return self.counts["failed"] + self.counts["error"]

    @property
    def flaky(self) -> bool:
        return self.figures.flaky

    @property
    def flakiness(self) -> str:
        """The share of trials on the rarer side."""
        return percent(min(self.passed, self.counts["failed"]) / self.judged) if self.flaky else ""

    @property
    def fraction(self) -> str:
        return f"{self.passed:,}/{self.judged:,}" if self.judged else ""

    @property
    def rate(self) -> str:
        rate = self.figures.pass_rate
        return "" if rate is None else percent(rate)

    @property
    def interval(self) -> str:
        if (interval := self.figures.interval) is None:
            return ""
        low, high = interval
        if high - low < 0.03 and 0.01 < low < high < 0.99:
            return f"{low * 100:.1f}–{high:.1%}"
        return f"{percent(low)[:-1]}–{percent(high)}"

    def __str__(self) -> str:
        """`8 passed, 2 failed (1 timed out), 1 setup error`."""
        return ", ".join(self.in_words().values())

    def in_words(self) -> dict[Outcome, str]:
        errors = dict(self.errors)  # A copy, since the live display reads from another thread.
        words = {kind: f"{self.counts[kind]:,} {kind}" for kind in _HEADINGS.values()}
        words["error"] = errors_text(errors)
        if timed_out := self.results["timed out"]:
            words["failed"] += f" ({timed_out:,} timed out)"
        return {kind: text for kind, text in words.items() if self.counts[kind]}


def reward_text(summary: EvalSummary) -> str | None:
    """None unless a grader gave rewards."""
    trials = [trial for stimulus in summary.stimuli for trial in stimulus.results]
    rewards = [one.reward for one in trials if one.status != "skipped"]
    if (mean := mean_reward(rewards)) is None:
        return None
    return f"{mean:.3f} over {reward_basis(rewards)}"


def reward_basis(rewards: Sequence[float | None]) -> str:
    """What a mean reward rests on."""
    none = rewards.count(None)
    return plural(len(rewards), "trial") + f", {none:,} with no reward counted as 0" * bool(none)


def choose_k(tallies: Iterable[Tally], wanted: int) -> int:
    """The k of an eval's pass@k, which cannot be above its number of trials."""
    return min(wanted, max((tally.judged for tally in tallies), default=0))


def left_out_text(stimuli: Mapping[str, trialrun_stats.Tally], k: int) -> str | None:
    """Names the stimuli that have too few verdicts to count in pass@k and pass^k."""
    short = [
        (name, tally)
        for name, tally in stimuli.items()
        if tally.judged < k and tally.total > tally.skipped + tally.ungraded
    ]
    if not short:
        return None
    short.sort(key=lambda pair: (pair[1].errors < pair[1].total, not pair[1].errors))
    named = [f"{one_line(name, 60)} ({_too_few(tally)})" for name, tally in short[:_NAMED]]
    more = f" and {len(short) - _NAMED:,} more" * (len(short) > _NAMED)
    share = f"{len(short):,} of {plural(len(stimuli), 'stimulus', 'stimuli')}"
    return f"pass@{k} and pass^{k} leave out {share}: {', '.join(named)}{more}."


def _too_few(tally: trialrun_stats.Tally) -> str:
    if tally.errors == tally.total:
        return "errored in all its trials"
    if tally.unrun == tally.total:
        return "not run"
    errors = f", {tally.errors:,} errored" if tally.errors else ""
    return plural(tally.judged, "verdict") + errors


def k_rates(tallies: Sequence[Tally], k: int) -> tuple[str, str]:
    """The mean pass@k and pass^k of the stimuli. Blank if a graded one has under `k` verdicts."""
    graded = [tally for tally in tallies if tally.judged or tally.errors]
    if k < 2 or not graded or any(tally.judged < k for tally in graded):
        return "", ""
    any_passes = sum(pass_at_k(tally.passed, tally.judged, k) for tally in graded)
    all_pass = sum(pass_hat_k(tally.passed, tally.judged, k) for tally in graded)
    return percent(any_passes / len(graded)), percent(all_pass / len(graded))
