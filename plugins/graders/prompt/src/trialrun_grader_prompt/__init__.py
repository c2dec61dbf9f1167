"""The `prompt` grader: one model scores the trial. `panel` builds on the names exported here."""

from dataclasses import replace

from pydantic import Field

from trialrun_core import (
    Grader,
    GraderContext,
    GraderInfo,
    GraderResult,
    ReasoningEffort,
    Registry,
)
from trialrun_grader_prompt.config import JudgeConfig, Name, Scoring, Threshold
from trialrun_grader_prompt.evidence import gather_evidence
from trialrun_grader_prompt.rubric import Criterion, Rubric
from trialrun_grader_prompt.verdict import Verdict, ask_judge, label_for
from trialrun_grading.wording import brief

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


class Prompt:
    """A model scores the trial against the stimulus's rubric. See [Judges](judges.md)."""

    name = "prompt"
    supports = frozenset({"sandbox"})
    Config = PromptConfig

    def describe(self, config: PromptConfig) -> GraderInfo:
        info = config.info(f'prompt "{brief(config.prompt)}"' if config.prompt else "prompt")
        return replace(info, judge_models=[config.model])

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: PromptConfig = ctx.config
        rubric = Rubric.of(ctx.stimulus, config.scoring)
        evidence = await gather_evidence(ctx)
        verdict = await ask_judge(ctx, rubric, evidence, config.model, config.reasoning_effort)
        # Left unnamed, it takes the spec's name or the default one.
        return verdict.result("prompt").model_copy(update={"name": ""})


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(Prompt())
