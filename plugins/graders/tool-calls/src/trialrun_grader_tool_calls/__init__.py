"""The grader of which tools the agent called, with what, and in which order."""

from collections.abc import Sequence

from trialrun_core import (
    Grader,
    GraderContext,
    GraderError,
    GraderInfo,
    GraderResult,
    Pointer,
    Registry,
)
from trialrun_grader_tool_calls.calls import Call, collect_calls, kind_from_name
from trialrun_grader_tool_calls.config import CallEntry, ToolCallsConfig
from trialrun_grader_tool_calls.matching import Matcher
from trialrun_grader_tool_calls.rules import (
    check_disallowed,
    check_parallel,
    check_required,
    check_sequence,
)
from trialrun_grading.wording import count, listing, verdict

__all__ = ["register_graders"]


def _summary(config: ToolCallsConfig, calls: Sequence[Call]) -> str:
    lists: dict[str, Sequence[CallEntry]] = {
        "Called": config.required,
        "Called in order": config.sequence,
        "Called together": config.parallel,
        "Not called": config.disallowed,
    }
    held = [f"{lead}: {listing([*map(str, items)])}." for lead, items in lists.items() if items]
    return " ".join([f"The agent made {count(len(calls), 'tool call')}.", *held])


def _check_record(ctx: GraderContext, config: ToolCallsConfig, calls: Sequence[Call]) -> None:
    if config.sequence or config.parallel:
        for call in calls:
            if call.result is None:
                raise GraderError(
                    f"the call {call} has no result, so the order of calls cannot be checked"
                )
    if any(entry.kind for entry in config.disallowed):
        unknown = {c.name for c in calls if not c.stated_kind and not kind_from_name(c.name)}
        if unknown:
            ctx.warn(
                f'tool-calls: calls of {listing(sorted(unknown))} state no "kind", so they count '
                'as "other"; have the executor set it, or disallow them by name'
            )


class ToolCalls:
    """Checks the agent's tool calls against up to four lists, all of which must hold. An entry is
    a regex on the tool's name, or a map. Regexes are unanchored: `bas` finds `bash`."""

    name = "tool-calls"
    Config = ToolCallsConfig

    def describe(self, config: ToolCallsConfig) -> GraderInfo:
        # A call's place holds only if no event before or after it is missing.
        placed = any(e.final or (e.at_step, e.before_step) != (None, None) for e in config.required)
        return GraderInfo(
            default_name=f"{self.name} {config.digest}".rstrip(),
            reads=frozenset({"events"}),
            asserts_absence=not (config.required or config.sequence or config.parallel),
            proves_presence=not (config.disallowed or config.parallel or placed),
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: ToolCallsConfig = ctx.config
        calls = collect_calls(ctx.trajectory.events)
        _check_record(ctx, config, calls)
        matcher = Matcher(ctx, calls)
        outcomes = [await check_required(matcher, entry) for entry in config.required]
        outcomes += [await check_disallowed(matcher, entry) for entry in config.disallowed]
        if config.sequence:
            outcomes.append(await check_sequence(matcher, config.sequence))
        if config.parallel:
            outcomes.append(await check_parallel(matcher, config.parallel))
        breaches = [breach for breach in outcomes if breach]
        return verdict(
            not breaches,
            " ".join(breach.evidence for breach in breaches) or _summary(config, calls),
            wanted="\n".join(breach.wanted for breach in breaches),
            found="\n".join(dict.fromkeys(breach.found for breach in breaches)),
            rests_on=next((Pointer(event=one.call.event) for one in breaches if one.call), None),
            label=None,
            metadata={"tools": list(dict.fromkeys(call.name for call in calls))},
        )


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(ToolCalls())
