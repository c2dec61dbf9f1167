"""Starting the agent in an empty home folder, with only the trial's skills and the user's login."""

import asyncio
import os
import shlex
import shutil
from asyncio.subprocess import Process
from pathlib import Path

from trialrun_core import ExecutorContext, SetupError
from trialrun_core.outcomes import BlockedError
from trialrun_executor_acp.config import AcpConfig, package_of

__all__ = ["MODEL_MARK", "opencode_login", "start_agent"]

MODEL_MARK = "{model}"

# Each would lead an agent back to the user's own settings.
_PERSONAL = (
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"),
    *("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_CONFIG_CONTENT", "OPENCODE_PERMISSION"),
    "OPENCODE_DB",
    *("COPILOT_HOME", "COPILOT_CUSTOM_INSTRUCTIONS_DIRS", "COPILOT_SKILLS_DIRS"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"),
)
_OPENCODE_LOGIN = ".local/share/opencode/auth.json"
_OPENCODE_RIPGREP = ".cache/opencode/bin/rg"
_LOGIN_FILES = {"opencode": [_OPENCODE_LOGIN]}
_INHERITED = ("AGENTS.md", "CLAUDE.md", ".agents/skills", ".claude/skills", ".opencode")


async def start_agent(ctx: ExecutorContext) -> Process:
    config: AcpConfig = ctx.config
    home = ctx.scratch / "home"
    (home / config.skills_dir).mkdir(parents=True)
    for skill in ctx.skills:
        (home / config.skills_dir / skill.path.name).symlink_to(skill.path)
    logins = _link_logins(config, home, only_named=bool(ctx.container))
    if not ctx.container:
        _warn_of_parents(ctx)

    for name in config.pass_env:
        if name not in os.environ:
            raise BlockedError(f"config.pass_env names {name}, which is unset; export it")
    env = {
        **dict.fromkeys(_PERSONAL),
        "HOME": str(home),
        **await _fit_opencode_to_image(ctx, home),
        **{name: os.environ[name] for name in config.pass_env},
        **config.env,
        **ctx.env,
    }
    argv = _argv(ctx, env.get("PATH"))
    servers = [word for s in ctx.mcp_servers.values() for word in (s.command, s.cwd, *s.args)]
    named = [Path(w) for w in (*argv, *servers) if w and w.startswith("/") and os.path.exists(w)]
    visible = [*named, package_of(Path(argv[0])), *logins, *ctx.attachments]
    try:
        return await ctx.spawn(argv, env=env, visible=visible)
    except OSError as error:
        raise SetupError(f"cannot start the ACP agent {argv[0]}: {error.strerror}") from None


async def _fit_opencode_to_image(ctx: ExecutorContext, home: Path) -> dict[str, str]:
    """Lend it ripgrep, and return variables that give its commands the image's HOME back."""
    if not (ctx.container and Path(ctx.config.command[0]).name == "opencode"):
        return {}
    done = await ctx.run('printf %s "$HOME"; command -v rg >/dev/null', env=ctx.env)
    script = ctx.scratch / "home.sh"
    script.write_text(f"export HOME={shlex.quote(done.stdout)}; unset BASH_ENV\n")
    # It loads no skill without one, and would download one in each trial.
    if done.exit_code and (ours := shutil.which("rg")):
        (lent := home / _OPENCODE_RIPGREP).parent.mkdir(parents=True)
        await asyncio.to_thread(shutil.copy, ours, lent)
        done = await ctx.run(["/bin/sh", "-c", '"$0" -V || ! rm "$0"', str(lent)])
    if done.exit_code and ctx.skills:
        ctx.warn("OpenCode must download ripgrep to load a skill; add ripgrep to the image")
    return {"BASH_ENV": str(script)}


def opencode_login(ctx: ExecutorContext) -> Path:
    """The link to it in the trial's home, which is absent for other agents."""
    return ctx.scratch / "home" / _OPENCODE_LOGIN


def _argv(ctx: ExecutorContext, search_path: str | None) -> list[str]:
    words = []
    for word in ctx.config.command:
        if MODEL_MARK in word and not ctx.model:
            raise SetupError(f"config.command has {MODEL_MARK}; set defaults.model or pass --model")
        word = word.replace(MODEL_MARK, ctx.model or "")
        words.append(
            os.path.abspath(ctx.spec_dir / word) if word.startswith(("./", "../")) else word
        )
    program = shutil.which(words[0], path=search_path)
    if not program and ctx.container:
        return words  # The image may have it.
    if not program:
        raise SetupError(
            f'cannot find the ACP agent "{words[0]}"; install it, or correct config.command'
        )
    return [os.path.abspath(program), *words[1:]]


def _link_logins(config: AcpConfig, home: Path, *, only_named: bool) -> list[Path]:
    """OpenCode's file has the keys of all providers, which no stranger's container gets unasked."""
    names = config.login_files
    if names is None:
        names = [] if only_named else _LOGIN_FILES.get(Path(config.command[0]).name, [])
    linked = []
    for name in names:
        source = Path.home() / name
        if name.startswith(".local/share/") and (data := os.environ.get("XDG_DATA_HOME")):
            source = Path(data, name.removeprefix(".local/share/"))
        if source.exists():
            # Not a copy: refreshing a copied token would log the user out.
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).symlink_to(source)
            linked.append(source)
        elif config.login_files:
            raise BlockedError(f"config.login_files names {source}, which is missing; log in first")
    return linked


def _warn_of_parents(ctx: ExecutorContext) -> None:
    """Agents climb from the workspace to a repository's root, and the protocol cannot stop that."""
    if os.path.exists(ctx.workspace / ".git"):
        return
    for path in (folder / name for folder in ctx.workspace.parents for name in _INHERITED):
        if os.path.exists(path):
            ctx.warn(f"the agent may load {path}; keep workspaces outside the folder that holds it")
            return
