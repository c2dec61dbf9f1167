"""What a run has spent, and whether it may start anything more."""

from trialrun.model.prices import has_price, how_to_price
from trialrun_core import Spend, Usage


class Budget:
    def __init__(
        self,
        max_cost: float | None,
        max_tokens: int | None,
        earlier: Spend | None = None,
        elsewhere: Spend | None = None,
    ) -> None:
        """What was spent `elsewhere` counts against the limits, and is no part of `spend`."""
        self._elsewhere = elsewhere or Spend()
        self._max_cost, self._max_tokens, earlier = max_cost, max_tokens, earlier or Spend()
        self._tokens, self._dollars = earlier.total_tokens, earlier.cost_usd
        self._unpriced = dict.fromkeys((*earlier.unpriced_models, *self._elsewhere.unpriced_models))
        self.lost_count = False
        """Events were lost, and any amount of usage may have been among them."""

    @property
    def is_limited(self) -> bool:
        return bool(self._max_cost or self._max_tokens)

    def add(self, tokens: int, dollars: float | None) -> None:
        """One model call, as it happens. Its agent may yet give a price; see `note_unpriced`."""
        self._tokens += tokens
        if dollars is not None:
            self._dollars = (self._dollars or 0) + dollars

    def add_usage(self, usage: Usage | None) -> None:
        if usage:
            self.add(usage.total_tokens, usage.cost_usd)
            self.note_unpriced(usage)

    def note_unpriced(self, usage: Usage | None) -> None:
        if usage and usage.cost_usd is None and usage.total_tokens:
            self._unpriced |= dict.fromkeys(
                [m for m in usage.by_model if not has_price(m)] or usage.by_model or ["unknown"]
            )

    def reached(self) -> str | None:
        tokens = self._tokens + self._elsewhere.total_tokens
        dollars = (self._dollars or 0) + (self._elsewhere.cost_usd or 0)
        if self._max_tokens and tokens >= self._max_tokens:
            return f"it used {tokens:,} tokens, and --max-total-tokens is {self._max_tokens:,}"
        if self._max_cost and dollars >= self._max_cost - 1e-12:
            return f"it spent ${dollars:.4g}, and --max-cost is {self._max_cost:g}"
        if self.lost_count and self.is_limited:
            return "some of an agent's events were lost, so what it spent is unknown"
        if self._max_cost and self._unpriced:
            return (
                f"the price of {', '.join(self._unpriced)} is unknown, so --max-cost cannot hold; "
                f"{how_to_price(next(iter(self._unpriced)))}, and start again, "
                "or resume with --max-cost inf --max-total-tokens N"
            )
        return None

    def spend(self) -> Spend:
        unpriced = tuple(self._unpriced)
        return Spend(total_tokens=self._tokens, cost_usd=self._dollars, unpriced_models=unpriced)
