"""The `panel` grader: several models score the trial, and their scores are combined."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from trialrun_core import Grader, GraderContext, GraderError, GraderInfo, GraderResult, Registry
from trialrun_core.verdicts import reaches
from trialrun_grader_panel.aggregation import aggregate
from trialrun_grader_panel.config import Member, PanelConfig
from trialrun_grader_prompt import Criterion, Rubric, Verdict, ask_judge, gather_evidence, label_for

__all__ = ["register_graders"]


class _Outcome(NamedTuple):
    score: float
    passed: bool
    evidence: str
    criteria: Sequence[GraderResult] = ()


class Panel:
    """Several models score the trial, and their scores are combined. See [Judges](judges.md)."""

    name = "panel"
    supports = frozenset({"sandbox", "container"})
    Config = PanelConfig

    def describe(self, config: PanelConfig) -> GraderInfo:
        info = config.info("panel")
        warnings = [*info.warnings]
        if config.overall_threshold is not None and not config.criteria:
            message = '"overall_threshold" has no effect without "criteria"; use "threshold"'
            warnings.append(("invalid-grader-config", message))
        return replace(
            info,
            judge_calls=len(config.models),
            judge_models=[member.model for member in config.models],
            wants_rubric=info.wants_rubric and not config.criteria,
            warnings=warnings,
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        import asyncio

        config: PanelConfig = ctx.config
        rubric = _rubric(ctx, config)
        evidence = await gather_evidence(ctx)

        async def ask(member: Member) -> Verdict | GraderError:
            try:
                return await ask_judge(ctx, rubric, evidence, member.model, member.reasoning_effort)
            except GraderError as error:
                return error

        answers = await asyncio.gather(*map(ask, config.models))
        _check_distinct(ctx, config, answers)
        return _combine(config, dict(zip(config.labels, answers, strict=True)))


def _rubric(ctx: GraderContext, config: PanelConfig) -> Rubric:
    if not config.criteria:
        return Rubric.of(ctx.stimulus, config.scoring)
    criteria = [
        Criterion(one.name, one.scoring or config.scoring, one.description)
        for one in config.criteria
    ]
    return Rubric(criteria, "criteria")


def _check_distinct(
    ctx: GraderContext, config: PanelConfig, answers: Sequence[Verdict | GraderError]
) -> None:
    pairs = {
        member.model: one.answer.model
        for member, one in zip(config.models, answers, strict=True)
        if isinstance(one, Verdict)
    }
    if len(set(pairs.values())) < len(pairs):
        ctx.warn(
            "one model answered for all of the panel's judges; "
            "remove wireModel and modelId from judge_provider"
        )


def _combine(config: PanelConfig, answers: dict[str, Verdict | GraderError]) -> GraderResult:
    verdicts = {who: one for who, one in answers.items() if isinstance(one, Verdict)}
    errors = {who: one for who, one in answers.items() if who not in verdicts}
    overall = {who: verdict.score for who, verdict in verdicts.items()}
    if not verdicts:
        outcome = _Outcome(0.0, False, "")
    elif config.criteria:
        outcome = _by_criteria(config, verdicts)
    else:
        outcome = _tally(config, overall, config.threshold)

    evidence = outcome.evidence
    if errors:
        who, error = next(iter(errors.items()))
        evidence = f"{len(errors)} of {len(answers)} judges gave no verdict. {who}: {error}"
    judges = [
        one.result(f"panel/{who}", config.pass_thresholds)
        if isinstance(one, Verdict)
        else GraderResult(
            name=f"panel/{who}", kind="llm", passed=False, status="error", evidence=str(one)
        )
        for who, one in answers.items()
    ]
    return GraderResult(
        kind="llm",
        passed=outcome.passed and not errors,
        score=outcome.score,
        label=None if errors else label_for(outcome.score),
        status="error" if errors else None,
        evidence=evidence,
        details=(*outcome.criteria, *judges),
        metadata={
            "models": list(answers),
            "aggregation": config.aggregation,
            "scoring": config.scoring,
            "threshold": config.threshold,
            "disagreement": _spread(overall),
        },
    )


def _spread(scores: dict[str, float]) -> float:
    return max(scores.values(), default=0.0) - min(scores.values(), default=0.0)


def _tally(config: PanelConfig, scores: dict[str, float], threshold: float) -> _Outcome:
    score, passed = aggregate(config.aggregation, list(scores.values()), threshold)
    votes = ", ".join(f"{who} {one:.2f}" for who, one in scores.items())
    evidence = f"Score {score:.2f} ({config.aggregation}, threshold {threshold:g}): {votes}"
    return _Outcome(score, passed, evidence)


def _by_criteria(config: PanelConfig, verdicts: dict[str, Verdict]) -> _Outcome:
    from statistics import fmean

    ballots = {who: verdict.criterion_scores for who, verdict in verdicts.items()}
    results, missed = [], []
    for index, criterion in enumerate(config.criteria):
        votes = {who: scores[index] for who, scores in ballots.items()}
        threshold = config.pass_thresholds[index]
        outcome = _tally(config, votes, threshold)
        if criterion.required and not outcome.passed:
            missed.append(criterion.name)
        metadata = {
            "weight": criterion.weight,
            "pass_threshold": threshold,
            "required": criterion.required,
            "disagreement": _spread(votes),
        }
        results.append(
            GraderResult(
                name=f"panel/criterion/{criterion.name}",
                kind="llm",
                passed=outcome.passed,
                score=outcome.score,
                label=label_for(outcome.score),
                evidence=outcome.evidence,
                metadata=metadata,
            )
        )
    score = fmean([one.score for one in results], [one.weight for one in config.criteria])
    threshold = config.threshold if config.overall_threshold is None else config.overall_threshold
    evidence = f"Score {score:.2f} (weighted mean of the criteria, threshold {threshold:g})"
    if missed:
        evidence += f"; required criteria failed: {', '.join(missed)}"
    return _Outcome(score, reaches(score, threshold) and not missed, evidence, results)


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(Panel())
