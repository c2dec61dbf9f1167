"""Pairing tool calls with their results."""

from collections.abc import Iterable, Sequence

from trialrun_core import Event, ToolCall, ToolResult, TrialContext

__all__ = ["matching_names", "pair_results"]


def pair_results(events: Sequence[Event]) -> tuple[dict[int, ToolResult], list[ToolResult]]:
    """Each result by the index of its call's event, and the results that have no call.

    Where open calls share an id, or have none, the oldest one of the same name is answered.
    """
    waiting: dict[tuple[str | None, str], list[tuple[int, ToolCall]]] = {}
    results: dict[int, ToolResult] = {}
    orphans: list[ToolResult] = []
    for index, event in enumerate(events):
        kind = event.type
        if kind == "tool_call" and isinstance(call := event.data, ToolCall):
            waiting.setdefault((event.agent_id, call.tool_call_id), []).append((index, call))
        elif kind == "tool_result" and isinstance(result := event.data, ToolResult):
            calls = waiting.get((event.agent_id, result.tool_call_id))
            if not calls:
                orphans.append(result)
                continue
            at = 0
            if len(calls) > 1:
                named = (n for n, (_, c) in enumerate(calls) if c.tool_name == result.tool_name)
                at = next(named, 0)
            results[calls.pop(at)[0]] = result
    return results, orphans


async def matching_names(
    ctx: TrialContext, patterns: Sequence[str] | None, names: Iterable[str]
) -> set[str]:
    """The names that any of the regexes finds; all of them if `patterns` is None."""
    if patterns is None:
        return set(names)
    distinct = set(names)
    return {name for pattern in patterns for name in distinct if await ctx.search(pattern, name)}
