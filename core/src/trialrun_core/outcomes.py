"""The one table of how a model's reply can end, and of what a service's failure means.

Executors and providers pass on what the service said, in the service's own words.
"""

import math
import re
import time
from collections.abc import Iterable, Mapping

from trialrun_core.errors import AgentError, SetupError, TransientError, TrialrunError
from trialrun_core.events import ErrorNotice
from trialrun_core.model_names import same_model
from trialrun_core.waits import number, wait_asked

__all__ = [
    "BlockedError",
    "RefusalError",
    "empty_ending",
    "ending",
    "failure",
    "same_model",
    "split_reasoning",
]

LONGEST_WAIT = 600.0
"""Seconds. A limit that lifts later than this is not waited for."""

ENDINGS = {
    "refusal": "the model refused",
    "content_filter": "a content filter stopped the reply",
    "schema_failure": "the reply did not fit its schema",
    "output_limit": "the reply was cut off",
    "reply_error": "the reply ended in an error",
}

# Stop reasons and error codes, from the vendors' SDKs and the common gateways.
_CODES = {
    "refusal": "refusal cyber_policy bio_policy misalignment_policy_violation invalid_prompt",
    "content_filter": """content_filter content_filtered content_policy_violation safety
        image_content_policy_violation responsible_ai_policy_violation guardrail_intervened
        prohibited_content recitation blocklist""",
    "schema_failure": "schema_failure schema_enforcement_failed malformed_function_call",
    "output_limit": """output_limit length max_tokens max_output_tokens max_messages incomplete
        max_turn_requests model_length model_context_window_exceeded reasoning_deadline_exceeded""",
    "reply_error": "reply_error error abort server_timeout insufficient_system_resource",
    "spent": """insufficient_quota quota quota_exceeded credit_balance_exhausted billing_error
        billing_not_active billing_hard_limit_reached usage_limit_exceeded usage_limit_reached
        usage_not_included organization_usage_limit_exceeded organization_spend_limit_exceeded
        project_spend_limit_exceeded api_key_spend_limit_exceeded enforced_spend_limit_reached
        contract_spend_limit_reached linked_organization_spend_limit_reached budget_exceeded
        linked_organization_billing_unavailable workspace_member_credits_depleted
        workspace_owner_credits_depleted workspace_member_usage_limit_reached
        workspace_owner_usage_limit_reached user_weekly_rate_limited session_quota_exceeded
        billing_not_configured""",
    "key": """authentication authentication_error authentication_failed authorization unauthorized
        invalid_api_key permission_error access_terminated account_deactivated
        organization_on_hold""",
    "model": "model_not_found model_not_supported deployment_not_found unknown_model",
    "limited": "rate_limit rate_limit_error rate_limit_exceeded too_many_requests overloaded_error",
    "passing": """server_error internal_server_error internal_error api_error timeout_error
        request_timeout server_overloaded flex_unavailable policy_capacity_unavailable
        connection_failed http_connection_failed response_stream_connection_failed
        response_stream_disconnected response_too_many_failed_attempts""",
}
_STATUSES = {401: "key", 402: "spent", 404: "model", 408: "passing", 409: "passing"}
_STATUSES |= {429: "limited", 529: "limited"}
# Some services give these no code of their own, and some agents pass on only the message.
_WORDS = {
    "spent": r"credit balance|(insufficient|out of|no) credits|insufficient.quota|spend(ing)? limit"
    r"|exceeded your (\w+ ){0,2}quota|usage limit|hit your (\w+ )?limit|payment required"
    r"|key limit exceeded|budget has been exceeded|insufficient balance",
    "key": r"(invalid|incorrect) (x-)?api.key|api key (is )?not valid|authentication failed"
    r"|api key (has )?expired|security token included in the request is (invalid|expired)",
    "model": r"\bmodel\b.{0,100}\b(not found|(does|may) not exist)|(unknown|no such) model"
    r"|invalid model|not a valid model|model identifier is invalid|have access to the model",
    "certificate": r"certificate.verify.failed|self.signed certificate",
    "too_large": r"request too large",  # A 429 that no wait would cure.
    "content_filter": r"content (management|filtering) policy|flagged (as|by|for)",
}
_WORDS_WITHOUT_STATUS = {
    "limited": r"rate.?limit|too many requests|overloaded",
    "passing": r"timed out|stream disconnected|connection (error|failed|reset|refused|closed)"
    r"|econnreset|econnrefused|socket hang up|service unavailable|internal server error",
}
_ADVICE = {
    "spent": "add credit, or raise the limit",
    "key": "check the key or the login",
    "model": "check the model's name and the endpoint",
    "certificate": "check the endpoint, or name its authority's certificate in SSL_CERT_FILE",
}


def _plain(code: object) -> str:
    """Vendors spell one code as rate_limit, rateLimit and RATE_LIMIT."""
    return str(code).replace("_", "").lower()


_KINDS = {_plain(code): kind for kind, codes in _CODES.items() for code in codes.split()}


class BlockedError(SetupError):
    """Every call to this model would fail alike: spent credit, a bad key, an unknown model.

    The run starts no more trials that need it. `resets_at` is when it lifts, in Unix time.
    """

    retryable = False

    def __init__(self, message: str, *, resets_at: float | None = None) -> None:
        super().__init__(message)
        self.resets_at = resets_at


