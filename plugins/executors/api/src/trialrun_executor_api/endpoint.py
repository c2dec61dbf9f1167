"""Which model a trial talks to, and where."""

import os

from pydantic import ValidationError

from trialrun_core import ExecutorContext, ProviderSettings, SetupError
from trialrun_core.outcomes import BlockedError

KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
_ADDRESSES = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}


def find_endpoint(ctx: ExecutorContext) -> tuple[ProviderSettings, str]:
    """The endpoint and the model. Raises `SetupError` if either, or the key, is missing."""
    endpoint: ProviderSettings | None = ctx.config.provider
    model = ctx.model or (endpoint and (endpoint.model_id or endpoint.wire_model))
    if not model:
        raise SetupError(
            "the api executor has no default model; pass --model or set defaults.model"
        )
    endpoint = endpoint or _makers_own(model)
    endpoint.credential()
    return endpoint, model


def maker_of(model: str) -> str:
    return "anthropic" if model.startswith("claude") else "openai"


def _makers_own(model: str) -> ProviderSettings:
    kind = maker_of(model)
    key, address = f"{kind.upper()}_API_KEY", f"{kind.upper()}_BASE_URL"
    if not os.environ.get(key):
        raise BlockedError(
            f'no key for model "{model}"; export {key}, '
            "or name an endpoint in defaults.executor.config.provider"
        )
    block = {"type": kind, "baseUrl": os.environ.get(address) or _ADDRESSES[kind], "apiKeyEnv": key}
    # It keeps a model's reasoning from one tool call to the next.
    if block["baseUrl"] == _ADDRESSES["openai"]:
        block["wireApi"] = "responses"
    try:
        return ProviderSettings.model_validate(block)
    except ValidationError:
        raise SetupError(f"{address} must be an http(s) URL without a user or password") from None
