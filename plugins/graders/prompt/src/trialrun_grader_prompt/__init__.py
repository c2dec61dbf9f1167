"""The `prompt` grader: one model scores the trial. `panel` builds on the names exported here."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from trialrun_core import (
    Grader,
    GraderContext,
    GraderError,
    GraderInfo,
    GraderResult,
    ReasoningEffort,
    Registry,
)
from trialrun_grader_prompt.config import JudgeConfig, Name, Scoring, Threshold
from trialrun_grader_prompt.evidence import gather_evidence
from trialrun_grader_prompt.rubric import Criterion, Rubric
from trialrun_grader_prompt.verdict import Verdict, ask_judge, label_for
from trialrun_grading.wording import brief, listing

__all__ = [
    "Criterion",
    "JudgeConfig",
    "Name",
    "Rubric",
    "Scoring",
    "Threshold",
    "Verdict",
    "ask_judge",
    "gather_evidence",
    "label_for",
    "register_graders",
]


class PromptConfig(JudgeConfig):
    model: Name | None = Field(default=None, description="Replaces the eval's judge model.")
    reasoning_effort: ReasoningEffort | None = Field(
        default=None, description="Replaces the eval's judge effort."
    )
    must_pass: Literal["all"] | Annotated[list[Name], Field(min_length=1)] | None = Field(
        default=None,
        description="`all`, or lines of the rubric. They then decide, in place of the judge's "
        "overall score: each must pass, and the score is their mean.",
    )


class Prompt:
    """A model scores the trial against the stimulus's rubric. See [Judges](judges.md)."""

    name = "prompt"
    supports = frozenset({"sandbox", "container"})
    Config = PromptConfig

    def describe(self, config: PromptConfig) -> GraderInfo:
        info = config.info(f'prompt "{brief(config.prompt)}"' if config.prompt else "prompt")
        return replace(info, judge_models=[config.model])

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: PromptConfig = ctx.config
        rubric = Rubric.of(ctx.stimulus, config.scoring)
        deciding = _deciding(config, rubric)
        evidence = await gather_evidence(ctx)
        verdict = await ask_judge(ctx, rubric, evidence, config.model, config.reasoning_effort)
        # Left unnamed, it takes the spec's name or the default one.
        result = verdict.result("prompt").model_copy(update={"name": ""})
        return _decided_by(deciding, result) if deciding else result


def _deciding(config: PromptConfig, rubric: Rubric) -> dict[int, str]:
    """The lines that `must_pass` names, by their place in the rubric."""
    if config.must_pass is None:
        return {}
    lines = [one.name.strip() for one in rubric.criteria] if rubric.source == "stimulus" else []
    wanted = lines if config.must_pass == "all" else config.must_pass
    if not lines or not set(wanted) <= set(lines):
        raise GraderError(
            '"must_pass" needs a rubric on the stimulus, with each line that it names'
        )
    return {place: line for place, line in enumerate(lines) if line in wanted}


def _decided_by(lines: dict[int, str], result: GraderResult) -> GraderResult:
    details = result.details or ()
    failed = [line for place, line in lines.items() if not details[place].passed]
    score = sum(details[place].score for place in lines) / len(lines)
    changes = {
        "passed": not failed,
        "score": score,
        "label": label_for(score),
        "evidence": f"{len(lines) - len(failed)} of {len(lines)} rubric lines passed. "
        f"The judge's overall view: {result.evidence}",
        "wanted": "each rubric line to pass" if failed else None,
        "found": f"failed: {listing(failed, separator='; ')}" if failed else None,
    }
    return result.model_copy(update=changes)


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(Prompt())
