"""Counting the steps that an agent took."""

from collections import Counter
from collections.abc import Sequence

from trialrun_core import AssistantMessage, Event, SystemNotice, ToolCall

__all__ = ["count_steps"]

_BOOKKEEPING = {
    "handoff",
    "mode_changed",
    "model_change",
    "model_set",
    "session_limits_changed",
    "task_complete",
}


def count_steps(events: Sequence[Event]) -> Counter[str]:
    """Steps by tool name, system event type, or `response`."""
    steps: Counter[str] = Counter()
    # A message that leads straight into a call is part of that call's step.
    just_spoke: set[str | None] = set()
    for event in events:
        data, agent = event.data, event.agent_id
        if isinstance(data, AssistantMessage):
            steps["response"] += 1
            just_spoke.add(agent)
        elif isinstance(data, ToolCall):
            steps[data.tool_name] += 1
            steps["response"] -= agent in just_spoke
            just_spoke.discard(agent)
        elif isinstance(data, SystemNotice) and data.event_type not in _BOOKKEEPING:
            steps[data.event_type] += 1
            just_spoke.discard(agent)
        elif event.type in ("turn_start", "user_message"):
            # The parent's new turn also ends those of its subagents.
            just_spoke = set() if agent is None else just_spoke - {agent}
    return +steps
