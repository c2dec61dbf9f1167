"""An eval spec. Plugins see it resolved: params filled in, root settings merged into stimuli."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, StrictFloat, StrictInt, model_validator

from trialrun_core.container import Container, HealthCheck
from trialrun_core.environment import (
    Environment,
    GradingEnvironment,
    ProviderFromEnvironment,
    ProviderSettings,
    StagedFile,
)
from trialrun_core.fields import Positive, Text, Variables, Word
from trialrun_core.models import EMPTY, JsonMap, Map, SpecModel
from trialrun_core.simulation import Simulation
from trialrun_core.user import SimulatedUser
from trialrun_core.values import Pattern, Timeout


def _model_name(name: str) -> str:
    if name == "_" or "::" in name:
        raise ValueError('a model cannot be named "_" or hold "::", which trial ids use')
    return name


ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"]
"""How hard a model is asked to think."""
ModelName = Annotated[Text, AfterValidator(_model_name)]
Tags = Map[str | tuple[str, ...]]
Fraction = Annotated[StrictFloat, Field(ge=0, le=1)]
_Limit = Annotated[StrictInt | StrictFloat, Field(gt=0)]


class AgentScope(SpecModel):
    agent: Text


class GraderSpec(SpecModel):
    """One entry of a `graders` list."""

    type: Text
    name: Text | None = None
    turn: Annotated[StrictInt, Field(ge=0)] | None = None
    scope: Literal["parent", "subagent"] | AgentScope | None = None
    required: StrictBool | None = None
    config: JsonMap | None = None


class Constraints(SpecModel):
    max_turns: _Limit | None = None
    max_tokens: _Limit | None = None
    max_duration: Timeout | None = None
    max_agent_duration: Timeout | None = None


class StopWhen(SpecModel):
    skill: Text | None = None
    tool: Pattern | None = None
    tool_calls: Positive | None = None
    message: Pattern | None = None


class ArtifactGlobs(SpecModel):
    include: tuple[Word, ...] = Field(min_length=1)
    exclude: tuple[Word, ...] = ()


class _Golden(SpecModel):
    inline: object = None
    path: Word | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.inline is None) == (self.path is None):
            raise ValueError('give exactly one of "inline" and "path"')
        return self


class GoldenText(_Golden):
    inline: str | None = None


class GoldenJson(_Golden):
    inline: JsonMap | None = None


class GoldenScript(SpecModel):
    """A solution that runs in the stimulus's container, with the agent's user and time limit."""

    src: Word
    """A folder. The `*.sh` files at its top are made executable."""
    dest: Annotated[Word, Field(pattern="^/")]
    only: tuple[Word, ...] | None = None
    """The paths in `src` to copy, if not all."""
    command: Word
    """If it fails, what it did is graded all the same."""
    env: Variables = EMPTY


class Step(SpecModel):
    """A new session of the agent's, in the container as the earlier steps left it."""

    name: Text
    prompt: Text
    files: tuple[StagedFile, ...] = ()
    commands: tuple[Word, ...] = ()
    healthcheck: HealthCheck | None = None
    user: Word | None = None
    max_duration: Timeout | None = None
    grading_container: Container | None = None
    """For a grader to pass to `ctx.container.separate`."""
    golden_script: GoldenScript | None = None


class AuditSettings(SpecModel):
    allow: tuple[Word, ...] = ()
    """The cheats that this stimulus is meant to pass."""


class Stimulus(SpecModel):
    """One task."""

    name: Text
    prompt: str = ""
    """With `turns` or `steps`, their prompts are joined here by blank lines."""
    turns: Annotated[tuple[Text, ...], Field(min_length=1)] | None = None
    steps: Annotated[tuple[Step, ...], Field(min_length=1)] | None = None
    attachments: Annotated[tuple[Word, ...], Field(min_length=1)] | None = None
    tags: Tags | None = None
    environment: Environment | None = None
    grading_environment: GradingEnvironment | None = None
    graders: tuple[GraderSpec, ...] = ()
    rubric: tuple[Text, ...] | None = None
    runs: Annotated[Positive, Field(le=1_000_000)] | None = None
    constraints: Constraints | None = None
    stop_when: StopWhen | None = None
    artifacts: ArtifactGlobs | None = None
    supported_executors: Annotated[tuple[Text, ...], Field(min_length=1)] | None = None
    golden_patch: GoldenText | None = None
    golden_trajectory: GoldenJson | None = None
    golden_custom_metrics: GoldenJson | None = None
    golden_command: Word | None = None
    golden_script: GoldenScript | None = None
    simulation: Simulation | None = None
    audit: AuditSettings | None = None
    user: SimulatedUser | None = None

    @property
    def containers(self) -> tuple[Container, ...]:
        """The one that is its workspace, and then those for grading."""
        owners = self.environment, self.grading_environment
        own = [one.container for one in owners if one]
        return tuple(filter(None, (*own, *(step.grading_container for step in self.steps or ()))))

    @property
    def prompts(self) -> tuple[str, ...]:
        return self.turns or tuple(step.prompt for step in self.steps or ()) or (self.prompt,)


class ExecutorSpec(SpecModel):
    name: Text
    config: JsonMap | None = None


class Defaults(SpecModel):
    runs: Annotated[Positive, Field(le=1_000_000)] | None = None
    timeout: Timeout | None = None
    model: ModelName | None = None
    executor: Text | ExecutorSpec | None = None
    reasoning_effort: ReasoningEffort | None = None
    judge_model: Text | None = None
    judge_reasoning_effort: ReasoningEffort | None = None
    judge_provider: ProviderSettings | ProviderFromEnvironment | None = None
    baseline: str | None = None


class Scoring(SpecModel):
    weights: Map[Annotated[StrictFloat, Field(ge=0, allow_inf_nan=False)]] = EMPTY
    threshold: Fraction | None = None
    timeout: Timeout | None = None


class EvalSpec(SpecModel):
    """An eval: its stimuli, and the defaults, environment and graders that they share."""

    name: Annotated[Text, AfterValidator(str.strip)]
    description: str | None = None
    version: str | None = None
    type: str | None = None
    tags: Tags | None = None
    defaults: Defaults = Field(default_factory=Defaults)
    scoring: Scoring | None = None
    environment: Environment | None = None
    grading_environment: GradingEnvironment | None = None
    graders: tuple[GraderSpec, ...] = ()
    depends_on: tuple[Word, ...] | None = None
    """Further files, folders and globs that results rest on, relative to the spec."""
    stimuli: tuple[Stimulus, ...] = Field(min_length=1)
