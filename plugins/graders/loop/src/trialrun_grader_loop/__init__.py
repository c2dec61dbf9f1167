"""Graders of whether the agent got stuck repeating itself."""

from pydantic import Field

from trialrun_core import (
    Grader,
    GraderContext,
    GraderInfo,
    GraderResult,
    Pattern,
    PluginConfig,
    Pointer,
    Registry,
    ToolCall,
)
from trialrun_grader_loop.repeats import MatchMode, Repeat, find_steps, longest_repeat
from trialrun_grading.calls import matching_names
from trialrun_grading.wording import count, head, listing, verdict

__all__ = ["register_graders"]

_MATCH = "What must be equal: the tool, tool and arguments, or tool and result."
_SAME = {"name": "tool", "name-args": "call", "observation": "call result"}


class LoopConfig(PluginConfig):
    match: MatchMode
    tools: list[Pattern] | None = Field(
        default=None, min_length=1, description="Watch only tools that one of these regexes finds."
    )
    max_cycle_period: int = Field(
        default=1, ge=1, le=10, description="The longest block of steps that counts as a repeat."
    )


class RepeatConfig(LoopConfig):
    max: int = Field(ge=1, description="The most occurrences in a row that pass.")
    match: MatchMode = Field(default="observation", description=_MATCH)


class OutcomeConfig(LoopConfig):
    max_acceptable_retries: int = Field(
        ge=0, description="How often a step may be repeated before it is a loop."
    )
    should_loop: bool = Field(default=False, description="True passes only if there is a loop.")
    match: MatchMode = Field(default="name-args", description=_MATCH)


async def _find_repeat(ctx: GraderContext, most: int) -> tuple[Repeat, Pointer | None]:
    """With the call at which it came more than `most` times, if it did."""
    config: LoopConfig = ctx.config
    events = ctx.trajectory.events
    names = (event.data.tool_name for event in events if isinstance(event.data, ToolCall))
    watched = await matching_names(ctx, config.tools, names)
    steps = find_steps(events, watched, config.match)
    repeat = longest_repeat([*steps.values()], config.max_cycle_period)
    if repeat.occurrences <= most:
        return repeat, None
    return repeat, Pointer(event=[*steps][repeat.first + most * len(repeat.block)])


def _describe(repeat: Repeat, match: MatchMode) -> tuple[str, str]:
    """A sentence on the repeat, and the repeated calls."""
    if repeat.occurrences < 2:
        return f"No {_SAME[match]} was repeated back to back", "no repeat"
    steps = [sorted(step) for step in repeat.block]
    tools = ", then ".join(listing([name for name, _ in step], 3, " + ") for step in steps)
    joint = " → " if match == "observation" else " "
    calls = [f"{name}{joint}{head(seen, 120)}".strip() for step in steps for name, seen in step]
    times = f"{repeat.occurrences:,} times in a row"
    sentence = f"The same {_SAME[match]} ({tools}) came {times}"
    return sentence, f"{times}: {listing(calls, 4, '; ')}"


class MaxRepeat:
    """Fails if the same step, or block of steps, comes more than `max` times in a row. A step is
    the set of watched calls in one model turn. Under `observation`, calls with no result or an
    empty one are never the same."""

    name = "max-repeat"
    Config = RepeatConfig

    def describe(self, config: RepeatConfig) -> GraderInfo:
        return GraderInfo(
            default_name=f"{self.name} max {config.max}",
            reads=frozenset({"events"}),
            asserts_absence=True,
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: RepeatConfig = ctx.config
        repeat, place = await _find_repeat(ctx, config.max)
        sentence, found = _describe(repeat, config.match)
        return verdict(
            repeat.occurrences <= config.max,
            f"{sentence}; the limit is {config.max}.",
            wanted=f"the same {_SAME[config.match]} at most {count(config.max, 'time')} in a row",
            found=found,
            rests_on=place,
            metadata={"max": config.max, "maxOccurrences": repeat.occurrences},
        )


class LoopOutcome:
    """Checks whether the agent looped: it repeated a step, counted as in `max-repeat`, more often
    than is acceptable, or it ran into a simulation's `max_iterations`."""

    name = "loop-outcome"
    Config = OutcomeConfig

    def describe(self, config: OutcomeConfig) -> GraderInfo:
        return GraderInfo(
            default_name=f"{self.name} retries {config.max_acceptable_retries}",
            reads=frozenset({"events"}),
            asserts_absence=not config.should_loop,
            iterations_needed=config.max_acceptable_retries + 2,
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: OutcomeConfig = ctx.config
        limit = config.max_acceptable_retries
        repeat, place = await _find_repeat(ctx, limit + 1)
        retries = max(repeat.occurrences - 1, 0)
        capped = ctx.trajectory.end_reason == "simulation_cap"
        looped = capped or retries > limit
        sentence, found = _describe(repeat, config.match)
        sentence += f"; a loop is more than {count(limit, 'repeat')}"
        if capped and retries <= limit:
            sentence, found = "It ran into the simulation's max_iterations", "the simulation's cap"
        bound = "a loop: more than" if config.should_loop else "no loop: at most"
        return verdict(
            looped == config.should_loop,
            f"The agent {'looped' if looped else 'did not loop'}. {sentence}.",
            wanted=f"{bound} {count(limit, 'repeat')} of the same {_SAME[config.match]}",
            found=found,
            rests_on=place,
            metadata={
                "looped": looped,
                "hitCap": capped,
                "observedRetries": retries,
                "maxOccurrences": repeat.occurrences,
            },
        )


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(MaxRepeat())
    registry.register(LoopOutcome())
