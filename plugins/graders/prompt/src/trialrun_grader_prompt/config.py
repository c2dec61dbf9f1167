"""The keys that `prompt` and `panel` share."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints, field_validator

from trialrun_core import Evidence, GraderInfo, PluginConfig
from trialrun_core.judge import AnswerFormat

Scoring = Literal["binary", "scale_1_5", "scale_1_10"]
EvidenceKind = Literal["trajectory", "diff", "golden_patch", "repo"]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Threshold = Annotated[float, Field(ge=0, le=1)]

_READS: dict[EvidenceKind, tuple[Evidence, ...]] = {
    "trajectory": ("output", "events", "metrics"),
    "diff": ("diff",),
    "golden_patch": (),
    "repo": ("workspace",),
}


class JudgeConfig(PluginConfig):
    prompt: str | None = Field(
        default=None, description="Instructions for the judge, beside the stimulus's rubric."
    )
    scoring: Scoring = Field(default="scale_1_5", description="The scale that the judge uses.")
    threshold: Threshold = Field(
        default=0.5, description="The lowest score that passes, with the scale mapped to 0..1."
    )
    evidence: list[EvidenceKind] = Field(
        default=["trajectory"], description="What the judge is shown."
    )
    answer_format: AnswerFormat = Field(
        default="tool", description="`json_schema` suits an endpoint without tool calls."
    )
    output_delivery: Literal["workspace"] | None = Field(
        default=None, description="Deprecated, and has no effect."
    )

    @field_validator("evidence")
    @classmethod
    def _check_evidence(cls, kinds: list[EvidenceKind]) -> list[EvidenceKind]:
        for kind in kinds:
            if kinds.count(kind) > 1:
                raise ValueError(f'"{kind}" is listed twice')
        return kinds or ["trajectory"]

    def info(self, name: str) -> GraderInfo:
        deprecated = ("deprecated-grader-config", '"output_delivery" has no effect; remove it')
        reads: set[Evidence] = {"judge"}
        return GraderInfo(
            default_name=name,
            reads=frozenset(reads.union(*(_READS[kind] for kind in self.evidence))),
            judge_calls=1,
            uses_golden_patch="golden_patch" in self.evidence,
            wants_rubric=bool(self.prompt),
            warnings=[deprecated] if self.output_delivery else [],
        )
