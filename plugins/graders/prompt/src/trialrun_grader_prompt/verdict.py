"""Asking one judge, and turning its answer into a result."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trialrun_core import GraderContext, GraderResult
from trialrun_core.judge import EvidenceUsage, JudgeAnswer, JudgeRequest
from trialrun_grader_prompt.config import JudgeConfig, Scoring
from trialrun_grader_prompt.rubric import RANGES, Criterion, Rubric, Score

_SYSTEM = """\
You grade the work of an AI agent on a task. Judge what the evidence shows that the agent did, \
not what it claims to have done. Do not do the task yourself, and do not reward length or \
confidence. A reference solution, if there is one, is not the agent's work: it is one correct \
answer, and others may be as good."""

_SCALES: dict[Scoring, str] = {
    "binary": "1 for pass or 0 for fail",
    "scale_1_5": "an integer from 1 (worst) to 5 (best)",
    "scale_1_10": "an integer from 1 (worst) to 10 (best)",
}


def label_for(score: float) -> str:
    return "correct" if score >= 0.7 else "partial" if score >= 0.4 else "incorrect"


def _normalise(raw: float, scoring: Scoring) -> float:
    low, high = RANGES[scoring]
    return (raw - low) / (high - low)


@dataclass(frozen=True, slots=True)
class Verdict:
    """One judge's valid answer."""

    config: JudgeConfig
    rubric: Rubric
    answer: JudgeAnswer
    latency_ms: int

    @property
    def _pairs(self) -> list[tuple[Criterion, Score]]:
        return self.rubric.match(self.answer.value["rubric_scores"])

    @property
    def score(self) -> float:
        """The judge's overall score, from 0 to 1."""
        return _normalise(self.answer.value["overall_score"], self.config.scoring)

    @property
    def criterion_scores(self) -> list[float]:
        """From 0 to 1, in the rubric's order."""
        return [_normalise(score["score"], criterion.scoring) for criterion, score in self._pairs]

    def result(self, name: str, thresholds: Sequence[float] | None = None) -> GraderResult:
        """`thresholds` replace the grader's own for each criterion."""
        config, answer, pairs = self.config, self.answer, self._pairs
        limits = thresholds or [config.threshold] * len(pairs)
        details = tuple(
            _scored(
                f"{name}/{criterion.name[:50]}",
                score["score"],
                criterion.scoring,
                limit,
                score["reasoning"],
            )
            for (criterion, score), limit in zip(pairs, limits, strict=True)
        )
        raw = int(answer.value["overall_score"])
        metadata = {
            "model": answer.model,
            **({"reasoning_effort": answer.reasoning_effort} if answer.reasoning_effort else {}),
            "scoring": config.scoring,
            "threshold": config.threshold,
            "rubric_source": self.rubric.source,
            "raw_overall_score": raw,
            "rubric_scores": answer.value["rubric_scores"],
            "token_usage": answer.usage.to_dict(),
            "latency_ms": self.latency_ms,
            "reminders_used": answer.reminders,
            "evidence_usage": {
                "toolCalls": answer.evidence_usage.tool_calls,
                "chars": answer.evidence_usage.chars,
                "budgetExhausted": answer.evidence_usage.budget_exhausted,
            },
        }
        reasoning = answer.value["overall_reasoning"] + _caveat(answer.evidence_usage)
        extras = {"details": details, "metadata": metadata}
        return _scored(name, raw, config.scoring, config.threshold, reasoning, **extras)


def _caveat(read: EvidenceUsage) -> str:
    if read.budget_exhausted:
        return " [The judge wanted to read more evidence than it may.]"
    if not (read.shown_whole or read.tool_calls):
        return " [The judge saw only the ends of long evidence, and did not open the rest.]"
    return ""


def _scored(
    name: str, raw: float, scoring: Scoring, threshold: float, reasoning: str, **extras: Any
) -> GraderResult:
    low, high = RANGES[scoring]
    score = _normalise(raw, scoring)
    least = next(n for n in range(low, high + 1) if _normalise(n, scoring) >= threshold)
    if raw < least:
        extras |= {"wanted": f"a score of at least {least}/{high}", "found": f"{raw:g}/{high}"}
    return GraderResult(
        name=name,
        kind="llm",
        passed=raw >= least,
        score=score,
        label=label_for(score),
        evidence=f"Score {raw:g}/{high}: {reasoning}".removesuffix(": "),
        **extras,
    )


async def ask_judge(
    ctx: GraderContext,
    rubric: Rubric,
    evidence: Mapping[str, str],
    model: str | None,
    reasoning_effort: str | None,
) -> Verdict:
    """Raises `GraderError` unless the judge gives a whole answer within range."""

    def check(answer: Mapping[str, Any]) -> str | None:
        try:
            rubric.match(answer["rubric_scores"])
        except ValueError as error:
            return str(error)
        return None

    config: JudgeConfig = ctx.config
    request = JudgeRequest(
        system=_SYSTEM,
        prompt=_question(ctx, config, rubric),
        evidence=evidence,
        answer_schema=rubric.schema(config.scoring),
        check=check,
        answer_format=config.answer_format,
        model=model,
        reasoning_effort=reasoning_effort,
    )
    started = time.monotonic()
    answer = await ctx.judge(request)
    return Verdict(config, rubric, answer, round((time.monotonic() - started) * 1000))


def _question(ctx: GraderContext, config: JudgeConfig, rubric: Rubric) -> str:
    prompts = ctx.stimulus.prompts
    if ctx.turn is not None and ctx.turn < len(prompts):
        prompts = (prompts[ctx.turn],)
    if len(prompts) > 1:
        prompts = tuple(f"Turn {number}: {text}" for number, text in enumerate(prompts, 1))
    parts = ["## The task that the agent was given", *prompts]
    if config.prompt:
        parts += ["## Grading instructions", config.prompt.strip()]

    lines = []
    for number, criterion in enumerate(rubric.criteria, 1):
        lines.append(f"{number}. {criterion.name}")
        if criterion.description:
            lines.append(f"   Meaning: {criterion.description}")
        if criterion.scoring != config.scoring:
            lines.append(f"   Score this one as {_SCALES[criterion.scoring]}.")
    basis = "the rubric"
    if config.prompt:
        basis = "the grading instructions" + ("" if rubric.source == "default" else f" and {basis}")
    how = (
        "Score every criterion, in order, copying its text exactly and without its number. Then "
        f"give an overall score that follows {basis}. A score is {_SCALES[config.scoring]}."
    )
    return "\n\n".join([*parts, "## Rubric", "\n".join(lines), how])
