"""Pairing tool calls with their results."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from trialrun_core import Event, ToolCall, ToolResult, TrialContext

__all__ = ["matching_names", "pair_results", "take_answered"]

T = TypeVar("T")


def take_answered(waiting: list[tuple[T, str]], result: ToolResult) -> T:
    """From the open calls that have the result's id, each with its tool's name.

    Where calls share an id, or have none, the oldest one of the same name is answered.
    """
    if len(waiting) == 1:
        return waiting.pop()[0]
    named = (n for n, (_, name) in enumerate(waiting) if name == result.tool_name)
    return waiting.pop(next(named, 0))[0]


def pair_results(events: Sequence[Event]) -> dict[int, ToolResult]:
    """Each result by the index of its call's event."""
    waiting: dict[tuple[str | None, str], list[tuple[int, str]]] = {}
    results: dict[int, ToolResult] = {}
    for index, event in enumerate(events):
        data, agent = event.data, event.agent_id
        if isinstance(data, ToolCall):
            waiting.setdefault((agent, data.tool_call_id), []).append((index, data.tool_name))
        elif isinstance(data, ToolResult) and (calls := waiting.get((agent, data.tool_call_id))):
            results[take_answered(calls, data)] = data
    return results


async def matching_names(
    ctx: TrialContext, patterns: Sequence[str] | None, names: Iterable[str]
) -> set[str]:
    """The names that any of the regexes finds; all of them if `patterns` is None."""
    if patterns is None:
        return set(names)
    distinct = set(names)
    return {name for pattern in patterns for name in distinct if await ctx.search(pattern, name)}
