"""The tokens and cost that an ATIF document states."""

from typing import Any

from trialrun.inputs.atif.schema import StepMetrics, Totals
from trialrun_core import TokenUsage, Usage
from trialrun_core.trajectory import ModelUsage


def usage_of(metrics: StepMetrics | None, model: str | None) -> TokenUsage | None:
    if metrics is None:
        return None
    written = metrics.cache_writes
    if {metrics.prompt_tokens, metrics.completion_tokens, metrics.cached_tokens, written} == {None}:
        return None
    return TokenUsage(
        input_tokens=metrics.prompt_tokens or 0,
        output_tokens=metrics.completion_tokens or 0,
        model=model or "unknown",
        cache_read_tokens=metrics.cached_tokens or 0,
        cache_write_tokens=written or 0,
        cost_usd=metrics.cost_usd,
    )


def with_totals(usage: Usage, totals: Totals, model: str, rounds: int) -> Usage:
    """The document's totals, where they show that its steps left something out."""
    written = max(usage.cache_write_tokens or 0, totals.cache_writes or 0)
    usage = usage.model_copy(update={"cache_write_tokens": written})
    stated = {
        "input_tokens": totals.prompt_tokens,
        "output_tokens": totals.completion_tokens,
        "cache_read_tokens": totals.cached_tokens,
    }
    whole = usage.model_copy(update={k: v for k, v in stated.items() if v is not None})
    changes: dict[str, Any] = {"total_tokens": whole.input_tokens + whole.output_tokens}
    if changes["total_tokens"] <= usage.total_tokens:
        known = totals.cost_usd if usage.cost_usd is None else usage.cost_usd
        return usage.model_copy(update={"cost_usd": known})
    changes["cost_usd"] = totals.cost_usd
    if not usage.call_count:
        own = ModelUsage(
            input_tokens=whole.input_tokens, output_tokens=whole.output_tokens, call_count=rounds
        )
        changes |= {"call_count": rounds, "by_model": {model: own}}
    return Usage(**{**dict(whole), **changes})
