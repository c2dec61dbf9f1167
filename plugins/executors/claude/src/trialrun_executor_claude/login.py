"""How a trial reaches a model: the provider block, or the login part of the user's own setup."""

import json
import os
import re
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trialrun_core import ProviderSettings, Requirement, SetupError

HOW_TO_LOG_IN = (
    "set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN, log in with `claude`, "
    "or give the executor a provider block"
)
_KEYS = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
)
_NETWORK = re.compile(
    r"(?i:(https?|no)_proxy)|NODE_EXTRA_CA_CERTS|API_TIMEOUT_MS"
    r"|CLAUDE_CODE_(MAX_RETRIES|CLIENT_(CERT|KEY).*)"
)
_ACCOUNT = re.compile(
    r"ANTHROPIC_(?!MODEL$|SMALL_FAST_MODEL$|BETAS$).*|CLAUDE_CODE_(OAUTH_TOKEN|SKIP_.*_AUTH)"
    r"|CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|ANTHROPIC_.*)"
    r"|AWS_.*|CLOUD_ML_REGION|VERTEX_REGION_.*|GOOGLE_APPLICATION_CREDENTIALS"
)
_ROUTING = re.compile(r"ANTHROPIC_.*(BASE_URL|MODEL)|CLAUDE_CODE_USE_.*")
_CLOUDS = {"AWS_": re.compile("BEDROCK|MANTLE|AWS"), "GOOGLE_": re.compile("VERTEX|GOOGLE")}
_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")


@dataclass(frozen=True)
class Login:
    env: dict[str, str]
    settings: dict[str, Any] = field(default_factory=dict)
    """For the trial's settings.json."""
    account: dict[str, Any] = field(default_factory=dict)
    """For the trial's .claude.json."""


def provider_login(provider: ProviderSettings) -> Login:
    env = _matching(os.environ, _NETWORK)
    env["ANTHROPIC_BASE_URL"] = provider.base_url.rstrip("/").removesuffix("/v1")
    # Claude Code wants a key even where the endpoint does not.
    key = "ANTHROPIC_AUTH_TOKEN" if provider.bearer_token_env else "ANTHROPIC_API_KEY"
    env[key] = provider.credential() or "none"
    if provider.headers:
        lines = (f"{name}: {value}" for name, value in provider.headers.items())
        env["ANTHROPIC_CUSTOM_HEADERS"] = "\n".join(lines)
    if provider.max_output_tokens:
        env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(provider.max_output_tokens)
    return Login(env)


def user_login() -> Login:
    settings = _read(_config_folder() / "settings.json")
    account = _read(Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json")
    env = _matching({**os.environ, **(settings.get("env") or {})}, _NETWORK, _ACCOUNT)
    # Tokens stay where they are. A refresh token works once, so refreshing a copy would log the
    # user out. An empty value means the default folder and keychain entry.
    env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = _token_folder()
    return Login(
        env,
        {key: settings[key] for key in _HELPERS if key in settings},
        {key: account[key] for key in ("primaryApiKey", "oauthAccount") if key in account},
    )


def without_unused_clouds(login: Login) -> Login:
    """A container may be a stranger's, and a cloud's key opens far more than a model."""
    chosen = [name for name in login.env if name.startswith("CLAUDE_CODE_USE_")]
    chosen = [name for name in chosen if _is_on(login.env[name])]
    unused = [keys for keys, switch in _CLOUDS.items() if not any(map(switch.search, chosen))]
    env = {name: value for name, value in login.env.items() if not name.startswith(tuple(unused))}
    return replace(login, env=env)


def _is_on(value: str) -> bool:
    return value.strip().lower() not in ("", "0", "false", "no", "off")


def routing() -> list[str]:
    """The user's settings that choose the service, or the model behind an alias."""
    return sorted(f"{k}={v}" for k, v in user_login().env.items() if _ROUTING.fullmatch(k))


def login_requirement() -> Requirement:
    try:
        found = _find_login()
    except SetupError as error:
        return Requirement(what="a login or key", met=False, detail=str(error))
    return Requirement(what="a login or key", met=bool(found), detail=found or HOW_TO_LOG_IN)


def _find_login() -> str | None:
    """Name the login that a trial would use."""
    login = user_login()
    for name in _KEYS:
        if _is_on(login.env.get(name, "")):
            return name
    if login.settings.get("apiKeyHelper"):
        return "apiKeyHelper"
    # The account's name outlives a logout. Only on macOS may its token be in a keychain.
    in_keychain = sys.platform == "darwin" and login.account.get("oauthAccount")
    stored = login.account.get("primaryApiKey") or in_keychain or _has_tokens()
    return "your Claude Code login" if stored else None


def _has_tokens() -> bool:
    """The same file holds the tokens of MCP servers, which are no login."""
    folder = Path(_token_folder() or Path.home() / ".claude")
    match _read(folder / ".credentials.json").get("claudeAiOauth"):
        case {"refreshToken": str(token)} if token:
            return True
        case {"accessToken": str(token), "expiresAt": int(end) | float(end)}:
            return bool(token) and end > time.time() * 1000
        case {"accessToken": str(token)}:
            return bool(token)
    return False


def _config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def _token_folder() -> str:
    default = os.environ.get("CLAUDE_CONFIG_DIR", "")
    return os.environ.get("CLAUDE_SECURESTORAGE_CONFIG_DIR", default)


def _matching(env: Mapping[str, Any], *patterns: re.Pattern[str]) -> dict[str, str]:
    return {name: str(env[name]) for name in env if any(p.fullmatch(name) for p in patterns)}


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise SetupError(f"cannot read the login from {path}: {error}; repair the file") from None
