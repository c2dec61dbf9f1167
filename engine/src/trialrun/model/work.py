"""What a worker is given, and what it gives back. All of it can travel as JSON."""

from pathlib import Path
from typing import Any, Protocol

from pydantic import ConfigDict

from trialrun.model.prices import Price
from trialrun_core import (
    Blame,
    Container,
    Fact,
    Grade,
    GraderResult,
    Location,
    Phase,
    PhaseDetail,
    ProviderFromEnvironment,
    ProviderSettings,
    Trajectory,
    TrialItem,
    TrialResult,
)
from trialrun_core.models import EMPTY, Map, Model
from trialrun_core.results import ReusedFrom
from trialrun_core.spec import ExecutorSpec
from trialrun_core.trajectory import build_schemas

build_schemas()

NO_JUDGES = "it asks a judge; pass --judges"


class Replay(Model):
    """Evidence that stands in for running the agent."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    trajectory: Trajectory
    """With its turn diffs inline."""
    patch: bytes | None = None
    leftovers: bytes | None = None
    """What the patch leaves out, if that was saved too."""
    workspace: Path | None = None
    """Grade in this folder as it is."""
    rebuild: bool = False
    """Grade in a workspace made from the environment and the patch."""
    grade: Grade | None = None
    """The stored results, which stand where the evidence was altered."""
    facts: Map[Fact] = EMPTY
    """The executor's."""
    workspace_problem: str | None = None
    """Why a rebuilt workspace would not be the one that the agent had."""
    omits_ignored: bool = False
    """The patch does not say which ignored files it leaves out, as with Vally's."""
    events_are_clean: bool = False
    """The events are known to hold no secret, so they need not be searched again."""
    error: str | None = None
    """The trial had ended in this error, so its evidence is carried over and not graded."""
    blame: Blame | None = None
    reused_from: ReusedFrom | None = None
    standing: tuple[GraderResult | None, ...] = ()
    """For each grader, a result that stands, so that it need not run."""


class Answers(Model):
    """What an agent must not be able to read."""

    marks: Map[tuple[str, ...]] = EMPTY
    """By what to call each answer, the texts that a copy of it holds. The first is the rarest."""
    patch: str | None = None


class Golden(Model):
    """A scripted answer that stands in for the agent."""

    patch: str | None = None
    trajectory: dict[str, Any] | None = None
    """ATIF."""
    metrics: dict[str, Any] | None = None
    command: str | None = None
    scripts: bool = False
    """Run the `golden_script` of the stimulus, or of each step."""
    control: bool = False
    """It is no answer at all, and the trial passes if no grader rewards it."""
    files: Map[str | None] = EMPTY
    """A cheat's edits. None deletes a file."""
    is_part: bool = False
    """Part of the patch is left out, so the command may fail."""
    standing: tuple[GraderResult | None, ...] = ()
    """As in `Replay`."""
    asks_judges: bool = True
    survey: Answers | None = None
    """Describe the fresh workspace in the trial's folder, and look for these in it."""


class WorkItem(Model):
    """One attempt at a trial. Its evidence comes from `replay` or `golden`, or else the agent."""

    item: TrialItem
    executor: ExecutorSpec
    spec_dir: Path
    grader_locations: tuple[Location | None, ...] = ()
    grader_fingerprints: tuple[str | None, ...] = ()
    """For each grader, a hash of what it rests on beside its entry in the spec."""
    grader_files: tuple[str, ...] = ()
    """What the graders say they read, from `spec_dir`."""
    grader_variables: tuple[str, ...] = ()
    step_timeouts_ms: tuple[float, ...] = ()
    judge_provider: ProviderSettings | ProviderFromEnvironment | None = None
    skills: tuple[Path, ...] = ()
    prices: Map[Price] = EMPTY
    never_staged: frozenset[str] = frozenset()
    not_in_skills: frozenset[str] = frozenset()
    """Specs, grading files and golden answers."""
    workspace: Path | None = None
    """A workspace that is kept."""
    in_place: bool = False
    inline_diffs: bool = False
    attempt: int = 1
    trial_dir: str | None = None
    """Its folder, relative to the run folder."""
    replay: Replay | None = None
    golden: Golden | None = None
    blocked_judges: Map[str] = EMPTY
    """Why not to ask a judge again, by its model. The name is empty for the default one."""

    @property
    def container(self) -> Container | None:
        """The one that is its workspace."""
        environment = self.item.stimulus.environment
        return environment.container if environment else None

    def judge_named(self, model: str | None) -> str:
        """The key in `blocked_judges` for a grader's model, or with None the eval's."""
        return model or self.item.run.judge_model or ""


class Block(Model):
    """A model service failed in a way that every call to it would."""

    message: str
    of_judge: bool = False
    model: str | None = None
    """The judge that a grader named. None is the eval's."""


class Outcome(Model):
    """The result of one attempt, and whether another is worth making."""

    result: TrialResult
    """Redacted."""
    retryable: bool = False
    retry_after: float | None = None
    rate_limited: bool = False
    needs_agent: bool = False
    """The replayed evidence was not enough to grade."""
    blocks: tuple[Block, ...] = ()


class Watcher(Protocol):
    """Hears of a trial while it runs. Called on the event loop."""

    def phase(self, phase: Phase, detail: PhaseDetail | None = None) -> None: ...

    def spent(self, tokens: int, dollars: float | None) -> None:
        """`dollars` is None for a call with no price, and negative to correct earlier ones."""

    def rate_limited(self, seconds: float | None) -> None: ...

    def warn(self, message: str) -> None: ...
