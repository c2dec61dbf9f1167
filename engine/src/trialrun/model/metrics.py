"""Metrics, added up event by event."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from trialrun_core import (
    AssistantMessage,
    CostUnavailable,
    ErrorNotice,
    Event,
    Metrics,
    ProviderCost,
    SkillActivation,
    TokenUsage,
    ToolCall,
    TurnEnd,
    Usage,
)
from trialrun_core.trajectory import ModelUsage

_NO_USAGE = Usage()


class UsageTally:
    def __init__(self) -> None:
        self.input = self.output = self.cache_read = self.cache_write = self.calls = 0
        self.partial: bool | None = None
        self.dollars: float | None = 0.0
        self._by_model: dict[str, tuple[int, int, int]] = {}
        self._cost: ProviderCost | None = None
        self.cost_is_whole = True

    def add(self, call: TokenUsage) -> None:
        self._add(call, 1)
        self._add_model(call.model, call.input_tokens, call.output_tokens, 1)

    def merge(self, usage: Usage | None) -> None:
        if usage and usage.partial:
            self.partial = True
        if usage and usage.call_count:
            self._add(usage, usage.call_count)
            for model, own in usage.by_model.items():
                self._add_model(model, own.input_tokens, own.output_tokens, own.call_count)

    def _add(self, part: TokenUsage | Usage, calls: int) -> None:
        self.input += part.input_tokens
        self.output += part.output_tokens
        self.cache_read += part.cache_read_tokens or 0
        self.cache_write += part.cache_write_tokens or 0
        self.calls += calls
        if part.cost_usd is None or self.dollars is None:
            self.dollars = None
        else:
            self.dollars += part.cost_usd
        if part.cost is None or (self._cost and self._cost.unit != part.cost.unit):
            self.cost_is_whole = False
        else:
            amount = part.cost.amount + (self._cost.amount if self._cost else 0)
            self._cost = part.cost.model_copy(update={"amount": amount})

    def _add_model(self, model: str, tokens_in: int, tokens_out: int, calls: int) -> None:
        before = self._by_model.get(model, (0, 0, 0))
        self._by_model[model] = before[0] + tokens_in, before[1] + tokens_out, before[2] + calls

    def usage(self) -> Usage:
        if not (self.calls or self.partial or self.dollars):
            return _NO_USAGE
        return Usage(
            input_tokens=self.input,
            output_tokens=self.output,
            total_tokens=self.input + self.output,
            cache_read_tokens=self.cache_read,
            cache_write_tokens=self.cache_write,
            call_count=self.calls,
            by_model={
                model: ModelUsage(input_tokens=own[0], output_tokens=own[1], call_count=own[2])
                for model, own in self._by_model.items()
            },
            cost=self._cost if self.cost_is_whole else None,
            cost_usd=self.dollars if self.calls or self.dollars else None,
            partial=self.partial or None,
        )


class MetricsTally:
    def __init__(self) -> None:
        self.usage = UsageTally()
        self.turns = self._errors = self._simulated = 0
        self._tools: Counter[str] = Counter()
        self._skills: Counter[str] = Counter()

    def add(self, data: object) -> None:
        if isinstance(data, ToolCall):
            self._tools[data.tool_name] += 1
            self._simulated += bool(data.simulated)
        elif isinstance(data, TokenUsage):
            self.usage.add(data)
        elif isinstance(data, TurnEnd):
            self.turns += 1
        elif isinstance(data, SkillActivation):
            self._skills[data.name] += 1
        elif isinstance(data, ErrorNotice):
            self._errors += 1
        elif isinstance(data, CostUnavailable):
            self.usage.cost_is_whole = False

    def metrics(self, wall_time_ms: float) -> Metrics:
        return Metrics(
            token_usage=self.usage.usage(),
            tool_call_count=self._tools.total(),
            tool_call_breakdown=self._tools,
            simulated_tool_call_count=self._simulated,
            skill_activation_count=self._skills.total(),
            skill_activation_breakdown=self._skills,
            turn_count=self.turns,
            wall_time_ms=wall_time_ms,
            error_count=self._errors,
        )


def metrics_of(events: Iterable[Event]) -> Metrics:
    """For stored events, whose wall time is from the first timestamp to the last."""
    tally, stamps = MetricsTally(), []
    for event in events:
        tally.add(event.data)
        if event.timestamp:
            stamps.append(event.timestamp)
    try:
        span = datetime.fromisoformat(stamps[-1]) - datetime.fromisoformat(stamps[0])
    except (IndexError, TypeError, ValueError):
        return tally.metrics(0)
    return tally.metrics(max(0, round(span.total_seconds() * 1000)))


def last_answer(events: Iterable[Event]) -> str:
    """The last assistant message that is not blank."""
    said = (
        event.data for event in reversed(list(events)) if isinstance(event.data, AssistantMessage)
    )
    return next((message.content for message in said if message.content.strip()), "")
