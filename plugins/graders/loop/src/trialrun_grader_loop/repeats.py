"""Finding the longest back-to-back repetition in an agent's tool calls."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from trialrun_core import Event, ToolCall, ToolResult
from trialrun_grading.calls import pair_results
from trialrun_grading.values import compact_json

__all__ = ["MatchMode", "Repeat", "Step", "find_steps", "longest_repeat"]

MatchMode = Literal["name", "name-args", "observation"]
Step = frozenset[tuple[str, str]]
"""(tool name, what is compared) for each call. An empty step equals no other."""


@dataclass(frozen=True, slots=True)
class Repeat:
    occurrences: int
    block: Sequence[Step] = ()
    first: int = 0
    """The index of the step at which its first occurrence starts."""


def _compared(call: ToolCall, result: ToolResult | None, match: MatchMode) -> str | None:
    if match == "name":
        return ""
    if match == "name-args":
        return compact_json({} if call.arguments is None else call.arguments, sort_keys=True)
    if result is None or result.result is None or result.result == "":
        return None
    return compact_json(result.result, sort_keys=True)


def find_steps(
    events: Sequence[Event], watched: Collection[str], match: MatchMode
) -> dict[int, Step]:
    """The watched calls of each model turn, by the index of the first one's event. Outside a
    turn, each call is a step."""
    results = pair_results(events) if match == "observation" else {}
    steps: dict[int, set[tuple[str, str]]] = {}
    in_turn = extend = False
    for index, event in enumerate(events):
        call = event.data
        if event.type in ("turn_start", "turn_end"):
            in_turn, extend = event.type == "turn_start", False
        elif isinstance(call, ToolCall) and call.tool_name in watched:
            if not extend:
                step = steps[index] = set()
            extend = in_turn
            if (compared := _compared(call, results.get(index), match)) is not None:
                step.add((call.tool_name, compared))
    return {index: frozenset(step) for index, step in steps.items()}


def longest_repeat(steps: Sequence[Step], max_period: int) -> Repeat:
    best = Repeat(int(any(steps)))
    for period in range(1, max_period + 1):
        run = 0  # How many steps in a row equal the one a period earlier.
        for index in range(period, len(steps)):
            run = run + 1 if steps[index] and steps[index] == steps[index - period] else 0
            if (occurrences := run // period + 1) > max(best.occurrences, 1):
                block = steps[index - period + 1 : index + 1]
                best = Repeat(occurrences, block, index + 1 - occurrences * period)
    return best
