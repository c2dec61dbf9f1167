"""Take a failure's status and codes out of Codex's account of it."""

import json
import re
from contextlib import suppress

from trialrun_core import SetupError, TransientError, TrialrunError, outcomes
from trialrun_executor_codex.connection import Document

# Codex files some failures under "other", and tells them apart only in its message.
_STATUS = re.compile(r"unexpected status (\d{3})")
_INCOMPLETE = re.compile(r"Incomplete response returned, reason: (\w+)")


def start_failure(message: str) -> TrialrunError:
    # With a ChatGPT login, Codex asks the service about the account before anything else.
    unreachable = re.search(r"routing discovery (failed|timed out)", message)
    return (TransientError if unreachable else SetupError)(f"Codex could not start: {message}")


def failure(error: Document, limits: Document, login_hint: str) -> TrialrunError:
    """`limits` is the latest state of the account's usage windows."""
    message = error.get("message", "the turn failed")
    if found := _INCOMPLETE.search(message):
        notice = outcomes.ending(found[1]) or outcomes.ending("incomplete", found[1])
        assert notice
        return outcomes.RefusalError(notice)
    kind, status = error.get("codexErrorInfo"), None
    if isinstance(kind, dict):
        ((kind, details),) = kind.items()
        status = details.get("httpStatusCode")
    if found := _STATUS.match(message):
        status = int(found[1])
    codes = [kind]
    with suppress(ValueError, LookupError, TypeError):  # For a 400, it is the response's body.
        body = json.loads(message)["error"]
        message, status = str(body["message"]), status or 400
        codes += [body.get("code"), body.get("type")]
    return outcomes.failure(
        f"Codex: {message}",
        status=status,
        codes=codes,
        resets_at=_reset(limits) if kind == "usageLimitExceeded" else None,
        login_hint=login_hint,
    )


def _reset(limits: Document) -> float | None:
    windows = [limits.get(name) or {} for name in ("primary", "secondary")]
    return max(
        (w.get("resetsAt") or 0 for w in windows if w.get("usedPercent", 0) >= 100), default=None
    )
