"""Errors whose message is meant for the user. They are shown without a traceback."""

from typing import Literal

Blame = Literal["setup", "agent", "timeout", "grader", "harness"]
"""Whose fault a trial's error was."""


class TrialrunError(Exception):
    """Say where, what, and what to do next."""


class PluginError(TrialrunError):
    """A plugin cannot be found, imported or used."""


class SetupError(TrialrunError):
    """The trial could not start, as when a key is missing or an MCP server fails to launch."""


class AgentError(TrialrunError):
    """The agent failed, and trying again would not help."""


class GraderError(TrialrunError):
    """A grader cannot reach a verdict. This is never a score."""


class TransientError(TrialrunError):
    """A failure worth retrying, such as a rate limit or a dropped connection.

    Any exception with `retryable = True`, on itself or on a cause, is treated alike.
    `retry_after` is the wait in seconds that the service asked for. A rate limit also slows
    the whole worker pool.
    """

    retryable = True

    def __init__(
        self, message: str, *, retry_after: float | None = None, rate_limited: bool = False
    ) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.rate_limited = rate_limited
