"""The keys of the `panel` grader."""

from collections import Counter
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from trialrun_core import PluginConfig, ReasoningEffort
from trialrun_grader_panel.aggregation import Aggregation
from trialrun_grader_prompt import JudgeConfig, Name, Scoring, Threshold


class Member(PluginConfig):
    model: Name = Field(description="The judge's model.")
    reasoning_effort: ReasoningEffort | None = Field(default=None, description="Its effort.")

    def __str__(self) -> str:
        return f"{self.model}@{self.reasoning_effort}" if self.reasoning_effort else self.model


def _expand_name(entry: Any) -> Any:
    return {"model": entry} if isinstance(entry, str) else entry


class PanelCriterion(PluginConfig):
    name: Name = Field(description="Unique, in any case.")
    description: str | None = Field(default=None, description="What the judges should look for.")
    weight: float = Field(
        default=1, ge=0, allow_inf_nan=False, description="Its share of the score."
    )
    pass_threshold: Threshold | None = Field(default=None, description="By default, `threshold`.")
    required: bool = Field(default=True, description="Whether its failure fails the grader.")
    scoring: Scoring | None = Field(default=None, description="By default, the panel's.")


class PanelConfig(JudgeConfig):
    models: list[
        Annotated[Member, BeforeValidator(_expand_name, json_schema_input_type=Name | Member)]
    ] = Field(min_length=1, description="The judges: names, or `{model, reasoning_effort}`.")
    aggregation: Aggregation = Field(default="mean", description="How the scores are combined.")
    criteria: list[PanelCriterion] = Field(
        default=[], description="Replace the rubric. Each is aggregated on its own."
    )
    overall_threshold: Threshold | None = Field(
        default=None, description="For the weighted mean of `criteria`. By default, `threshold`."
    )

    @field_validator("models")
    @classmethod
    def _check_models(cls, models: list[Member]) -> list[Member]:
        for member, count in Counter(models).items():
            if count > 1:
                raise ValueError(f'"{member}" is listed twice; drop one, or change its effort')
        return models

    @field_validator("criteria")
    @classmethod
    def _check_criteria(cls, criteria: list[PanelCriterion]) -> list[PanelCriterion]:
        for name, count in Counter(criterion.name.casefold() for criterion in criteria).items():
            if count > 1:
                raise ValueError(f'two criteria are named "{name}"; rename one')
        if criteria and not any(criterion.weight for criterion in criteria):
            raise ValueError("every weight is 0; give at least one criterion a weight")
        return criteria

    @property
    def labels(self) -> list[str]:
        """Each judge's model, with its effort or number if the model is repeated."""
        names = [member.model for member in self.models]
        labels = []
        for index, member in enumerate(self.models):
            if names.count(member.model) == 1:
                labels.append(member.model)
            elif member.reasoning_effort:
                labels.append(str(member))
            else:
                labels.append(f"{member.model}#{names[: index + 1].count(member.model)}")
        return labels

    @property
    def pass_thresholds(self) -> list[float]:
        own = (criterion.pass_threshold for criterion in self.criteria)
        return [self.threshold if threshold is None else threshold for threshold in own]
