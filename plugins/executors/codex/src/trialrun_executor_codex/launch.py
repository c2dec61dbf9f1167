"""Start Codex with a home folder of its own, so that nothing personal reaches a trial."""

import importlib.util
import json
import os
from pathlib import Path
from typing import Any

import tomli_w

from trialrun_core import Duration, ExecutorContext, SetupError
from trialrun_executor_codex.login import provider_login, user_login

NO_CLI = "the Codex CLI is missing; reinstall the package openai-codex"
_CONFIG = {
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
    "check_for_update_on_startup": False,
    "cli_auth_credentials_store": "file",
    "approval_policy": "never",
    "sandbox_mode": "danger-full-access",  # Confinement is the backend's job.
    "project_root_markers": [],  # No instructions or skills from above the workspace.
    "allow_login_shell": False,  # A login shell reads the user's profile and resets PATH.
    "shell_environment_policy": {"inherit": "all", "ignore_default_excludes": True},
    "features": {
        # These bring in what the user has installed, or connected to their account.
        "apps": False,
        "plugins": False,
        "shell_snapshot": False,
        "goals": False,  # A goal would start turns of its own after the last prompt.
        "unbounded_connection_retries": False,  # An outage would look like a slow agent.
        "omit_skill_descriptions": False,
    },
}


def find_cli() -> Path | None:
    package = importlib.util.find_spec("codex_cli_bin")
    cli = Path(package.origin).parent / "bin/codex" if package and package.origin else None
    return cli if cli and cli.is_file() else None


def prepare(ctx: ExecutorContext) -> Path:
    """Fill the trial's CODEX_HOME, and return the launcher of the CLI."""
    if (cli := find_cli()) is None:
        raise SetupError(NO_CLI)
    provider = ctx.config.provider
    login = provider_login(provider) if provider else user_login()
    home, temporary = ctx.scratch / "codex", ctx.scratch / "codex-tmp"
    (home / "skills").mkdir(parents=True)
    home.chmod(0o700)
    temporary.mkdir()
    for skill in ctx.skills:
        (home / "skills" / skill.path.name).symlink_to(skill.path)
    if login.tokens:
        # A refresh token works once, so refreshing a copy would log the user out.
        (home / "auth.json").symlink_to(login.tokens)
    elif login.key:
        (home / "auth.json").write_text(json.dumps({"OPENAI_API_KEY": login.key}))
    config = {
        **_CONFIG,
        **login.config,
        "mcp_servers": {name: _server(ctx, name) for name in ctx.mcp_servers},
    }
    model = (provider.wire_model or ctx.model or provider.model_id) if provider else ctx.model
    chosen = {"model": model, "model_reasoning_effort": ctx.reasoning_effort}
    config |= {key: value for key, value in chosen.items() if value}
    (home / "config.toml").write_text(tomli_w.dumps(config), "utf-8")
    env = {
        **{name: None for name in os.environ if _is_personal(name)},
        **login.env,
        "CODEX_HOME": str(home),
        # Codex does not install `apply_patch` in a home that lies under the temporary folder.
        "TMPDIR": str(temporary),
        "NO_COLOR": "1",
        **ctx.env,
    }
    return ctx.launcher([str(cli)], env=env, visible=[cli.parents[1], *_server_paths(ctx)])


def _is_personal(name: str) -> bool:
    network = ("CODEX_CA_CERTIFICATE", "CODEX_REFRESH_TOKEN_URL_OVERRIDE")
    return name.startswith("CODEX_") and name not in network


def _server(ctx: ExecutorContext, name: str) -> dict[str, Any]:
    server = ctx.mcp_servers[name]
    config: dict[str, Any] = {"required": True, "startup_timeout_sec": 60}
    if server.type == "sse":
        raise SetupError(f'MCP server "{name}": Codex cannot use type sse; use http or stdio')
    if server.type == "http":
        config |= {"url": server.url, "http_headers": dict(server.headers)}
    else:
        config |= {
            "command": server.command,
            "args": list(server.args),
            "cwd": str(ctx.workspace / (server.cwd or ".")),
            "env": dict(server.env),
            # Other agents pass on their whole environment. Codex passes what is named.
            "env_vars": sorted({*os.environ, *ctx.env}),
        }
    if timeout := server.timeout:
        config["tool_timeout_sec"] = (
            timeout.seconds if isinstance(timeout, Duration) else timeout / 1000
        )
    return config


def _server_paths(ctx: ExecutorContext) -> list[Path]:
    """What a sandbox must show for the servers to start."""
    words = (word for s in ctx.mcp_servers.values() for word in (s.command, *s.args, s.cwd))
    return [Path(word) for word in words if word and os.path.isabs(word) and os.path.exists(word)]
