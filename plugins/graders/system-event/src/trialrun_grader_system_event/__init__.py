"""The grader of what happened to the session, such as a compaction."""

from trialrun_core import Grader, GraderContext, GraderInfo, GraderResult, Registry, SystemNotice
from trialrun_grading.occurrence import NamesConfig

__all__ = ["register_graders"]


class SystemEvent:
    """Passes if every required name, and no disallowed one, is the `eventType` of a `system`
    event, such as `compaction` or `truncation`."""

    name = "system-event"
    Config = NamesConfig

    def describe(self, config: NamesConfig) -> GraderInfo:
        return GraderInfo(
            default_name=config.default_name(self.name),
            reads=frozenset({"events"}),
            proves_presence=not config.disallowed,
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: NamesConfig = ctx.config
        events = enumerate(ctx.trajectory.events)
        names = {n: e.data.event_type for n, e in events if isinstance(e.data, SystemNotice)}
        return config.check(names, noun="system events", verb="seen", key="events")


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(SystemEvent())
