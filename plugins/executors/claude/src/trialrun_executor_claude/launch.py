"""Start Claude Code with a config folder of its own, so that nothing personal reaches a trial."""

import glob
import importlib.util
import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trialrun_core import ExecutorContext, SetupError
from trialrun_executor_claude.login import Login, provider_login, user_login, without_unused_clouds

NO_CLI = "claude-agent-sdk bundles no CLI for this platform; put `claude` on PATH"
_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/**")


def find_cli() -> Path | None:
    sdk = importlib.util.find_spec("claude_agent_sdk")
    bundled = sdk and sdk.origin and Path(sdk.origin).with_name("_bundled") / "claude"
    found = bundled if bundled and bundled.is_file() else shutil.which("claude")
    return Path(found).resolve() if found else None


def prepare(ctx: ExecutorContext, visible: Sequence[Path]) -> Path:
    """Fill the trial's config folder, and return the launcher of the CLI."""
    if (cli := find_cli()) is None:
        raise SetupError(NO_CLI)
    login = provider_login(ctx.config.provider) if ctx.config.provider else user_login()
    if ctx.container:
        login = without_unused_clouds(login)
    folder = ctx.scratch / "claude"
    (folder / "skills").mkdir(parents=True)
    folder.chmod(0o700)
    for skill in ctx.skills:
        (folder / "skills" / skill.path.name).symlink_to(skill.path)
    (folder / "settings.json").write_text(json.dumps(login.settings | _hide_outside(ctx)))
    (folder / ".claude.json").write_text(json.dumps(login.account))
    return ctx.launcher([str(cli)], env=_variables(ctx, login, folder), visible=[cli, *visible])


def _variables(ctx: ExecutorContext, login: Login, folder: Path) -> dict[str, str | None]:
    personal = ("CLAUDE", "ANTHROPIC_", "MAX_THINKING_TOKENS", "ENABLE_TOOL_SEARCH")
    return {
        **{name: None for name in os.environ if name.startswith(personal)},
        **login.env,
        "CLAUDE_CONFIG_DIR": str(folder),
        "CLAUDE_CODE_TMPDIR": str(folder / "tmp"),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        # Left alone, it answers with another model after a refusal, or in place of an old one.
        "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
        "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK": "1",
        "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP": "1",
        # The SDK sets these two, but a sandbox passes on only what is listed here.
        "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
        "CLAUDE_CODE_SDK_READS_SESSION_STATE": "1",
        **ctx.env,
    }


def _hide_outside(ctx: ExecutorContext) -> dict[str, Any]:
    """Settings that switch off what Claude Code picks up from the folders above the workspace."""
    if ctx.container:
        return {}  # All that is there is the task's.
    workspace = ctx.workspace.resolve()
    # It looks for skills and subagents no higher than the root of the repository, or HOME.
    searched = []
    for folder in (workspace, *workspace.parents):
        if folder == Path.home().resolve():
            break
        searched.append(folder)
        if (folder / ".git").exists():
            break
    outside = searched[1:]
    staged = {name for skill in ctx.skills for name in (skill.name, skill.path.name)}
    skills = _skills(outside) - _skills([workspace]) - staged
    agents = _agents(outside) - _agents([workspace])
    return {
        "claudeMdExcludes": [
            os.path.join(glob.escape(str(folder)), name)
            for folder in workspace.parents
            for name in _INSTRUCTIONS
            if not (name.endswith("**") and workspace.is_relative_to(folder / ".claude"))
        ],
        "skillOverrides": dict.fromkeys(skills, "off"),
        "permissions": {"deny": [f"Agent({name})" for name in agents]},
    }


def _skills(folders: Sequence[Path]) -> set[str]:
    names: set[str] = set()
    for folder in folders:
        names.update(path.parent.name for path in folder.glob(".claude/skills/*/SKILL.md"))
        commands = folder / ".claude/commands"
        names.update(
            ":".join(path.relative_to(commands).with_suffix("").parts)
            for path in commands.glob("**/*.md")
        )
    return names


def _agents(folders: Sequence[Path]) -> set[str]:
    files = (path for folder in folders for path in folder.glob(".claude/agents/**/*.md"))
    texts = (path.read_text(errors="replace") for path in files if path.is_file())
    names = (re.search(r"^name:(.*)", text, re.MULTILINE) for text in texts)
    return {name[1].strip(" \t'\"") for name in names if name}
