"""A grader turns a trial's evidence into a verdict."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from trialrun_core.context import TrialContext
from trialrun_core.environment import ProviderFromEnvironment, ProviderSettings
from trialrun_core.results import GraderResult
from trialrun_core.trajectory import Evidence, FileChanges, Trajectory

if TYPE_CHECKING:
    from trialrun_core.judge import JudgeAnswer, JudgeRequest


@dataclass(frozen=True, slots=True, kw_only=True)
class GraderInfo:
    """What the engine may assume of a grader with a given config."""

    default_name: str | None = None
    """Shown when the spec gives no name. The engine cuts it to 60 characters."""
    reads: frozenset[Evidence] | None = None
    """None means anything. `workspace` includes running commands, and rules out `turn` and
    `scope`; `diff` rules out `scope`."""
    asserts_absence: bool = False
    """It checks that something did not happen, so an empty `turn` or `scope` is no error."""
    proves_presence: bool = False
    """A pass rests only on something found. If evidence was lost or cut, such a pass stands,
    while any other, or one that read metrics which miss events, becomes a grader error."""
    judge_calls: int = 0
    judge_models: Sequence[str | None] = ()
    """The models that it asks, where None is the eval's, so that planning can price them."""
    uses_golden_patch: bool = False
    wants_rubric: bool = False
    """It has instructions for a judge and no criteria, so lint warns if there is no rubric."""
    iterations_needed: int | None = None
    """The model turns it takes to fail this grader. Lint warns if a simulation allows fewer."""
    warnings: Sequence[tuple[str, str]] = ()
    """Lint warnings on the config, as (code, message)."""
    expects: Sequence[str] = ()
    """Globs of the files that it needs to find. `audit` tells its cheats their names."""
    command: str | None = None
    """The command line that it runs, from which `audit` learns which tests fail."""
    files: Sequence[str] = ()
    """Files and folders that it reads, from the spec's folder. A change to one outdates its
    results."""
    answers: Sequence[str] = ()
    """Likewise, those that no sandbox or container may show the agent."""
    variables: Sequence[str] = ()
    """Each `${NAME}` that it will pass to `ctx.container.run`, for planning to check."""
    grades_unfinished: bool = False
    """It judges only the state that the agent left. If all graders say so, they also run after
    the agent has timed out or failed, and then decide the trial."""


class GraderContext(TrialContext, Protocol):
    """What `grade` is given: the trial's evidence, and a way to ask a judge."""

    @property
    def trajectory(self) -> Trajectory:
        """Narrowed to the grader's `turn` and `scope`."""

    @property
    def turn(self) -> int | None:
        """The grader's `turn`, if the spec sets one."""

    @property
    def judge_provider(self) -> ProviderSettings | ProviderFromEnvironment | None:
        """The spec's `defaults.judge_provider`, for a grader that reaches its model by itself."""

    @property
    def artifact_dir(self) -> Path:
        """Files put here are kept, redacted, in the trial's `artifacts` folder."""

    @property
    def step_results(self) -> Sequence[GraderResult]:
        """What its own `grade_step` has given so far. A step that was not set up has an error."""

    def atif(self) -> dict[str, Any]:
        """The trajectory as an ATIF document."""

    async def diff(self) -> str:
        """The agent's changes as a unified diff. Raises `GraderError` if there is none."""

    async def file_changes(self, pattern: str = "**") -> FileChanges:
        """The changed files that match a glob. Raises `GraderError` if there is no diff."""

    async def golden_patch(self) -> str | None:
        """The stimulus's golden patch."""

    async def glob(self, pattern: str) -> Sequence[str]:
        """Sorted workspace-relative paths of the regular files that match. Links never do."""

    async def judge(self, request: "JudgeRequest") -> "JudgeAnswer":
        """Ask a model. Raises `GraderError` if no valid answer comes."""


class Grader(Protocol):
    """One instance serves concurrent trials. Optional members:

    - `Config`: a pydantic model of the entry's `config`, checked before any trial.
    - `describe(config) -> GraderInfo`.
    - `grade_step(ctx) -> GraderResult`: called after each of a stimulus's `steps`, with that step
      as `ctx.trajectory`. Unless it passes, the later steps are skipped. `grade` gives the verdict.
    - `supports`: `{"sandbox"}` if it starts processes only through its context, and follows no
      link out of the workspace. A sandbox backend refuses any other that may read the workspace.
      Add `"container"` if it also works where the workspace is a container. There,
      `ctx.workspace` is a copy that only `ctx.glob` makes, and raises `GraderError` before that.
    """

    name: str

    def grade(self, ctx: GraderContext) -> Awaitable[GraderResult] | GraderResult:
        """Any exception becomes a grader error, which fails the trial whatever the threshold."""
