"""The grade of one trial, from its graders' results and its limits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import frexp, fsum, ldexp

from trialrun.base.text import timestamp
from trialrun.model.losses import losses
from trialrun_core import Grade, GraderResult, Metrics, Trajectory, TrialItem

LIMITS = ("max_turns", "max_tokens")


def mean(values: Sequence[float]) -> float:
    return fsum(values) / len(values)


def weighted_score(results: Sequence[GraderResult], weights: Mapping[str, float]) -> float:
    if not weights:
        return mean([result.score for result in results])
    by_type = defaultdict(list)
    for result in results:
        by_type[result.grader_type or ""].append(result.score)
    # Scaled by a power of two, which is exact, so that weights such as 1e308 can be added.
    _, power = frexp(max((weights.get(name, 0) for name in by_type), default=0))
    shares = {name: ldexp(weights.get(name, 0), -power) for name in by_type}
    total = sum(shares.values())
    earned = sum(shares[name] * mean(scores) for name, scores in by_type.items())
    return min(earned / total, 1.0) if total else 0.0


def limit_exceeded(item: TrialItem, metrics: Metrics) -> str | None:
    limits = item.stimulus.constraints
    if limits and limits.max_turns and metrics.turn_count > limits.max_turns:
        return "max_turns"
    if limits and limits.max_tokens and metrics.token_usage.total_tokens > limits.max_tokens:
        return "max_tokens"
    return None


def limit_failure(item: TrialItem, trajectory: Trajectory) -> GraderResult | None:
    """A `max_turns` or `max_tokens` that was broken or cannot be checked, as a grader's result."""
    name = trajectory.end_reason
    if item.run.ignore_limits:
        return None
    if name not in LIMITS:
        return _unproven_limit(item, trajectory)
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


def _unproven_limit(item: TrialItem, trajectory: Trajectory) -> GraderResult | None:
    names = [name for name in LIMITS if getattr(item.stimulus.constraints, name, None)]
    if names and "metrics" in losses(trajectory):
        name, why, advice = names[0], "some of the agent's events were lost", "run it again"
    elif "max_tokens" in names and trajectory.metrics.token_usage.partial:
        name, why = "max_tokens", "the agent reported only part of its usage"
        advice = "use max_turns for this agent"
    else:
        return None
    return GraderResult(
        name=name,
        grader_type=name,
        passed=False,
        status="error",
        evidence=f"{why}, so constraints.{name} cannot be checked; "
        f"{advice}, or pass --ignore-limits",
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
    rewards = [result.reward for result in results if result.reward is not None]
    return Grade(
        passed=passing == len(details),
        score=0.0 if limit else weighted_score(results, item.run.weights),
        reward=mean(rewards) if rewards else None,
        evidence=f"{passing}/{len(details)} graders passed",
        status="error" if any(result.errored for result in details) else None,
        details=tuple(details),
        stimulus_name=item.stimulus.name,
        trajectory_id=trajectory.id,
        timestamp=timestamp(),
    )
