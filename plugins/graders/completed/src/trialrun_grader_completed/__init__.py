"""Graders of whether the agent got to an answer."""

from trialrun_core import (
    ErrorNotice,
    Grader,
    GraderContext,
    GraderInfo,
    GraderResult,
    PluginConfig,
    Pointer,
    Registry,
    Trajectory,
)
from trialrun_grading.wording import count, listing, verdict

__all__ = ["register_graders"]


class NoConfig(PluginConfig):
    pass


def _has_output(trajectory: Trajectory) -> GraderResult:
    size = len(trajectory.output)
    evidence = f"The output has {count(size, 'character')}." if size else "The output is empty."
    return verdict(size > 0, evidence, wanted="an answer", found="no output", name="has-output")


def _no_errors(trajectory: Trajectory) -> GraderResult:
    errors = trajectory.metrics.error_count
    found = count(errors, "error") if errors else "no errors"
    evidence = f"The agent reported {found}."
    events = enumerate(trajectory.events if errors else ())
    messages = {n: e.data.message for n, e in events if isinstance(e.data, ErrorNotice)}
    found += f": {listing([*messages.values()], 3, '; ')}" if messages else ""
    place = Pointer(event=min(messages)) if messages else None
    return verdict(
        not errors, evidence, wanted="no errors", found=found, rests_on=place, name="no-errors"
    )


def _turn_completed(trajectory: Trajectory) -> GraderResult:
    ended = any(event.type == "turn_end" for event in trajectory.events)
    return verdict(
        ended,
        "A model turn ended." if ended else "No model turn ended.",
        wanted="a model turn that ends",
        found=f"no turn_end among {count(len(trajectory.events), 'event')}",
        name="turn-completed",
    )


def _all_of(*checks: GraderResult) -> GraderResult:
    failed = [check for check in checks if not check.passed]
    return verdict(
        not failed,
        " ".join(check.evidence for check in failed or checks),
        wanted="; ".join(check.wanted or "" for check in failed),
        found="; ".join(check.found or "" for check in failed),
        details=checks,
    )


class Completed:
    """Passes if there is an answer, the agent reported no error, and a model turn ended. A failed
    tool call is not an error."""

    name = "completed"
    Config = NoConfig

    def describe(self, config: NoConfig) -> GraderInfo:
        return GraderInfo(
            default_name=self.name,
            reads=frozenset({"output", "events", "metrics"}),
            proves_presence=True,
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        trajectory = ctx.trajectory
        return _all_of(_has_output(trajectory), _no_errors(trajectory), _turn_completed(trajectory))


class ExitSuccess:
    """Passes if the final answer is not empty."""

    name = "exit-success"
    Config = NoConfig

    def describe(self, config: NoConfig) -> GraderInfo:
        return GraderInfo(default_name=self.name, reads=frozenset({"output"}), proves_presence=True)

    async def grade(self, ctx: GraderContext) -> GraderResult:
        return _all_of(_has_output(ctx.trajectory))


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(Completed())
    registry.register(ExitSuccess())
