import time
from email.utils import formatdate

import pytest

from trialrun_core import AgentError, SetupError, TransientError
from trialrun_core.outcomes import BlockedError, RefusalError, ending, failure, split_reasoning


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("refusal", "refusal"),
        ("cyberPolicy", "refusal"),
        ("SAFETY", "content_filter"),
        ("schema_enforcement_failed", "schema_failure"),
        ("length", "output_limit"),
        ("error", "reply_error"),
        ("end_turn", None),
        ("rate_limit", None),
        (None, None),
    ],
)
def test_endings(reason, kind):
    notice = ending(reason)
    assert (notice and notice.type) == kind


@pytest.mark.parametrize(
    ("message", "known", "expected"),
    [
        ("x", {"status": 429}, TransientError),
        ("x", {"status": 503}, TransientError),
        ("x", {"status": 200, "codes": ["overloaded_error"]}, TransientError),
        ("x", {"status": 400, "headers": {"X-Should-Retry": "true"}}, TransientError),
        ("Rate limit reached", {}, TransientError),
        ("You exceeded your current quota. Please retry in 3.5s", {"status": 429}, TransientError),
        ("x", {"status": 500, "headers": {"x-should-retry": "false"}}, SetupError),
        ("x", {"status": 403}, SetupError),
        ("x", {"status": 429, "codes": [None, "credit_balance_exhausted"]}, BlockedError),
        ("x", {"status": 429, "codes": ["insufficient_quota"], "retry_after": 1}, BlockedError),
        ("x", {"codes": ["usageLimitExceeded"]}, BlockedError),
        ("Your credit balance is too low", {"status": 400}, BlockedError),
        ("The model `x` does not exist", {"status": 400}, BlockedError),
        ("API key expired. Please renew the API key.", {"status": 400}, BlockedError),
        ("The security token included in the request is expired", {"status": 403}, BlockedError),
        ("You don't have access to the model with that ID.", {"status": 403}, BlockedError),
        ("Key limit exceeded (total limit)", {"status": 403}, BlockedError),
        ("Budget has been exceeded! Current cost: 2", {"status": 429}, BlockedError),
        ("Insufficient Balance", {}, BlockedError),
        ("x", {"status": 401}, BlockedError),
        ("x", {"status": 402}, BlockedError),
        ("x", {"status": 404}, BlockedError),
        ("x", {"status": 400, "codes": ["content_filter"]}, RefusalError),
        ("timed out is no valid value", {"status": 400, "codes": ["api_error"]}, AgentError),
        ("x", {"status": 501}, AgentError),
        ("Request too large for gpt-4o on tokens per min", {"status": 429}, AgentError),
        ("Limit reached. Please try again in 1h7m12.5s.", {"status": 429}, BlockedError),
        ("[SSL: CERTIFICATE_VERIFY_FAILED]", {"codes": ["connection_failed"]}, BlockedError),
        ("x", {}, AgentError),
    ],
)
def test_failures(message, known, expected):
    assert type(failure(message, **known)) is expected


def test_the_wait_is_the_one_that_the_service_names():
    def wait(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return failure("x", status=429, headers=named).retry_after

    assert wait(retry_after_ms="250", retry_after="1") == 0.25
    assert wait(retry_after="300") == 300
    assert 200 < wait(retry_after=formatdate(time.time() + 300, usegmt=True)) <= 300
    assert wait(x_ratelimit_reset_tokens="6m30s", x_ratelimit_remaining_tokens="0") == 390
    assert wait(x_ratelimit_reset_tokens="6m30s", x_ratelimit_remaining_tokens="9") is None
    soon = time.time() + 300
    for reset in (str(soon * 1000), time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(soon))):
        assert 200 < wait(x_ratelimit_reset=reset, x_ratelimit_remaining="0") <= 301
    assert wait(retry_after="soon") is wait(retry_after="nan") is wait() is None


def test_a_limit_that_lifts_much_later_is_not_waited_for():
    unified = "anthropic-ratelimit-unified-"
    headers = {f"{unified}status": "rejected", f"{unified}reset": "2399999990"}
    error = failure("Spent.", status=429, headers=headers)
    assert str(error) == "Spent; the limit lifts at 2046-01-19 18:40 UTC"
    assert error.resets_at == pytest.approx(2399999990, abs=30)
    assert isinstance(failure("x", codes=["quota"], resets_at=time.time() + 30), TransientError)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("<think>Paris? No.</think>\n\nLyon", ("Paris? No.", "Lyon")),
        ("\n<think>Paris, or", ("Paris, or", "")),
        ("Paris? No.\n</think>\n\nLyon", ("Paris? No.", "Lyon")),
        (" Write <think>, then\n</think>", ("", " Write <think>, then\n</think>")),
        ("Close it with </think>.", ("", "Close it with </think>.")),
    ],
)
def test_inline_reasoning(text, parts):
    assert split_reasoning(text) == parts
