"""The record of what an agent did in one trial."""

from typing import Literal

from pydantic import Field

from trialrun_core.environment import Environment
from trialrun_core.events import Event, ProviderCost
from trialrun_core.models import EMPTY, Map, Model
from trialrun_core.spec import Constraints, GraderSpec, Stimulus

Evidence = Literal["output", "events", "metrics", "diff", "workspace", "judge"]
"""A part of what a trial leaves for graders to read."""


class ModelUsage(Model):
    input_tokens: int = 0
    output_tokens: int = 0
    call_count: int = 0


class Usage(Model):
    """Tokens and cost, summed over model calls."""

    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    call_count: int = 0
    by_model: Map[ModelUsage] = EMPTY
    cost: ProviderCost | None = None
    cost_usd: float | None = None
    """None unless every call has a price."""
    partial: bool | None = None
    """True if the agent reported only some of what it used."""


class Metrics(Model):
    """Counts of what the agent did, which the engine computes from the events."""

    token_usage: Usage = Field(default_factory=Usage)
    tool_call_count: int = 0
    tool_call_breakdown: Map[int] = EMPTY
    simulated_tool_call_count: int = 0
    skill_activation_count: int = 0
    skill_activation_breakdown: Map[int] = EMPTY
    turn_count: int = 0
    wall_time_ms: int | float = 0
    error_count: int = 0


class TrajectoryMetadata(Model):
    model: str = "unknown"
    skills_loaded: tuple[str, ...] = ()
    executor: str = "unknown"
    session_id: str = Field(default="", alias="sessionID")
    started_at: str | None = None
    completed_at: str | None = None


class FileChanges(Model):
    """The files that an agent changed, as sorted paths. A rename is a deletion and an addition.

    Unlike a diff, it has changes of mode, files of any size, and those that an ignore rule of the
    agent's own covers. It leaves out what the fixture's rules ignore.
    """

    added: tuple[str, ...] = ()
    edited: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()
    mode_changed: tuple[str, ...] = ()
    """Files and folders of which only the mode changed."""
    partial: bool | None = None
    """True if more may have changed than is listed."""
    from_diff: bool | None = None
    """True if the record had no list, so that this was read from its diff. That may lack a change
    of mode, and files under a `.gitignore` that hides itself."""


class TurnDiff(Model):
    turn: int
    diff: str | None = None
    diff_path: str | None = None
    error: str | None = None
    file_changes: FileChanges | None = None


class Alterations(Model):
    """How the stored evidence differs from what really happened."""

    redacted: tuple[Evidence, ...] = ()
    """Where secrets were replaced by `[REDACTED:NAME]`."""
    secrets: Map[str] = EMPTY
    """A 16-bit check of each replaced value, to tell whether a variable still holds it."""
    cut: tuple[Evidence, ...] = ()
    """Where a part was dropped for its size, or lost. `metrics` means that they undercount."""
    left_out: tuple[str, ...] = ()
    """Changed paths that the patch omits, such as ignored files. A folder ends in `/`."""


class Trajectory(Model):
    """What an agent did in one trial: its events, final output, metrics and diff."""

    id: str = ""
    stimulus: Stimulus
    events: tuple[Event, ...] = ()
    metrics: Metrics = Field(default_factory=Metrics)
    output: str = ""
    work_dir: str = ""
    end_reason: str | None = None
    """`completed`, `agent_timeout`, `simulation_cap`, `stop_condition`, `max_turns`,
    `max_tokens`; how a reply ended badly, as in `trialrun_core.outcomes.ending`; or, on a trial
    that errored, `timeout`, `model_switch` or `error`."""
    metadata: TrajectoryMetadata = Field(default_factory=TrajectoryMetadata)
    diff: str | None = None
    diff_path: str | None = None
    """Relative to the run folder."""
    diff_error: str | None = None
    turn_diffs: tuple[TurnDiff, ...] | None = None
    file_changes: FileChanges | None = None
    artifact_dir: str | None = None
    artifact_dir_strict: bool | None = None
    assets_dir: str | None = None
    workspace_patch_capture_error: str | None = None
    alterations: Alterations | None = None
    user_usage: Usage | None = None
    """What the model that played the user used. It is no part of `metrics`."""


def build_schemas() -> None:
    """From the inside out, for a run. A model shares the schema of each part that is built, and
    would otherwise make a copy of its own, which is a good share of start-up."""
    specs = Environment, GraderSpec, Constraints, Stimulus
    for model in (*specs, Usage, Metrics, TrajectoryMetadata, Trajectory):
        model.model_rebuild()
