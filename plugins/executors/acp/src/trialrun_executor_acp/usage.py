"""Tokens. ACP's usage is a draft, and agents fill it in differently."""

from collections import Counter

from acp.schema import Usage

from trialrun_core import TokenUsage

__all__ = ["Meter"]


class Meter:
    def __init__(self) -> None:
        self.agent = ""
        self.model = "unknown"
        self._complete = True
        self._totals: Counter[str] = Counter()

    @property
    def partial(self) -> bool:
        """Only Copilot is known to count every model call."""
        return not (self._complete and self.agent == "Copilot")

    def read(self, usage: Usage | None) -> list[TokenUsage]:
        """What one prompt added."""
        if usage is None:
            self._complete = False
            return []
        counts = _counts(usage)
        # The draft has totals for the session. OpenCode gives its last model call's alone.
        if self.agent != "OpenCode" and counts >= self._totals:
            counts, self._totals = counts - self._totals, counts
        return [
            TokenUsage(
                input_tokens=counts["input"],
                output_tokens=counts["output"],
                cache_read_tokens=counts["read"],
                cache_write_tokens=counts["write"],
                model=self.model,
            )
        ]


def _counts(usage: Usage) -> Counter[str]:
    """The total shows whether cached and reasoning tokens were counted apart."""
    read, write = usage.cached_read_tokens or 0, usage.cached_write_tokens or 0
    cached, thought = read + write, usage.thought_tokens or 0
    apart = usage.total_tokens - usage.input_tokens - usage.output_tokens
    cached_apart = apart in (cached, cached + thought) or cached > usage.input_tokens
    if cached_apart:
        apart -= cached
    return Counter(
        input=usage.input_tokens + (cached if cached_apart else 0),
        output=usage.output_tokens + (thought if apart >= thought else 0),
        read=read,
        write=write,
    )
