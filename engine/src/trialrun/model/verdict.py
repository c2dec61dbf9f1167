"""The grade of one trial, from its graders' results and its limits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import fsum

from trialrun.base.text import timestamp
from trialrun_core import Grade, GraderResult, Trajectory, TrialItem

LIMITS = ("max_turns", "max_tokens")


def mean(values: Sequence[float]) -> float:
    return fsum(values) / len(values)


def weighted_score(results: Sequence[GraderResult], weights: Mapping[str, float]) -> float:
    if not weights:
        return mean([result.score for result in results])
    by_type = defaultdict(list)
    for result in results:
        by_type[result.grader_type or ""].append(result.score)
    total = sum(weights.get(name, 0) for name in by_type)
    earned = sum(weights.get(name, 0) * mean(scores) for name, scores in by_type.items())
    return min(earned / total, 1.0) if total else 0.0


def limit_failure(item: TrialItem, trajectory: Trajectory) -> GraderResult | None:
    """A broken `max_turns` or `max_tokens`, as a result that stands beside the graders'."""
    name = trajectory.end_reason
    if name not in LIMITS or item.run.ignore_limits:
        return None
    limit = getattr(item.stimulus.constraints or trajectory.stimulus.constraints, name, None)
    metrics, unit = trajectory.metrics, name.removeprefix("max_")
    used = metrics.turn_count if unit == "turns" else metrics.token_usage.total_tokens
    found = f"{used} {unit}" if limit is None or used > limit else "it began one more"
    return GraderResult(
        name=name,
        grader_type=name,
        passed=False,
        evidence=f"the agent went over constraints.{name} ({limit}); "
        "raise the limit, or pass --ignore-limits",
        wanted=f"at most {limit} {unit}",
        found=found,
        location=item.location,
    )


def combine(
    item: TrialItem,
    trajectory: Trajectory,
    results: Sequence[GraderResult],
    limit: GraderResult | None,
) -> Grade:
    details = [*results, limit] if limit else results
    passing = sum(result.passed for result in details)
    return Grade(
        passed=passing == len(details),
        score=0.0 if limit else weighted_score(results, item.run.weights),
        evidence=f"{passing}/{len(details)} graders passed",
        status="error" if any(result.errored for result in details) else None,
        details=tuple(details),
        stimulus_name=item.stimulus.name,
        trajectory_id=trajectory.id,
        timestamp=timestamp(),
    )
