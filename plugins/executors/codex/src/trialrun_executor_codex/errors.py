"""Tell a failure that is worth retrying from a final one."""

import json
import re
from contextlib import suppress

from trialrun_core import AgentError, SetupError, TransientError, TrialrunError
from trialrun_executor_codex.connection import Document

_TRANSIENT = {
    "serverOverloaded",
    "internalServerError",
    "flexUnavailable",
    "httpConnectionFailed",
    "responseStreamConnectionFailed",
    "responseStreamDisconnected",
    "responseTooManyFailedAttempts",
}
# Codex files some failures under "other", and tells them apart only in its message.
_STATUS = re.compile(r"unexpected status (\d{3})")
_DROPPED = re.compile(r"stream disconnected|request timed out|Connection failed")


def start_failure(message: str) -> TrialrunError:
    # With a ChatGPT login, Codex asks the service about the account before anything else.
    unreachable = re.search(r"routing discovery (failed|timed out)", message)
    return (TransientError if unreachable else SetupError)(f"Codex could not start: {message}")


def failure(error: Document, login_hint: str) -> TrialrunError:
    message = error.get("message", "the turn failed")
    kind, status = error.get("codexErrorInfo"), None
    if isinstance(kind, dict):
        ((kind, details),) = kind.items()
        status = details.get("httpStatusCode")
    if found := _STATUS.match(message):
        status = int(found[1])
    with suppress(ValueError, LookupError, TypeError):  # For a 400, it is the response's body.
        message = str(json.loads(message)["error"]["message"])
    text = f"Codex: {message}"
    if kind == "unauthorized" or status == 401:
        return SetupError(f"{text}; {login_hint}")
    if kind == "rateLimitExceeded" or (status == 429 and kind != "usageLimitExceeded"):
        return TransientError(text, rate_limited=True)
    if (
        (status == 408 or status >= 500)
        if status
        else kind in _TRANSIENT or _DROPPED.match(message)
    ):
        return TransientError(text)
    return AgentError(text)
