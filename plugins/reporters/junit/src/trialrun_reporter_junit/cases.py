"""`<testcase>` elements."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from trialrun_core import Grade, Metrics, StimulusSummary, TrialItem, TrialResult
from trialrun_reporter_junit.markup import Value, attribute, cdata, number, properties, seconds
from trialrun_reporting.findings import failed, grader_name

Count = Literal["failures", "errors", "skipped"] | None
Pairs = Iterator[tuple[str, Value]]


class Case(NamedTuple):
    """In two parts, since the `multiTrial.*` properties between them are known only at the end."""

    head: str
    tail: str
    counts_as: Count
    ms: float


def _opening(eval_name: str, stimulus: str, trial_index: int | None, ms: float) -> str:
    name, classname = stimulus, eval_name
    if trial_index is not None:
        name, classname = f"{stimulus} (trial {trial_index + 1})", f"{eval_name}.{stimulus}"
    return (
        f'    <testcase name="{attribute(name)}" classname="{attribute(classname)}"'
        f' time="{seconds(ms)}">\n'
    )


def _problem(tag: str, kind: str, message: str, body: str) -> str:
    return f'      <{tag} message="{attribute(message)}" type="{kind}">{cdata(body)}</{tag}>\n'


def _breakdown(counts: Mapping[str, int]) -> str | None:
    return json.dumps(counts, ensure_ascii=False, separators=(",", ":")) if counts else None


def _single_properties(result: TrialResult) -> Pairs:
    if trajectory := result.trajectory:
        metrics, usage = trajectory.metrics, trajectory.metrics.token_usage
        yield "model", trajectory.metadata.model
        yield "executor", trajectory.metadata.executor
        yield "tokens.input", usage.input_tokens
        yield "tokens.output", usage.output_tokens
        yield "tokens.total", usage.total_tokens
        yield "tokens.cacheRead", usage.cache_read_tokens or None
        yield "tokens.cacheWrite", usage.cache_write_tokens or None
        yield "toolCalls", metrics.tool_call_count
        yield "toolCallBreakdown", _breakdown(metrics.tool_call_breakdown)
        yield "skillActivations", metrics.skill_activation_count
        yield "skillActivationBreakdown", _breakdown(metrics.skill_activation_breakdown)
        yield "turns", metrics.turn_count
        yield "wallTimeMs", metrics.wall_time_ms
        yield "errorCount", metrics.error_count


def _repeated_properties(item: TrialItem, result: TrialResult) -> Pairs:
    metrics = result.trajectory.metrics if result.trajectory else Metrics()
    yield "trialIndex", item.trial_index
    yield "passed", False if result.status == "error" else result.passed
    yield "durationMs", result.duration_ms
    yield "tokens.input", metrics.token_usage.input_tokens
    yield "tokens.output", metrics.token_usage.output_tokens
    yield "tokens.total", metrics.token_usage.total_tokens
    yield "toolCalls", metrics.tool_call_count
    yield "turns", metrics.turn_count
    yield "wallTimeMs", metrics.wall_time_ms
    yield "errorCount", metrics.error_count


def _grader_properties(grade: Grade, *, labels: bool) -> Pairs:
    yield "grader.passed", grade.passed
    yield "grader.score", grade.score
    keys = [one.configured_name or one.grader_type or one.name for one in grade.details]
    seen: Counter[str] = Counter()
    for key, one in zip(keys, grade.details, strict=True):
        seen[key] += 1
        prefix = f"grader.{attribute(key)}" + (f" #{seen[key]}" if keys.count(key) > 1 else "")
        yield f"{prefix}.passed", one.passed
        yield f"{prefix}.score", one.score
        yield f"{prefix}.evidence", one.evidence
        yield f"{prefix}.label", one.label if labels else None


def _failure(item: TrialItem, result: TrialResult) -> str:
    said = [one.evidence for one in result.grade.details] if result.grade else []
    reasons = [result.failure] if result.failure and result.failure not in said else []
    lines = list(reasons)
    if grade := result.grade:
        lines.append(f"Overall: FAIL (score: {number(grade.score)})")
        lines += [f"Evidence: {grade.evidence}", "", "Grader Details:"]
        for one in grade.details:
            name, mark = grader_name(one), "FAIL" if failed(one) else "PASS"
            lines.append(f"  [{mark}] {name} (score: {number(one.score)}): {one.evidence}")
            if failed(one):
                reasons.append(f"{name}: {one.evidence}")
                more = {"wanted": one.wanted, "found": one.found, "at": one.location}
                lines += [f"    {label}: {text}" for label, text in more.items() if text]
        if not reasons and not result.blame and item.run.threshold is not None:
            threshold = number(item.run.threshold)
            reasons.append(f"score {number(grade.score)} is below the threshold {threshold}")
    message = "; ".join(reasons) or result.error or (grade.evidence if grade else "failed")
    return _problem("failure", "GraderFailure", message, "\n".join(lines) or message)


def trial_case(item: TrialItem, result: TrialResult) -> Case:
    repeated, trajectory = item.total_trials > 1, result.trajectory
    ms = result.duration_ms if repeated or not trajectory else trajectory.metrics.wall_time_ms
    pairs = list(_repeated_properties(item, result) if repeated else _single_properties(result))
    if result.grade:
        pairs += _grader_properties(result.grade, labels=not repeated)
    pairs.append(("blame", result.blame))

    head = _opening(item.eval_name, item.stimulus.name, item.trial_index if repeated else None, ms)
    tail = ""
    if listed := properties(pairs, 8):
        head, tail = f"{head}      <properties>\n{listed}", "      </properties>\n"
    counts_as: Count = None
    if result.status == "error":
        message = result.error or "the trial errored"
        tail += _problem("error", "ExecutionError", message, message)
        counts_as = "errors"
    elif result.passed is False or result.blame:
        tail += _failure(item, result)
        counts_as = "failures"
    if trajectory and trajectory.output:
        tail += f"      <system-out>{cdata(trajectory.output)}</system-out>\n"
    return Case(head, tail + "    </testcase>\n", counts_as, ms)


def multi_trial_properties(stimulus: StimulusSummary) -> str:
    score = stimulus.multi_trial.score
    rates = score.multi_trial
    pairs: dict[str, Value] = {
        "multiTrial.passAtK": rates.pass_at_k,
        "multiTrial.passToTheK": rates.pass_to_the_k,
        "multiTrial.perTrialPassRate": rates.per_trial_pass_rate,
        "multiTrial.k": rates.k,
        "multiTrial.aggregateScore": score.aggregate_score,
        "multiTrial.unscored": score.unscored,
        "multiTrial.flaky": score.flaky or None,
        "multiTrial.flakinessPercent": score.flakiness_percent if score.flaky else None,
    }
    return properties(pairs.items(), 8)


def skipped_case(eval_name: str, stimulus: str, reason: str) -> Case:
    tail = f'      <skipped message="{attribute(reason)}"/>\n    </testcase>\n'
    return Case(_opening(eval_name, stimulus, None, 0), tail, "skipped", 0)


def errored_case(
    eval_name: str, name: str, kind: str, message: str, trial_index: int | None = None
) -> Case:
    """For what has no result, and must not look like a pass."""
    tail = _problem("error", kind, message, message) + "    </testcase>\n"
    return Case(_opening(eval_name, name, trial_index, 0), tail, "errors", 0)
