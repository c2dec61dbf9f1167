"""Start Codex with a home folder of its own, so that nothing personal reaches a trial."""

import importlib.util
import json
import os
import re
from pathlib import Path

import tomli_w

from trialrun_core import ExecutorContext, SetupError
from trialrun_executor_codex.login import Login
from trialrun_executor_codex.servers import server_config, server_paths

NO_CLI = "the Codex CLI is missing; reinstall the package openai-codex"
_NETWORK = re.compile(r"(?i:(https?|no)_proxy)|CODEX_(CA_CERTIFICATE|REFRESH_TOKEN_URL_OVERRIDE)")
_FEATURES = {
    # These bring in what the user has installed, or connected to their account.
    "apps": False,
    "plugins": False,
    "shell_snapshot": False,
    "goals": False,  # A goal would start turns of its own after the last prompt.
    "unbounded_connection_retries": False,  # An outage would look like a slow agent.
    "omit_skill_descriptions": False,
}
_CONFIG = {
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
    "check_for_update_on_startup": False,
    "cli_auth_credentials_store": "file",
    "approval_policy": "never",
    "sandbox_mode": "danger-full-access",  # Confinement is the backend's job.
    "project_root_markers": [],  # No instructions or skills from above the workspace.
    "allow_login_shell": False,  # A login shell reads the user's profile and resets PATH.
    "features": _FEATURES,
}


def find_cli() -> Path | None:
    package = importlib.util.find_spec("codex_cli_bin")
    cli = Path(package.origin).parent / "bin/codex" if package and package.origin else None
    return cli if cli and cli.is_file() else None


async def temporary_folder(ctx: ExecutorContext) -> str:
    """The one that the trial's programs have, which in a sandbox is not ours."""
    return (await ctx.run('printf %s "${TMPDIR:-/tmp}"', env=ctx.env)).stdout


async def variable_names(ctx: ExecutorContext) -> list[str]:
    """Those that the trial's programs have."""
    if not (ctx.container and ctx.mcp_servers):
        return sorted({*os.environ, *ctx.env})
    return re.findall(r"(?m)^(\w+)=", (await ctx.run(["env"], env=ctx.env)).stdout)


def prepare(ctx: ExecutorContext, login: Login, usual_tmp: str, names: list[str]) -> Path:
    """Fill the trial's CODEX_HOME, and return the launcher of the CLI."""
    if (cli := find_cli()) is None:
        raise SetupError(NO_CLI)
    provider = ctx.config.provider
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
        "mcp_servers": {
            name: server_config(ctx, name, usual_tmp, names) for name in ctx.mcp_servers
        },
        "shell_environment_policy": {
            "inherit": "all",
            "ignore_default_excludes": True,
            "set": {"TMPDIR": usual_tmp},  # Codex's own is too long to hold a socket.
        },
    }
    if ctx.stimulus.user:  # Otherwise request_user_input works only in plan mode.
        config["features"] = {**_FEATURES, "default_mode_request_user_input": True}
    model = (provider.wire_model or ctx.model or provider.model_id) if provider else ctx.model
    chosen = {"model": model, "model_reasoning_effort": ctx.reasoning_effort}
    config |= {key: value for key, value in chosen.items() if value}
    (home / "config.toml").write_text(tomli_w.dumps(config), "utf-8")
    env = {
        **{name: None for name in os.environ if name.startswith("CODEX_")},
        **{name: value for name, value in os.environ.items() if _NETWORK.fullmatch(name)},
        **login.env,
        "CODEX_HOME": str(home),
        "NO_COLOR": "1",
        **ctx.env,
        # Codex does not install `apply_patch` in a home that lies under the temporary folder.
        "TMPDIR": str(temporary),
    }
    return ctx.launcher([str(cli)], env=env, visible=[cli.parents[1], *server_paths(ctx)])
