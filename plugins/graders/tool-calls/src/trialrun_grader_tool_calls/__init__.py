"""The grader of which tools the agent called, with what, and in which order."""

from collections.abc import Sequence

from trialrun_core import Grader, GraderContext, GraderError, GraderInfo, GraderResult, Registry
from trialrun_grader_tool_calls.calls import Call, collect_calls, kind_from_name
from trialrun_grader_tool_calls.config import CallEntry, ToolCallsConfig
from trialrun_grader_tool_calls.matching import Matcher
from trialrun_grader_tool_calls.rules import (
    check_disallowed,
    check_parallel,
    check_required,
    check_sequence,
)
from trialrun_grading.wording import brief, count, listing, verdict

__all__ = ["register_graders"]


def _lists(config: ToolCallsConfig) -> list[tuple[str, str, Sequence[CallEntry]]]:
    """The lists in use, each with its words in a default name and in a passing result."""
    lists: list[tuple[str, str, Sequence[CallEntry]]] = [
        ("requires", "Called", config.required),
        ("in order", "Called in order", config.sequence),
        ("in parallel", "Called together", config.parallel),
        ("forbids", "Not called", config.disallowed),
    ]
    return [item for item in lists if item[2]]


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
        parts = [
            f"{verb} {brief(','.join(entry.name or entry.kind or '' for entry in entries), 14)}"
            for verb, _, entries in _lists(config)
        ]
        return GraderInfo(
            default_name=" ".join([self.name, *parts]),
            reads=frozenset({"events"}),
            asserts_absence=not (config.required or config.sequence or config.parallel),
            proves_presence=not (config.disallowed or any(e.final for e in config.required)),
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
        sentences = [breach.evidence for breach in breaches] or [
            f"The agent made {count(len(calls), 'tool call')}.",
            *(f"{lead}: {listing([*map(str, entries)])}." for _, lead, entries in _lists(config)),
        ]
        return verdict(
            not breaches,
            " ".join(sentences),
            wanted="\n".join(breach.wanted for breach in breaches),
            found="\n".join(dict.fromkeys(breach.found for breach in breaches)),
            label=None,
            metadata={"tools": list(dict.fromkeys(call.name for call in calls))},
        )


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(ToolCalls())
