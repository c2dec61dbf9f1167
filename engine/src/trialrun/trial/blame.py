"""Whose failure it was, and whether trying again could help."""

import errno

from trialrun.base.text import cut_middle, storable
from trialrun.record.errors import RecordError
from trialrun.stages.execute.agent import AgentTimeout
from trialrun_core import Blame, SetupError, TrialrunError
from trialrun_core.loader import describe_exception


def blame_for(error: BaseException, stage: Blame) -> Blame:
    """Raises `RecordError` if our own work ran out of disk: every later trial would too."""
    if isinstance(error, RecordError):
        raise error
    if isinstance(error, AgentTimeout):
        return "timeout"
    if isinstance(error, SetupError):
        return "setup"
    if (
        stage != "agent"
        and isinstance(error, OSError)
        and error.errno in (errno.ENOSPC, errno.EDQUOT)
    ):
        raise RecordError(f"the disk is full: {error}") from error
    expected = isinstance(error, TrialrunError | OSError)
    return stage if expected or stage == "agent" else "harness"


def message_for(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    text = str(error) if isinstance(error, TrialrunError | OSError) else describe_exception(error)
    return storable(cut_middle(text, 8000))


def transient_cause(error: BaseException | None, depth: int = 10) -> BaseException | None:
    """The first error in the chain that says whether to retry decides."""
    if error is None or depth == 0 or isinstance(error, AgentTimeout):
        return None
    if isinstance(retryable := getattr(error, "retryable", None), bool):
        return error if retryable else None
    inner = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return transient_cause(inner, depth - 1)