class RefusalError(AgentError):
    """The service declined this prompt. Raised by an executor, it is no error of the trial's:
    `notice` is recorded, and what the agent did until then is graded."""

    retryable = False

    def __init__(self, notice: ErrorNotice) -> None:
        super().__init__(notice.message)
        self.notice = notice


def ending(reason: str | None, detail: str | None = None) -> ErrorNotice | None:
    """The event to emit for a reply's stop reason, or None if the reply ended well.

    Its `type` is `refusal`, `content_filter`, `schema_failure`, `output_limit` or `reply_error`.
    """
    kind = _KINDS.get(_plain(reason), "")
    return _notice(kind, reason, detail) if kind in ENDINGS else None


def empty_ending(output_tokens: int) -> ErrorNotice | None:
    """The event for a last reply of which the agent showed nothing, given its size less reasoning.

    Some agents drop the text of a refusal. A reply that is really empty takes a token or two.
    """
    detail = f"the agent dropped its {output_tokens} tokens, as it does with a refusal"
    return _notice("reply_error", None, detail) if output_tokens > 5 else None


def _notice(kind: str, code: str | None, detail: str | None) -> ErrorNotice:
    message = f"{ENDINGS[kind]}: {detail}" if detail else ENDINGS[kind]
    return ErrorNotice(message=message, type=kind, code=code)


def failure(
    message: str,
    *,
    status: int | None = None,
    codes: Iterable[object] = (),
    headers: Mapping[str, str] | None = None,
    retry_after: float | None = None,
    resets_at: float | None = None,
    login_hint: str | None = None,
) -> TrialrunError:
    """The error to raise for a failed model call. Give whatever is known of it.

    `codes` are the error's code, type and the like; None and unknown ones are passed over.
    `resets_at` is when a spent allowance returns, in Unix time. The result is a
    `TransientError`, a `BlockedError`, a `RefusalError`, a `SetupError` or an `AgentError`.
    """
    said = {name.lower(): value for name, value in (headers or {}).items()}
    if resets_at is None and said.get("anthropic-ratelimit-unified-status") == "rejected":
        resets_at = number(said.get("anthropic-ratelimit-unified-reset"))
    wait = max(resets_at - time.time(), 0) if resets_at else retry_after
    wait = wait_asked(said, message) if wait is None else wait
    coded = {_KINDS.get(_plain(code)) for code in codes}
    kind = _kind(message, status, coded)
    should_retry = said.get("x-should-retry")

    if kind in ("refusal", "content_filter"):
        return RefusalError(_notice(kind, None, message))
    # Some services word a limit per minute as a spent quota, and then name a short wait.
    if kind == "spent" and wait is not None and (resets_at or "spent" not in coded):
        kind = "limited"
    if should_retry == "true" and not kind:
        kind = "passing"
    message = message.rstrip(". ")
    if kind in ("limited", "passing") and wait is not None and wait > LONGEST_WAIT:
        resets_at = time.time() + min(wait, 1e9)
        when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(math.ceil(resets_at / 60) * 60))
        return BlockedError(f"{message}; the limit lifts at {when}", resets_at=resets_at)
    if kind in _ADVICE:
        return BlockedError(f"{message}; {(kind == 'key' and login_hint) or _ADVICE[kind]}")
    if kind in ("limited", "passing"):
        if should_retry == "false":
            return SetupError(f"{message}; the service says not to try again")
        return TransientError(message, retry_after=wait, rate_limited=kind == "limited")
    if status == 403:  # A firewall may object to one prompt alone, so other trials go on.
        return SetupError(f"{message}; {login_hint or _ADVICE['key']}")
    return AgentError(message)


def _kind(message: str, status: int | None, coded: set[str | None]) -> str | None:
    """The more particular sign wins: spent credit often comes as a rate limit's 429."""

    def worded(table: Mapping[str, str]) -> str | None:
        return next((k for k, words in table.items() if re.search(words, message, re.I)), None)

    for kind in ("refusal", "content_filter", "spent", "key", "model"):
        if kind in coded:
            return kind
    if status and status >= 500:
        return None if status == 501 else _STATUSES.get(status, "passing")
    if found := worded(_WORDS):
        return found
    if status and status >= 300:
        return _STATUSES.get(status)
    by_code = next((kind for kind in ("limited", "passing") if kind in coded), None)
    return by_code or worded(_WORDS_WITHOUT_STATUS)


def split_reasoning(text: str) -> tuple[str, str]:
    """The reasoning that a model wrote in `<think>` tags before its answer, and the answer."""
    thoughts = []
    while opened := re.match(r"\s*<(think|thinking)>", text):
        thought, _, text = text[opened.end() :].partition(f"</{opened[1]}>")
        thoughts.append(thought.strip())
    # Some chat templates put the opening tag in the prompt.
    closed = None if thoughts else re.search(r"^</think>[ \t]*\r?$", text, re.M)
    if closed and "<think>" not in text[: closed.start()]:
        thoughts, text = [text[: closed.start()].strip()], text[closed.end() :]
    return "\n\n".join(thoughts), text.lstrip() if thoughts else text
