"""How a `conversation` node numbers its steps, so that a report can name one."""

from collections.abc import Sequence
from typing import Any

_BOOKKEEPING = ("turn_start", "turn_end", "token_usage")
_MESSAGES = ("user_message", "assistant_message")


def step_numbers(events: Sequence[Any]) -> list[int | None]:
    """Each event's step, from 1. A tool's result has its call's, and one not shown has None."""
    numbers: list[int | None] = []
    waiting: dict[str, list[int]] = {}
    last = 0
    for event in events:
        kind, data = (event.get("type"), event.get("data")) if isinstance(event, dict) else ("", {})
        data = data if isinstance(data, dict) else {}
        if kind in ("tool_call", "tool_result"):
            call = f"{event.get('agentId')} {data.get('toolCallId') or data.get('toolName')}"
            if kind == "tool_call":
                waiting.setdefault(call, []).append(last + 1)
            elif waiting.get(call):
                numbers.append(waiting[call].pop(0))
                continue
        elif kind in _BOOKKEEPING or (kind in _MESSAGES and data.get("content") == ""):
            numbers.append(None)
            continue
        last += 1
        numbers.append(last)
    return numbers
