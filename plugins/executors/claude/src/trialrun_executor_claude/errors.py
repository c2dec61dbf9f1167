"""Gather what Claude Code says of a failed model call, over the messages of one prompt."""

from dataclasses import dataclass

import claude_agent_sdk as sdk

from trialrun_core import TransientError, TrialrunError, outcomes


@dataclass
class Trouble:
    code: str | None = None
    retry_after: float | None = None
    """Claude Code's last wait. It may be its own choice, so it says nothing of the cause."""
    resets_at: float | None = None
    """When a subscription's spent window opens again."""

    def note_limit(self, limit: sdk.RateLimitInfo) -> None:
        self.resets_at = limit.resets_at if limit.status == "rejected" else None

    def failure(self, result: sdk.ResultMessage, login_hint: str) -> TrialrunError:
        said = result.result or "; ".join(result.errors or ()) or result.subtype
        if notice := outcomes.ending(result.stop_reason, said) or outcomes.ending(self.code, said):
            return outcomes.RefusalError(notice)
        # What broke a stream is lost when the second try, which is not streamed, breaks too.
        broke = "malformed response (HTTP 200)" in said
        problem = outcomes.failure(
            f"Claude Code: {said}",
            status=result.api_error_status,
            codes=["response_stream_disconnected" if broke else self.code],
            resets_at=self.resets_at if self.code == "rate_limit" else None,
            login_hint=login_hint,
        )
        if isinstance(problem, TransientError):
            problem.retry_after = problem.retry_after or self.retry_after
        return problem
