"""Keeping an unruly agent's events storable, and their memory bounded."""

from typing import Any

from pydantic_core import PydanticSerializationError

from trialrun.base.text import cut_middle, storable
from trialrun_core import Event, TokenUsage, UnknownEvent, parse_event

MAX_TEXT = 2 << 20
_FULL_TEXT_BUDGET = 16 << 20
_SHORT_TEXT = 2000
_TOTAL_BUDGET = 24 << 20
_EVENT_COST = 400  # An event in memory is larger than its JSON.
_MAX_DEPTH = 100  # The record's reader takes 200.
_LARGEST_NUMBER = 10**12  # Over any real call, and small enough to add up, price and store.


def countable(call: TokenUsage) -> TokenUsage:
    """The same object, unless a number in it is absurd. That one becomes the largest we count."""
    changes: dict[str, Any] = {
        name: type(value)(_LARGEST_NUMBER)
        for name, value in call
        if isinstance(value, int | float) and value > _LARGEST_NUMBER
    }
    if call.cost and not abs(call.cost.amount) < 2**63:
        changes["cost"] = None
    return call.model_copy(update=changes) if changes else call


class Bounds:
    def __init__(self) -> None:
        self.cut = False
        self._used = 0

    def fit(self, event: Event) -> Event | None:
        """The event, shortened if need be. None once there is no room at all."""
        if self._used > _TOTAL_BUDGET:
            self.cut = True
            return None
        limit = MAX_TEXT if self._used < _FULL_TEXT_BUDGET else _SHORT_TEXT
        try:
            data = event.to_json()
        except (PydanticSerializationError, ValueError):
            data = b""
        if not data or len(data) > limit or data.count(b"[") + data.count(b"{") > _MAX_DEPTH:
            if isinstance(event, UnknownEvent):
                event = UnknownEvent(**self._clean(dict(event), limit, 0))
            else:
                fields = self._clean(dict(event.data), limit, 0)
                event = parse_event({**dict(event), "data": fields})
            data = event.to_json()
        if len(data) > _FULL_TEXT_BUDGET:
            self.cut = True
            return None
        self._used += len(data) + _EVENT_COST
        return event

    def _clean(self, value: Any, limit: int, depth: int) -> Any:
        if value is None or isinstance(value, int | float):
            return value
        if depth > _MAX_DEPTH:
            self.cut = True
            return "[… trialrun cut deeper levels …]"
        if hasattr(value, "model_dump"):
            value = value.model_dump()
        if isinstance(value, dict):
            return {storable(str(k)): self._clean(v, limit, depth + 1) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [self._clean(item, limit, depth + 1) for item in value]
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        self.cut |= len(text) > limit
        return storable(cut_middle(text, limit))
