"""Mark each model round trip, and count its tokens once.

A reply arrives as one message per block, each with the usage of the stream's opening event. The
true output count follows in a stream event, which a subagent's replies lack. So at the end of a
prompt the count is squared with Claude Code's own totals, which cover compaction too.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from trialrun_core import EventData, ExecutorContext, TokenUsage, TurnEnd, TurnStart

Thread = str | None
"""The id of the call that launched a subagent, or None for the main agent."""

# A reply's name for each count, and the totals' name for it.
_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}


@dataclass
class _Round:
    id: str
    message_id: str | None = None
    model: str = ""
    usage: dict[str, int] = field(default_factory=dict)
    counted: bool = False


class Rounds:
    def __init__(self, ctx: ExecutorContext, emit: Callable[[EventData, Thread], None]) -> None:
        self._ctx = ctx
        self._emit = emit
        self._ids = itertools.count()
        self._open: dict[Thread, _Round] = {}
        self._counted: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._estimated: dict[str, Thread] = {}
        """For each model, the last thread whose output count was only an opening value."""
        self._dollars: float | None = None

    def current(self, thread: Thread) -> str | None:
        return self._open[thread].id if thread in self._open else None

    def request(self, thread: Thread) -> None:
        if thread not in self._open or self._open[thread].message_id:
            self.end(thread)
            self._open[thread] = _Round(str(next(self._ids)))
            self._emit(TurnStart(turn_id=self._open[thread].id), thread)

    def reply(self, thread: Thread, message_id: str | None, model: str, usage: Any) -> None:
        if thread not in self._open or self._open[thread].message_id != message_id:
            self.request(thread)
            current = self._open[thread]
            current.message_id, current.model, current.usage = message_id, model, _counts(usage)

    def count(self, thread: Thread, final: Any = None) -> None:
        """Record the open round's tokens. Without `final`, they are the opening values."""
        current = self._open.get(thread)
        if current is None or current.counted or not current.message_id:
            return
        current.counted = True
        if final is None:
            self._estimated[current.model] = thread
            self._ctx.describe(usage_partial=True)
        self._record(thread, current.model, current.usage | _counts(final))

    def end(self, thread: Thread) -> None:
        self.count(thread)
        if ended := self._open.pop(thread, None):
            self._emit(TurnEnd(turn_id=ended.id), thread)

    def end_all(self) -> None:
        for thread in list(self._open):
            self.end(thread)

    def square(self, totals: Mapping[str, Mapping[str, Any]]) -> None:
        """Record what Claude Code's running totals hold beyond what was counted."""
        if not totals:
            return
        whole = {
            model: Counter({key: used.get(name, 0) for key, name in _COUNTS.items()})
            for model, used in totals.items()
        }
        self.price(totals)
        # A reply may name its model otherwise than the totals do, so the sum is the bound.
        missing = sum(whole.values(), Counter()) - sum(self._counted.values(), Counter())
        for model in sorted(whole, key=lambda name: name not in self._counted):
            if extra := (whole[model] - self._counted[model]) & missing:
                missing -= extra
                self._record(self._estimated.get(model), model, extra)
        self._estimated.clear()
        self._ctx.describe(usage_partial=False)

    def price(self, totals: Mapping[str, Mapping[str, Any]]) -> None:
        """Take Claude Code's cost so far. It stands for the tokens that are recorded next, too."""
        # Claude Code guesses the price of a model that it does not know.
        known = totals and all(used.get("costBasis") != "unknown" for used in totals.values())
        self._dollars = sum(used["costUSD"] for used in totals.values()) if known else None
        self._ctx.describe(cost_usd=self._dollars)

    def _record(self, thread: Thread, model: str, usage: Mapping[str, int]) -> None:
        self._counted[model].update(usage)
        fresh, output, read, written = (usage.get(key, 0) for key in _COUNTS)
        event = TokenUsage(
            model=model,
            input_tokens=fresh + read + written,
            output_tokens=output,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        self._emit(event, thread)
        self._ctx.describe(cost_usd=self._dollars)


def _counts(usage: Any) -> dict[str, int]:
    # A closing event may give 0 or null for what the opening one has told.
    return {key: usage[key] for key in _COUNTS if usage and usage.get(key)}
