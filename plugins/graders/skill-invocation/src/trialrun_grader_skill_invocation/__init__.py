"""The grader of which skills the agent used."""

from trialrun_core import (
    Grader,
    GraderContext,
    GraderInfo,
    GraderResult,
    Registry,
    SkillActivation,
)
from trialrun_grading.occurrence import NamesConfig
from trialrun_grading.wording import listing

__all__ = ["register_graders"]


class SkillInvocation:
    """Passes if every required skill was activated, and no disallowed one."""

    name = "skill-invocation"
    Config = NamesConfig

    def describe(self, config: NamesConfig) -> GraderInfo:
        return GraderInfo(
            default_name=config.default_name(self.name),
            reads=frozenset({"events"}),
            asserts_absence=not config.required,
            proves_presence=not config.disallowed,
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: NamesConfig = ctx.config
        events, loaded = enumerate(ctx.trajectory.events), ctx.trajectory.metadata.skills_loaded
        names = {n: e.data.name for n, e in events if isinstance(e.data, SkillActivation)}
        result = config.check(names, noun="skills", verb="activated", key="skills")
        if result.passed or not loaded:
            return result
        # A skill that was never offered is a fault of the spec, not of the agent.
        return result.model_copy(update={"found": f"{result.found}; loaded: {listing(loaded)}"})


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(SkillInvocation())
