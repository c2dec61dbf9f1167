"""The model calls and tool calls in a trajectory's events, with their times."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from trialrun_core import (
    AssistantMessage,
    Event,
    Reasoning,
    TokenUsage,
    ToolCall,
    ToolResult,
)

_EPOCH = datetime.fromtimestamp(0, UTC)


def nanoseconds(timestamp: str | None) -> int | None:
    """None also for a time that cannot be read, since agents may write their own."""
    try:
        moment = datetime.fromisoformat(timestamp or "")
    except ValueError:
        return None
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    count = since // timedelta(microseconds=1) * 1000
    return count if 0 < count < 2**63 else None


@dataclass
class ModelCall:
    agent_id: str | None
    start: int
    end: int
    marked: bool
    """It began with `turn_start`, and so lasts until the turn ends."""
    usage: TokenUsage | None = None
    output: list[AssistantMessage | Reasoning | ToolCall] = field(default_factory=list)
    answered: bool = False
    """A tool has returned, so the model was done before that."""


@dataclass
class ToolUse:
    agent_id: str | None
    start: int
    call: ToolCall
    end: int | None = None
    result: ToolResult | None = None


class Timeline:
    """An event without a time takes that of the one before it."""

    def __init__(self, events: Iterable[Event], start: int) -> None:
        self.end = start
        self._start = start
        self._steps: list[ModelCall | ToolUse] = []
        self._calls: dict[str | None, ModelCall] = {}
        self._idle_since: dict[str | None, int] = {}
        self._waiting: defaultdict[tuple[str | None, str], deque[ToolUse]] = defaultdict(deque)
        now = start
        for event in events:
            now = nanoseconds(event.timestamp) or now
            self.end = max(self.end, now)
            self._add(event, now)

    @property
    def steps(self) -> list[ModelCall | ToolUse]:
        """A message alone is no proof that a model was called."""
        return [s for s in self._steps if isinstance(s, ToolUse) or s.marked or s.usage]

    def _open(self, agent: str | None, now: int, *, marked: bool = False) -> ModelCall:
        start = now if marked else self._idle_since.get(agent, now if agent else self._start)
        call = self._calls[agent] = ModelCall(agent, start, now, marked)
        self._steps.append(call)
        return call

    def _add(self, event: Event, now: int) -> None:
        agent, data = event.agent_id, event.data
        call = self._calls.get(agent)
        if event.type == "turn_start":
            self._open(agent, now, marked=True)
        elif event.type == "turn_end" or (event.type == "user_message" and not event.data.question):
            self._calls.pop(agent, None)
            self._idle_since[agent] = now
            if call and event.type == "turn_end" and not (call.output or call.usage):
                call.end = now
        elif isinstance(data, ToolResult):
            self._idle_since[agent] = now
            if call:
                call.answered = True
            if waiting := self._waiting[agent, data.tool_call_id]:
                use = waiting.popleft()
                use.end, use.result = now, data
        elif isinstance(data, TokenUsage):
            if call is None or call.usage:
                call = self._open(agent, now)
            call.usage = data
            if not call.answered:
                call.end = self._idle_since[agent] = now
        elif isinstance(data, AssistantMessage | Reasoning | ToolCall):
            if call is None or (call.answered and not call.marked):
                call = self._open(agent, now)
            call.output.append(data)
            if not call.answered:
                call.end = now
            if isinstance(data, ToolCall):
                use = ToolUse(agent, now, data)
                self._steps.append(use)
                self._waiting[agent, data.tool_call_id].append(use)
