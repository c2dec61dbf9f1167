"""Pairs of trials, and the judge's tally over them."""

from collections.abc import Sequence
from dataclasses import dataclass

from trialrun_command_compare.question import MAGNITUDES, Judgement
from trialrun_report_compare.comparison import Comparison, Task
from trialrun_report_compare.trials import Trial
from trialrun_report_compare.wording import interval_name, table_text
from trialrun_reporting.text import one_line, plural
from trialrun_stats import Interval, t_interval


@dataclass
class Pair:
    task: Task
    baseline: Trial
    treatment: Trial
    judgement: Judgement | None = None
    failure: str = ""
    """Why there is no judgement."""


def pairs_of(comparison: Comparison, *, judged: bool) -> list[Pair]:
    """Without a judge, a pass beats a failure."""
    pairs = [Pair(task, *both) for task in comparison.tasks for both in task.pairs]
    for pair in pairs:
        ours, theirs = pair.baseline, pair.treatment
        results = f"baseline {ours.result}, treatment {theirs.result}"
        if judged:
            pair.failure = "judging stopped before this pair"
        elif ours.passed is None or theirs.passed is None:
            pair.failure = results
        else:
            pair.judgement = Judgement(float(theirs.passed - ours.passed), results, {})
    return pairs


def scores(pairs: Sequence[Pair]) -> list[float]:
    return [pair.judgement.score for pair in pairs if pair.judgement]


def tally(pairs: Sequence[Pair]) -> dict[str, int]:
    found = scores(pairs)
    wins, losses = sum(one > 0 for one in found), sum(one < 0 for one in found)
    return {"wins": wins, "ties": len(found) - wins - losses, "losses": losses}


def judge_score(comparison: Comparison, pairs: Sequence[Pair]) -> Interval | None:
    found = scores(pairs)
    return t_interval(found, comparison.decision.confidence) if found else None


def judge_finds_it_worse(comparison: Comparison, pairs: Sequence[Pair]) -> bool:
    score = judge_score(comparison, pairs)
    return score is not None and len(scores(pairs)) > 1 and score.high < 0


def judge_text(comparison: Comparison, pairs: Sequence[Pair], *, verbose: bool) -> str:
    count, name = len(scores(pairs)), one_line(comparison.treatment.name)
    lines = [f"The judge rated {count:,} of {plural(len(pairs), 'pair')} for {name}."]
    if score := judge_score(comparison, pairs):
        between = f" ({interval_name(comparison)} {score.low:+.2f} to {score.high:+.2f})"
        lines.append(
            "Wins {wins:,}, ties {ties:,}, losses {losses:,}. ".format(**tally(pairs))
            + f"Mean score {score.estimate:+.2f}, on a scale of -1 to 1{between * (count > 1)}."
        )
    if judge_finds_it_worse(comparison, pairs):
        lines.append("By the judge, that is a regression.")
    rows = [["Stimulus", "Trial", "Treatment", "Why"]]
    for pair in pairs:
        place = [pair.task.name, str(pair.baseline.slot.trial_index + 1)]
        if pair.judgement is None:
            rows.append([*place, "not rated", pair.failure])
        elif verbose:
            rows.append([*place, MAGNITUDES[pair.judgement.score], pair.judgement.reasoning])
    return "\n".join([*lines, table_text(rows, limit=None if verbose else 10)]).rstrip()
