"""The line that `--output` writes for a treatment: Vally's record, with the verdict added."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from trialrun_command_compare.pairs import Pair, judge_score, scores, tally
from trialrun_command_compare.question import MAGNITUDES, Rating
from trialrun_report_compare.comparison import Comparison, Task
from trialrun_stats import (
    MCNEMAR_EXACT_UP_TO,
    Interval,
    MeanChange,
    RateChange,
    mcnemar_p_value,
    t_interval,
)

Json = dict[str, Any]
_METRICS = ("totalTokens", "turnCount", "toolCallCount", "wallTimeMs", "errorCount")


def _present(fields: Mapping[str, Any]) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def _change(change: RateChange | MeanChange | Interval) -> Json:
    found = {"difference": change.estimate, "ciLow": change.low, "ciHigh": change.high}
    if isinstance(change, Interval):
        return found
    return {"baseline": change.baseline, "treatment": change.treatment, **found}


def _place(task: Task) -> Json:
    key = task.key
    return _present(
        {"evalName": key.spec, "stimulusName": key.stimulus, "model": key.model or None}
    )


def _rating(rating: Rating | None) -> Json:
    if rating is None:  # Not a tie: a script must not take it for a score.
        return dict.fromkeys(("winner", "magnitude", "score"))
    winner = "treatment" if rating.score > 0 else "baseline" if rating.score < 0 else "tie"
    return {"winner": winner, "magnitude": MAGNITUDES[rating.score], "score": rating.score}


def _deltas(pair: Pair) -> dict[str, float]:
    ours, theirs = pair.baseline.values, pair.treatment.values
    return {key: theirs[key] - ours[key] for key in _METRICS if key in ours and key in theirs}


def _trial(pair: Pair, judge_model: str | None) -> Json:
    criteria = pair.judgement.criteria if pair.judgement else {}
    failure = {
        "errorClass": "judge" if judge_model else "ungraded",
        "retryable": False,
        "attempts": 1,
        "message": pair.failure,
        "model": judge_model,
    }
    fields = {
        "evidence": pair.judgement.reasoning if pair.judgement else pair.failure,
        "criteria": [
            {"criterion": text, **_rating(one), "evidence": one.reasoning}
            for text, one in criteria.items()
        ],
        "metricDeltas": _deltas(pair),
        "baselinePassed": pair.baseline.passed,
        "treatmentPassed": pair.treatment.passed,
        "errored": pair.judgement is None,
        "failure": None if pair.judgement else _present(failure),
    }
    index = pair.baseline.slot.trial_index
    return {"trialIndex": index, **_rating(pair.judgement), **_present(fields)}


def _stimulus(task: Task, pairs: Sequence[Pair], judge_model: str | None) -> Json:
    counts = (
        {"passed": side.passed, "trials": side.trials, "missing": side.missing}
        for side in task.stratum
    )
    return {
        **_place(task),
        "meanScore": fmean(rated) if (rated := scores(pairs)) else None,
        **dict(zip(("baseline", "treatment"), counts, strict=True)),
        "trials": [_trial(pair, judge_model) for pair in pairs],
    }


def _mcnemar(pairs: Sequence[Pair]) -> Json | None:
    results = [(pair.baseline.passed, pair.treatment.passed) for pair in pairs]
    lost, gained = results.count((True, False)), results.count((False, True))
    if not lost + gained:
        return None
    return {
        "baselineOnly": lost,
        "treatmentOnly": gained,
        "concordant": results.count((True, True)) + results.count((False, False)),
        "pValue": mcnemar_p_value(lost, gained),
        "exact": lost + gained <= MCNEMAR_EXACT_UP_TO,
    }


def _metric_deltas(pairs: Sequence[Pair]) -> list[Json]:
    found, deltas = [], [_deltas(pair) for pair in pairs]
    for metric in _METRICS:
        if values := [one[metric] for one in deltas if metric in one]:
            mean, low, high = t_interval(values)
            spread = stdev(values) if len(values) > 1 else 0.0
            noisy = len(values) > 2 and spread > abs(mean)
            figures = {"mean": mean, "ciLow": low, "ciHigh": high, "stdDev": spread}
            found.append({"metric": metric, **figures, "highVariance": noisy})
    return found


def _summary(comparison: Comparison, pairs: Sequence[Pair], judge_model: str | None) -> Json:
    decision, similar = comparison.decision, comparison.similar_tasks
    rate, counts, rated = decision.change, tally(pairs), len(scores(pairs))
    # Without a judge these are the verdict's own, so a script that gates on them agrees with it.
    score = judge_score(comparison, pairs) if judge_model else rate
    optional = {
        "runsNeeded": comparison.runs_needed,
        "possibleVerdicts": decision.possible or None,
        "differenceBounds": decision.bounds,
        "judgeModel": judge_model,
    }
    return {
        "verdict": decision.verdict,
        "minEffect": comparison.min_effect,
        "confidence": decision.confidence,
        "passRate": _change(rate) | {"pValue": comparison.p_value} if rate else None,
        "similarTasks": _change(similar) if similar else None,
        "differences": {measure: _change(one) for measure, one in comparison.changes.items()},
        **_present(optional),
        "trialCount": rated,
        "erroredCount": len(pairs) - rated,
        "meanScore": score.estimate if score else None,
        "ciLow": score.low if score else None,
        "ciHigh": score.high if score else None,
        **counts,
        "winRate": counts["wins"] / rated if rated else None,
        "mcnemar": _mcnemar(pairs),
        "metricDeltas": _metric_deltas(pairs),
    }


def _unmatched(comparison: Comparison, role: str) -> list[str]:
    found = []
    for task in comparison.tasks:
        paired = {trial.slot.trial_index for trial, _ in task.pairs}
        numbers = (trial.slot.trial_index for trial in getattr(task, role) if trial.ran)
        found += [f"{task.name} (trial {number})" for number in numbers if number not in paired]
    return found


def comparison_record(
    comparison: Comparison, pairs: Sequence[Pair], judge_model: str | None
) -> Json:
    by_task = defaultdict(list)
    for pair in pairs:
        by_task[pair.task.key].append(pair)
    names = comparison.baseline.says("experimentName") & comparison.treatment.says("experimentName")
    return {
        "type": "comparison",
        **_present({"experimentName": min(names, default=None)}),
        "baseline": comparison.baseline.name,
        "treatment": comparison.treatment.name,
        "summary": _summary(comparison, pairs, judge_model),
        "unmatchedBaseline": _unmatched(comparison, "baseline"),
        "unmatchedTreatment": _unmatched(comparison, "treatment"),
        "notCounted": [
            {
                "side": role,
                **_place(task),
                "trialIndex": trial.slot.trial_index,
                "reason": trial.result if trial.passed is None else "unpaired",
                **_present({"message": trial.why or None}),
            }
            for role, task, trial in comparison.left_out()
        ],
        "oneSided": [_place(task) for task in comparison.one_sided],
        "collapsed": [_place(task) for task in comparison.collapsed],
        "reusedTrials": sum(len(task.reused) for task in comparison.tasks),
        "warnings": comparison.warnings,
        "stimuli": [_stimulus(task, by_task[task.key], judge_model) for task in comparison.tasks],
    }
