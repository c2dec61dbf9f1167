"""Counting trials, and the pass rate that every command and report shows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from trialrun_stats.rates import pass_rate, wilson_interval


@dataclass(frozen=True, slots=True, kw_only=True)
class Tally:
    """What came of some planned trials. Those without a verdict stand beside the pass rate."""

    passed: int = 0
    failed: int = 0
    """With those in which the agent timed out."""
    timed_out: int = 0
    """How many of the failures were timeouts."""
    errors: int = 0
    """Errors other than the agent's timeout."""
    ungraded: int = 0
    skipped: int = 0
    unrun: int = 0
    damaged: int = 0
    """Trials whose record cannot be read."""

    @classmethod
    def of(cls, results: Iterable[str] | Counter[str]) -> Self:
        """Count results, each a `trialrun_core.verdicts.Result`."""
        counts = Counter(results)
        tally = cls(
            passed=counts.pop("passed", 0),
            failed=counts.pop("failed", 0) + counts["timed out"],
            timed_out=counts.pop("timed out", 0),
            errors=counts.pop("errored", 0),
            ungraded=counts.pop("ungraded", 0),
            skipped=counts.pop("skipped", 0),
            unrun=counts.pop("not run", 0),
            damaged=counts.pop("damaged", 0),
        )
        if counts:
            raise ValueError(f"{next(iter(counts))!r} is not the result of a trial")
        return tally

    @property
    def judged(self) -> int:
        """Trials that passed or failed."""
        return self.passed + self.failed

    @property
    def missing(self) -> int:
        """Trials that were not skipped, and still have no verdict."""
        return self.errors + self.ungraded + self.unrun + self.damaged

    @property
    def total(self) -> int:
        """Every planned trial."""
        return self.judged + self.missing + self.skipped

    @property
    def pass_rate(self) -> float | None:
        """Passed / (passed + failed), or None if no trial has a verdict."""
        return pass_rate(self.passed, self.failed) if self.judged else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% Wilson interval of the pass rate."""
        return wilson_interval(self.passed, self.judged) if self.judged else None

    @property
    def flaky(self) -> bool:
        """Whether some passed and some failed."""
        return bool(self.passed and self.failed)
