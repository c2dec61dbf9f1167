import pytest

from trialrun_core.model_names import needs_responses, same_model


@pytest.mark.parametrize(
    ("asked", "answered", "same"),
    [
        ("gpt-4o", "gpt-4o-2024-08-06", True),
        ("gpt-4", "gpt-4-0613", True),
        ("gpt-3.5-turbo", "gpt-35-turbo", True),
        ("gpt-5.6", "openai/gpt-5.6-sol", True),
        ("sonnet", "claude-sonnet-5", True),
        ("claude-sonnet-4-0", "claude-sonnet-4-20250514", True),
        ("claude-opus-4-6[1m]", "claude-opus-4-6", True),
        ("anthropic/claude-sonnet-4.5", "anthropic/claude-4.5-sonnet-20250929", True),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5@20250929", True),
        ("qwen2.5", "qwen2.5:latest", True),
        ("gpt-5.4", "gpt-5.4-mini", False),
        ("gpt-5.4-mini", "gpt-5.4", False),
        ("gpt-4", "gpt-4o", False),
        ("o3", "o4-mini", False),
        ("claude-opus-5", "claude-opus-4-8", False),
        ("claude-opus-5", "claude-sonnet-5", False),
        ("grok-4", "grok-4-fast", False),
        ("gpt-5", "gpt-5-chat-latest", False),
        ("gpt-4o-prod", "gpt-4o-mini", False),
        ("gpt-4o-prod", "gpt-4o-2024-08-06", None),
        ("gpt-4.1-mini-eu", "gpt-4.1-mini-2025-04-14", None),
        ("production", "gpt-4o", None),
        ("qwen3", "/models/Qwen3-8B-Q4.gguf", None),
    ],
)
def test_same_model(asked, answered, same):
    assert same_model(asked, answered) is same


def test_which_models_need_the_responses_api():
    assert all(map(needs_responses, ["gpt-5.4", "gpt-6-luna", "gpt-5.1-codex-max", "o3-pro"]))
    assert not any(map(needs_responses, ["gpt-5.2", "gpt-4o", "gpt-oss-20b", "openai/gpt-5.6"]))
