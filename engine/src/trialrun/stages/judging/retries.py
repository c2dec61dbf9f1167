"""Trying again after a rate limit, a dropped connection or a timeout."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from trialrun.stages.judging.host import JudgeHost
from trialrun_core import GraderError
from trialrun_core.outcomes import LONGEST_WAIT

T = TypeVar("T")

ATTEMPTS = 4


def _transient(error: BaseException | None) -> BaseException | None:
    while error and getattr(error, "retryable", False) is not True:
        error = error.__cause__
    return error


async def with_retries(attempt: Callable[[], Awaitable[T]], host: JudgeHost) -> T:
    import tenacity

    backoff = tenacity.wait_exponential() + tenacity.wait_random(0, 0.5)

    def cause(state: tenacity.RetryCallState) -> BaseException | None:
        return _transient(state.outcome.exception()) if state.outcome else None

    def wait(state: tenacity.RetryCallState) -> float:
        asked: float | None = getattr(cause(state), "retry_after", None)
        return backoff(state) if asked is None else min(asked, LONGEST_WAIT)

    def report(state: tenacity.RetryCallState) -> None:
        if getattr(cause(state), "rate_limited", False):
            host.on_rate_limit(getattr(cause(state), "retry_after", None))

    retrying = tenacity.AsyncRetrying(
        retry=lambda state: cause(state) is not None,
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=wait,
        after=report,
    )
    try:
        return await retrying(attempt)
    except tenacity.RetryError as error:
        # Without its cause, so that no caller takes it for transient and tries yet again.
        raise GraderError(f"{error.last_attempt.exception()} (tried {ATTEMPTS} times)") from None
