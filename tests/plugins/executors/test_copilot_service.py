"""The real Copilot CLI, logged in to a stand-in for GitHub's service."""

import pytest

from support.model_server import Fail, Reply

PROFILE = "copilot_sdk"
TOKEN = "github_pat_made_up"
pytestmark = pytest.mark.real


@pytest.fixture
def mcp_requests(bench):
    """Serves an account, its one model and GitHub's MCP server, and lists the calls of that."""
    received = []
    limits = {"max_prompt_tokens": 128000, "max_output_tokens": 16000}
    model = {
        **dict.fromkeys(("id", "name"), "gpt-5-mini"),
        **dict.fromkeys(("model_picker_enabled", "is_chat_default", "is_chat_fallback"), True),
        "policy": {"state": "enabled"},
        "supported_endpoints": ["/chat/completions"],
        "capabilities": {"type": "chat", "limits": limits, "supports": {"tool_calls": True}},
    }
    user = {"login": "me", "chat_enabled": True, "endpoints": {"api": bench.model.url}}

    def mcp(request):
        received.append(request)
        return 404, {}

    bench.model.routes |= {
        "/models": lambda _: (200, {"data": [model]}),
        "/copilot_internal/user": lambda _: (200, user),
        "/mcp/readonly": mcp,
    }
    return received


def hosted(bench, model="gpt-5-mini", token=TOKEN, **config):
    url = bench.model.url
    return bench.eval(
        {"prompt": "Hello", "agent_environment": {"env": {"COPILOT_DEBUG_GITHUB_API_URL": url}}},
        env={"COPILOT_OFFLINE": None, "COPILOT_API_URL": url, "COPILOT_GITHUB_TOKEN": token},
        config=config,
        model=model,
    )


@pytest.mark.parametrize("config", [{}, {"github_mcp": True}])
def test_githubs_server_gets_the_token_only_if_asked(bench, mcp_requests, config):
    bench.model.script("Hello", Reply("Hi."))
    run = hosted(bench, **config)
    assert run.trial["trajectory"]["output"] == "Hi."
    assert any(TOKEN in str(request.headers) for request in mcp_requests) is bool(config)


def test_a_model_that_the_plan_lacks_does_not_pass_as_another(bench, mcp_requests):
    bench.model.script("Hello", Reply("Hi."))
    run = hosted(bench, model="claude-opus-4.5")
    assert run.trial["blame"] == "setup" and "check the model's name" in run.trial["error"]


def test_a_spent_week_is_not_retried(bench, mcp_requests):
    bench.model.script("Hello", Fail(429, code="user_weekly_rate_limited", retry_after=9000))
    run = hosted(bench)
    assert (run.trial["blame"], run.trial["attempts"]) == ("setup", 1), run.trial


def test_a_classic_token_is_refused_as_doctor_says(bench, mcp_requests):
    run = hosted(bench, token="ghp_made_up")
    assert run.trial["blame"] == "setup" and "not logged in" in run.trial["error"]
