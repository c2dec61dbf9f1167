"""Which evidence is not whole. Such evidence never proves an absence, or that a limit held."""

from collections.abc import Iterable

from trialrun_core import Event, EventData, Evidence, ToolCall, ToolResult, Trajectory, UnknownEvent

_KNOWN_TYPES = frozenset(one.tag for one in EventData.__subclasses__() if hasattr(one, "tag"))


def lost_with(dropped: Evidence) -> set[Evidence]:
    """All that is not whole once an executor has dropped a part of `dropped`."""
    if dropped == "events":
        return {"events", "metrics"}  # What never arrived was never counted.
    return {"output", "events"} if dropped == "output" else {dropped}  # It is a message too.


def are_torn(events: Iterable[Event]) -> bool:
    """Whether they show a loss themselves: one that is unreadable, or a result with no call."""
    called = set()
    for event in events:
        data = event.data
        if type(data) is ToolCall:
            called.add(data.tool_call_id)
        elif type(data) is ToolResult:
            if data.tool_call_id not in called:
                return True
        elif type(event) is UnknownEvent and event.type in _KNOWN_TYPES:
            return True
    return False


def losses(trajectory: Trajectory) -> frozenset[Evidence]:
    """Of a live trial or a stored one, whoever recorded it."""
    noted = frozenset(trajectory.alterations.cut if trajectory.alterations else ())
    return noted | lost_with("events") if are_torn(trajectory.events) else noted
