"""Grades, and the result of a trial."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool, StrictFloat

from trialrun_core.diagnostics import EvalScope, Location
from trialrun_core.errors import Blame
from trialrun_core.models import EMPTY, Json, JsonMap, Map, Model
from trialrun_core.spec import Stimulus
from trialrun_core.trajectory import Trajectory, Usage

TrialStatus = Literal["success", "error", "skipped"]


def _score_from_verdict(fields: dict[str, Any]) -> float:
    return float(fields.get("passed", False))


class Pointer(Model):
    """The place that a grader's result rests on: an event, a file, or with neither the output."""

    event: Annotated[int, Field(ge=0)] | None = None
    """An index of `ctx.trajectory.events`. It is stored as an index of all the trial's events."""
    file: str | None = None
    """Relative to the workspace."""
    line: Annotated[int, Field(ge=1)] | None = None
    """Of the file, the assistant's message or the output, counted from 1."""
    removed: bool | None = None
    """True if the agent removed the line, so that it counts in the file as it was before."""


class GraderResult(Model):
    """What `grade` returns. Only `passed` is required, and `score` follows it unless given."""

    name: str = ""
    """The engine names a grader's own result. Give one to each of `details`."""
    kind: Literal["code", "llm", "human"] = "code"
    passed: StrictBool
    score: Annotated[StrictFloat, Field(ge=0, le=1)] = Field(default_factory=_score_from_verdict)
    evidence: str = ""
    """One sentence on why, which stands on its own."""
    wanted: str | None = None
    found: str | None = None
    """`wanted` and `found` are shown side by side when the grader fails."""
    rests_on: Pointer | None = None
    """A trial's page leads from a failed grader to this place."""
    status: Literal["success", "error"] | None = None
    label: str | None = None
    reward: Annotated[StrictFloat, Field(allow_inf_nan=False)] | None = None
    """A benchmark's own figure, on any scale. Summaries show its mean, where none counts 0."""
    details: tuple["GraderResult", ...] | None = None
    metadata: JsonMap | None = None

    # Set by the engine.
    grader_type: str | None = None
    configured_name: str | None = None
    required: bool | None = None
    location: Location | None = None
    started_at: str | None = None
    duration_ms: float | None = None
    fingerprint: str | None = None
    """A hash of the files, programs and judge that it rested on, if there were any."""

    @property
    def errored(self) -> bool:
        """Whether it, or any detail, could not reach a verdict."""
        details = self.details
        return self.status == "error" or bool(details and any(one.errored for one in details))


class Grade(GraderResult):
    """All graders of one trial. `passed` means that each passed, and ignores the threshold."""

    name: str = "trajectory-grade"
    details: tuple[GraderResult, ...] = ()
    stimulus_name: str = ""
    trajectory_id: str = ""
    timestamp: str | None = None


class Fact(Model):
    """A JSON value that a plugin stored with `ctx.fact`, and when it did."""

    observed_at: str
    value: Json = None


class CommandLog(Model):
    """A setup or grading command that ran."""

    phase: Literal["setup", "grading"]
    command: str
    exit_code: int
    duration_ms: int


class RunSettings(Model):
    """What flags, spec and defaults came to for one trial."""

    executor: str
    timeout_ms: float
    max_agent_duration_ms: float | None = None
    reasoning_effort: str | None = None
    judge_model: str | None = None
    judge_reasoning_effort: str | None = None
    threshold: float | None = None
    weights: Map[float] = EMPTY
    grading_timeout_ms: float | None = None
    skip_grade: bool = False
    ignore_limits: bool = False


class TrialItem(EvalScope):
    """A planned trial."""

    id: str
    stimulus: Stimulus
    trial_index: int
    total_trials: int
    retry_eligible: bool
    run: RunSettings
    location: Location | None = None


class ReusedFrom(Model):
    """Where the agent really ran, for a trial that an earlier run paid for."""

    run_id: str
    item_id: str
    work_id: str
    """Names the agent's work. It is the same in every run that holds it."""
    ran_at: str
    regraded: bool = False
    """Its grade was worked out anew for this record."""
    saved_tokens: int = 0
    saved_usd: float | None = None
    """What the agent cost, and the judges if it was not graded again. None if it has no price."""


class TrialResult(Model):
    """How one trial ended, with its trajectory and its grade."""

    item_id: str
    status: TrialStatus
    """`success` means that it ran, pass or fail."""
    passed: bool | None = None
    """The verdict, with threshold and limits applied. None if skipped or not graded."""
    started_at: str | None = None
    duration_ms: int | float = 0
    attempt: int = 1
    """Counts from 1, through retries and resumes."""
    trajectory: Trajectory | None = None
    grade: Grade | None = None
    error: str | None = None
    blame: Blame | None = None
    """Whose error it was. A grader's error has status `success` and blame `grader`, or `setup` if
    its judge was blocked."""
    blocked: bool | None = None
    """A model service turned it away, as for spent credit, so any `resume` takes it up again."""
    failure: str | None = None
    """Why the trial failed, when the cause is a limit and not a grader."""
    skip_reason: str | None = None
    workspace_path: str | None = None
    trial_dir: str | None = None
    """Relative to the run folder."""
    timings: Map[float] = EMPTY
    """Milliseconds spent on `setup`, `agent` and `grading`."""
    commands: tuple[CommandLog, ...] = ()
    judge_usage: Usage | None = None
    retry_usage: Usage | None = None
    """What earlier attempts at this trial spent."""
    facts: Map[Fact] = EMPTY
    reused_from: ReusedFrom | None = None
    """Set if no agent ran. The usage in its trajectory is then not this run's spend."""
