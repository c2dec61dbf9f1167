"""How a trial reaches a model: the provider block, or the login part of the user's own setup."""

import json
import os
import time
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from trialrun_core import ProviderSettings, Requirement, SetupError
from trialrun_core.outcomes import BlockedError

HOW_TO_LOG_IN = (
    "set CODEX_API_KEY or OPENAI_API_KEY, run `codex login` (stored in a file, not a keyring), "
    "or give the executor a provider block"
)
_ENDPOINT_KEYS = (
    "model_provider",
    "model_providers",
    "openai_base_url",
    "chatgpt_base_url",
    "forced_chatgpt_workspace_id",
)


@dataclass(frozen=True)
class Login:
    source: str | None
    """What `trialrun doctor` calls it. None if there is nothing to log in with."""
    config: dict[str, Any]
    """For the trial's config.toml."""
    env: dict[str, str] = field(default_factory=dict)
    key: str | None = None
    tokens: Path | None = None
    """The user's auth.json."""


def provider_login(provider: ProviderSettings) -> Login:
    url, headers = provider.base_url.rstrip("/"), dict(provider.headers)
    version = provider.azure and provider.azure.api_version
    azure = provider.type == "azure"
    if azure and not urlsplit(url).path:
        url += "/openai" if version else "/openai/v1"
    if credential := provider.credential():
        if azure and not provider.bearer_token_env:
            headers["api-key"] = credential
        else:
            headers["Authorization"] = f"Bearer {credential}"
    endpoint = {
        "name": "Azure" if azure else "provider",
        "base_url": url,
        "http_headers": headers,
        "query_params": {"api-version": version} if version else {},
        "supports_websockets": provider.transport == "websockets",
    }
    config: dict[str, Any] = {"model_provider": "spec", "model_providers": {"spec": endpoint}}
    if provider.max_prompt_tokens:
        config["model_context_window"] = provider.max_prompt_tokens
    return Login("the provider block", config)


def routing() -> list[str]:
    """The user's settings that choose the service."""
    own = _read(_home() / "config.toml")
    name = own.get("model_provider", "openai")
    endpoint = own.get("model_providers", {}).get(name, {})
    return [name, endpoint.get("base_url", ""), own.get("openai_base_url", "")]


def user_login() -> Login:
    home = _home()
    own = _read(home / "config.toml")
    config = {key: own[key] for key in _ENDPOINT_KEYS if key in own}
    name = config.get("model_provider", "openai")
    endpoint = config.get("model_providers", {}).get(name, {})
    variables = (endpoint.get("env_key", ""), *endpoint.get("env_http_headers", {}).values())
    env = {variable: os.environ[variable] for variable in variables if variable in os.environ}
    if name != "openai" and not endpoint.get("requires_openai_auth"):
        if (variable := endpoint.get("env_key")) and not env.get(variable):
            raise BlockedError(f'your Codex provider "{name}" needs {variable}; export it')
        return Login(f'your Codex provider "{name}"', config, env)
    if not os.environ.get("CODEX_API_KEY") and _holds_login(home / "auth.json"):
        return Login("your Codex login", config, env, tokens=home / "auth.json")
    for variable in ("CODEX_API_KEY", "OPENAI_API_KEY"):
        if key := os.environ.get(variable):
            return Login(variable, config, env, key=key)
    return Login(None, config, env)


def login_requirement() -> Requirement:
    try:
        source = user_login().source
    except SetupError as error:
        return Requirement(what="a login or key", met=False, detail=str(error))
    return Requirement(what="a login or key", met=bool(source), detail=source or HOW_TO_LOG_IN)


def _home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").absolute()


def _holds_login(path: Path) -> bool:
    for pause in (0.1, 0):  # Codex empties the file before it writes a renewed token.
        try:
            stored = dict(json.loads(path.read_bytes()))
        except FileNotFoundError:
            return False
        except (OSError, ValueError, TypeError):
            time.sleep(pause)
        else:
            return any(stored[key] for key in stored.keys() - {"auth_mode", "last_refresh"})
    raise SetupError(f"cannot read the login from {path}; run `codex login`")


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot read the login from {path}: {error}; repair the file") from None
