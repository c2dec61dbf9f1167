"""Graders of how much a trial used: tokens, calls, turns, steps, errors and time."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from pydantic import Field

from trialrun_core import (
    Duration,
    ErrorNotice,
    Event,
    Evidence,
    Grader,
    GraderContext,
    GraderError,
    GraderInfo,
    GraderResult,
    Pattern,
    PluginConfig,
    Pointer,
    Registry,
    ToolCall,
)
from trialrun_grader_budget.steps import count_steps
from trialrun_grading.calls import matching_names
from trialrun_grading.wording import count, listing, tally, verdict

__all__ = ["register_graders"]


class CountConfig(PluginConfig):
    max: int = Field(ge=0, description="The most that passes.")


class FilteredConfig(CountConfig):
    tools: list[Pattern] | None = Field(
        default=None, min_length=1, description="Count only names that one of these regexes finds."
    )


class TimeConfig(PluginConfig):
    max: Duration = Field(description="The longest that passes, such as `90s`.")


def _against(value: float, limit: float, used: str, allowed: str, detail: str) -> GraderResult:
    """Over the limit, the score falls in a line and reaches 0 at twice the limit."""
    passed = value <= limit
    return verdict(
        passed,
        f"The trial had {used}, {'within' if passed else 'over'} the budget of {allowed}.",
        wanted=f"at most {allowed}",
        found=f"{used}: {detail}" if detail else used,
        score=1.0 if passed else max(0.0, 1 - (value - limit) / max(limit, 1)),
        metadata={"value": value, "max": limit},
    )


def _counted(value: int, noun: str, limit: int, detail: str = "") -> GraderResult:
    return _against(value, limit, count(value, noun), count(limit, noun), detail)


def _placed(
    ctx: GraderContext, result: GraderResult, counter: Callable[[Sequence[Event]], int]
) -> GraderResult:
    """Pointing to the event that went over the budget, if the events bear the count out."""
    if result.passed or not result.metadata:
        return result
    events, limit = ctx.trajectory.events, ctx.config.max
    if counter(events) != result.metadata["value"]:
        return result
    over = bisect_left(range(len(events)), True, key=lambda n: counter(events[: n + 1]) > limit)
    return result.model_copy(update={"rests_on": Pointer(event=over)})


def _of_type(kind: str) -> Callable[[Sequence[Event]], int]:
    return lambda events: sum(event.type == kind for event in events)


def _count_calls(events: Sequence[Event]) -> Counter[str]:
    return Counter(e.data.tool_name for e in events if isinstance(e.data, ToolCall))


async def _filtered(
    ctx: GraderContext,
    counts: Mapping[str, int],
    noun: str,
    recount: Callable[[Sequence[Event]], Counter[str]],
) -> GraderResult:
    config: FilteredConfig = ctx.config
    names = await matching_names(ctx, config.tools, counts)
    kept = {name: times for name, times in counts.items() if name in names}
    value, allowed = sum(kept.values()), count(config.max, noun)
    used = count(value, noun)
    if config.tools:
        used += " matching " + listing([f"/{tool}/" for tool in config.tools], separator=" or ")
    result = _against(value, config.max, used, allowed, tally(kept))
    return _placed(ctx, result, lambda events: sum(map(recount(events).__getitem__, names)))


class Budget:
    name: str
    Config: type[PluginConfig] = CountConfig
    reads: Evidence = "metrics"

    def describe(self, config: CountConfig | TimeConfig) -> GraderInfo:
        name = f"{self.name} max {config.max}"
        return GraderInfo(default_name=name, reads=frozenset({self.reads}))


class Tokens(Budget):
    """Limits input plus output tokens. If the agent reported only part of its usage and that
    part is within the budget, the grader errors."""

    name = "token-budget"

    async def grade(self, ctx: GraderContext) -> GraderResult:
        usage, limit = ctx.trajectory.metrics.token_usage, ctx.config.max
        if usage.partial and usage.total_tokens <= limit:
            raise GraderError(
                f"the agent reported only part of its usage ({count(usage.total_tokens, 'token')}),"
                " so the budget cannot be checked; limit turns or tool calls for this agent"
            )
        detail = f"{usage.input_tokens:,} in, {usage.output_tokens:,} out"
        result = _counted(usage.total_tokens, "token", limit, detail)
        # How far over it went is unknown, so there are no part marks.
        return result.model_copy(update={"score": 0.0}) if usage.partial else result


class ToolCalls(Budget):
    """Limits tool calls, subagents' included."""

    name = "tool-call-count"
    Config = FilteredConfig

    async def grade(self, ctx: GraderContext) -> GraderResult:
        metrics = ctx.trajectory.metrics
        total, breakdown = metrics.tool_call_count, metrics.tool_call_breakdown
        if ctx.config.tools is None:
            result = _counted(total, "tool call", ctx.config.max, tally(breakdown))
            return _placed(ctx, result, _of_type("tool_call"))
        if (named := sum(breakdown.values())) != total:
            raise GraderError(
                f"cannot count calls by tool: the record's toolCallCount is {total}, but its "
                f"toolCallBreakdown adds up to {named}"
            )
        return await _filtered(ctx, breakdown, "tool call", _count_calls)


class Turns(Budget):
    """Limits model round trips. One prompt may take many."""

    name = "turn-count"

    async def grade(self, ctx: GraderContext) -> GraderResult:
        result = _counted(ctx.trajectory.metrics.turn_count, "turn", ctx.config.max)
        return _placed(ctx, result, _of_type("turn_start"))


class Steps(Budget):
    """Limits steps: tool calls, messages that do not lead straight into a call, and system events
    other than bookkeeping such as `model_change`. `tools` sees the tool's name, the word
    `response`, or the event's type."""

    name = "step-count"
    Config = FilteredConfig
    reads = "events"

    async def grade(self, ctx: GraderContext) -> GraderResult:
        return await _filtered(ctx, count_steps(ctx.trajectory.events), "step", count_steps)


class Errors(Budget):
    """Limits the errors that the agent reported. A failed tool call is not one."""

    name = "error-count"

    async def grade(self, ctx: GraderContext) -> GraderResult:
        errors = ctx.trajectory.metrics.error_count
        events = ctx.trajectory.events if errors > ctx.config.max else ()  # A pass needs none.
        messages = [e.data.message for e in events if isinstance(e.data, ErrorNotice)]
        result = _counted(errors, "error", ctx.config.max, listing(messages, 3, "; "))
        return _placed(ctx, result, _of_type("error"))


class WallTime(Budget):
    """Limits the agent's time. It errors if the record has events but no times."""

    name = "wall-time"
    Config = TimeConfig

    async def grade(self, ctx: GraderContext) -> GraderResult:
        limit: Duration = ctx.config.max
        ms = ctx.trajectory.metrics.wall_time_ms
        events = () if ms else ctx.trajectory.events
        if limit.ms and events and not any(event.timestamp for event in events):
            raise GraderError("the time is unknown: wallTimeMs is 0 and no event has a timestamp")
        used = f"{ms / 1000:,.3f}".rstrip("0").rstrip(".") + "s of wall time"
        return _against(ms, limit.ms, used, limit.strip(), "")


def register_graders(registry: Registry[Grader]) -> None:
    for grader in Tokens(), ToolCalls(), Turns(), Steps(), Errors(), WallTime():
        registry.register(grader)
