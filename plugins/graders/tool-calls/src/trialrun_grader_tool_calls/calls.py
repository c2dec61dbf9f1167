"""A trajectory's tool calls, each with its result and its place."""

import re
import shlex
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from trialrun_core import Event, GraderError, ToolCall, ToolKind, ToolResult, TurnStart
from trialrun_grading.calls import take_answered
from trialrun_grading.values import as_text
from trialrun_grading.wording import head

__all__ = ["Call", "collect_calls", "kind_from_name"]

_KNOWN_NAMES: dict[ToolKind, str] = {
    "shell": r"(bash|shell|powershell)([._]|$)",
    "read": r"(read|view|str_replace_editor\.view)([._]|$)",
    "edit": r"(apply_patch|create|edit|multiedit|write"
    r"|str_replace_editor\.(create|insert|str_replace|undo_edit))([._]|$)",
    "search": r"(grep|glob|rg)$",
    "fetch": r"web_?fetch$",
    "mcp": r"mcp__",
    "skill": r"skill$",
}


@lru_cache(maxsize=1024)
def kind_from_name(name: str) -> ToolKind | None:
    """The kind of a well-known tool, for records that state none."""
    return next((k for k, known in _KNOWN_NAMES.items() if re.match(known, name, re.I)), None)


@dataclass(slots=True)
class Call:
    name: str
    stated_kind: ToolKind | None
    arguments: Any
    result: ToolResult | None
    step: int
    batch: Hashable
    """Equal for calls that the model made together."""
    event: int

    @property
    def kind(self) -> ToolKind:
        return self.stated_kind or kind_from_name(self.name) or "other"

    def argument(self, key: str) -> str | None:
        value = self.arguments.get(key) if isinstance(self.arguments, dict) else None
        return value if isinstance(value, str) else None

    @property
    def command(self) -> str | None:
        """The text of a shell call, also where the agent gave it as an argv."""
        value = self.arguments.get("command") if isinstance(self.arguments, dict) else None
        if isinstance(value, list) and all(isinstance(word, str) for word in value):
            return shlex.join(value)
        return self.argument("command")

    def __str__(self) -> str:
        return f"{self.name} {head(self.command or as_text(self.arguments), 120)}".rstrip()


def collect_calls(events: Sequence[Event]) -> list[Call]:
    """Raises `GraderError` if the record may have lost a call."""
    calls = []
    steps: dict[str | None, int] = {}
    open_turns: dict[str | None, str] = {}
    waiting: dict[tuple[str | None, str], list[tuple[Call, str]]] = {}
    for index, event in enumerate(events):
        kind = event.type
        if kind == "tool_call":
            data, agent = event.data, event.agent_id
            if not isinstance(data, ToolCall):
                raise GraderError(f"event {index} is a tool_call of the wrong shape")
            step = steps.get(agent, 0)
            # Some agents start their turn ids afresh at each prompt.
            batch = agent, event.turn or 0, data.turn_id or open_turns.get(agent) or step
            call = Call(data.tool_name, data.kind, data.arguments, None, step, batch, index)
            calls.append(call)
            waiting.setdefault((agent, data.tool_call_id), []).append((call, call.name))
        elif kind == "tool_result":
            if not isinstance(result := event.data, ToolResult):
                raise GraderError(f"event {index} is a tool_result of the wrong shape")
            if not (asked := waiting.get((event.agent_id, result.tool_call_id))):
                raise GraderError(
                    f'the result of {result.tool_name or "a tool"} with id "{result.tool_call_id}" '
                    "has no tool_call event before it, so the record of calls is incomplete"
                )
            take_answered(asked, result).result = result
        elif kind == "turn_start":
            start, agent = event.data, event.agent_id
            steps[agent] = steps.get(agent, -1) + 1
            open_turns[agent] = start.turn_id if isinstance(start, TurnStart) else ""
        elif kind == "turn_end":
            open_turns.pop(event.agent_id, None)
    return calls
