"""Grades a trial by the tests of a Harbor task."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import Field

from trialrun_core import (
    Grader,
    GraderContext,
    GraderError,
    GraderInfo,
    GraderResult,
    PluginConfig,
    Registry,
)

if TYPE_CHECKING:
    from trialrun_grader_harbor.task import Task

__all__ = ["register_graders"]


class Harbor:
    """Runs a [Harbor task's](harbor.md) tests in the trial's container, and scores their reward."""

    name = "harbor"
    supports = frozenset({"sandbox", "container"})

    class Config(PluginConfig):
        task: str = Field(description="The task's folder, from the spec's.")
        reward_key: str | None = Field(
            default=None, description="Which of several rewards is the score."
        )
        variables: list[str] = Field(
            default=[], description="Each `${NAME}` that the tests get, for planning to check."
        )

    def describe(self, config: Config) -> GraderInfo:
        return GraderInfo(
            default_name="tests",
            reads=frozenset({"workspace"}),
            files=[f"{config.task}/{name}" for name in ("task.toml", "tests", "steps")],
            answers=[f"{config.task}/{name}" for name in ("tests", "solution", "steps")],
            variables=config.variables,
            grades_unfinished=True,
        )

    async def grade_step(self, ctx: GraderContext) -> GraderResult:
        from trialrun_grader_harbor.grading import grade_round

        return await grade_round(ctx, _task(ctx), len(ctx.step_results))

    async def grade(self, ctx: GraderContext) -> GraderResult:
        from trialrun_grader_harbor.grading import conclude, grade_round

        task = _task(ctx)
        rounds: Sequence[GraderResult] = ctx.step_results or [await grade_round(ctx, task, 0)]
        return conclude(ctx, task, rounds)


def _task(ctx: GraderContext) -> "Task":
    from trialrun_grader_harbor.task import Task

    task = Task(ctx.spec_dir / ctx.config.task)
    if len(task.settings.steps) != len(ctx.stimulus.steps or ()):
        raise GraderError(f"{task.folder} and the stimulus do not have the same steps")
    return task


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(Harbor())
