"""How far the run has got."""

from time import monotonic

from trialrun_core import TrialResult
from trialrun_reporting.tally import Outcome, Tally
from trialrun_reporting.text import dollars, duration, plural


class Progress:
    """The reporter's thread writes it, and the live display's thread reads it."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.done = 0
        self.running: dict[str, tuple[str, str, float]] = {}
        """Name, phase and start, by trial id."""
        self._started = monotonic()
        self.tally = Tally()
        self._tokens = 0
        self._cost: float | None = None
        self._unpriced = False

    def add(self, result: TrialResult) -> Outcome:
        self.running.pop(result.item_id, None)
        self.done += 1
        work = None if result.reused_from else result.trajectory
        for usage in (
            *((work.metrics.token_usage, work.user_usage) if work else ()),
            result.judge_usage,
            result.retry_usage,
        ):
            if usage is not None:
                self._tokens += usage.total_tokens
                if usage.cost_usd is not None:
                    self._cost = (self._cost or 0) + usage.cost_usd
                elif usage.total_tokens:
                    self._unpriced = True
        return self.tally.add(result)

    @property
    def elapsed(self) -> str:
        return duration((monotonic() - self._started) * 1000)

    @property
    def fraction(self) -> str:
        return f"{self.done:,}/{max(self.total, self.done):,}"

    @property
    def spend(self) -> str:
        if self._cost is not None:
            return f"{'at least ' if self._unpriced else ''}{dollars(self._cost)}"
        return f"{plural(self._tokens, 'token')}, cost unknown" if self._tokens else ""
