"""A stimulus's environment as a Dockerfile, and as the `[environment]` table of task.toml."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from trialrun_core import Environment, McpServer, Stimulus
from trialrun_core.environment import GitClone, GitWorktree
from trialrun_core.export import ExportContext, Part
from trialrun_exporter_harbor.checks import NotExportable
from trialrun_exporter_harbor.verify import TRACKED, files_in

__all__ = ["BASELINE", "VERIFIER", "WORKSPACE", "settings_of", "write_image"]

WORKSPACE = "/app"
BASELINE = "/opt/trialrun/baseline"
VERIFIER = Path(__file__).with_name("verify.py")
_ASSETS = "/assets"
_LIBRARIES = (
    "RUN python3 -c 'import regress, wcmatch' 2>/dev/null"
    " || python3 -m pip install --no-cache-dir 'regress>=2025.5' 'wcmatch>=10'"
)
_BACKGROUND = re.compile(r"(?<![&>|])&(?![&>])|\bnohup\b|\bsetsid\b")


def _run(*argv: str) -> str:
    """In the exec form, a line break, `$` or `<<` in the text adds nothing to the Dockerfile."""
    return "RUN " + json.dumps(argv, ensure_ascii=False).replace("<<", r"\u003c\u003c")


def write_image(ctx: ExportContext, stimulus: Stimulus, folder: Path, *, with_diff: bool) -> None:
    environment = stimulus.environment or Environment()
    lines = [f"FROM {ctx.config.image}", "", "# For the graders' regexes and globs.", _LIBRARIES]
    lines += ["", f"WORKDIR {WORKSPACE}"]
    if isinstance(environment.git, GitClone):
        lines += _clone(environment.git)
    elif isinstance(environment.git, GitWorktree):
        message = f"the task has the files of {environment.git.ref}, and no git history"
        ctx.warn("git-history-dropped", message, stimulus)

    ctx.stage(stimulus, "repository", folder / "workspace")
    tracked = sorted(files_in(folder / "workspace"))
    parts: tuple[Part, ...] = "files", "skills"
    for part in parts:
        ctx.stage(stimulus, part, folder / "workspace")
    lines.append(f"COPY workspace/ {WORKSPACE}/")
    if environment.skills:
        ctx.stage(stimulus, "skills", folder / "skills")
        lines.append("COPY skills/ /skills/")
    if any(file.dest_root == "assets" for file in environment.files):
        ctx.stage(stimulus, "assets", folder / "assets")
        lines += [f"COPY assets/ {_ASSETS}/", f"ENV EVALUATE_ASSETS={_ASSETS}"]
    if not any((folder / "workspace").iterdir()):  # Git would not keep an empty folder.
        (folder / "workspace").rmdir()
        lines.remove(f"COPY workspace/ {WORKSPACE}/")

    for command in environment.commands:
        lines.append(_run("/bin/sh", "-c", command))
        if _BACKGROUND.search(command):
            message = f"`{command[:60]}` runs at build time, so a server that it starts is gone"
            ctx.warn("setup-at-build", message, stimulus)
    if with_diff:
        shutil.copyfile(VERIFIER, folder / VERIFIER.name)
        lines.append("COPY verify.py /opt/trialrun/")
        if tracked:  # The image has no index that could say so.
            (folder / TRACKED).write_text(json.dumps(tracked), encoding="utf-8")
            lines.append(f"COPY {TRACKED} /opt/trialrun/")
        lines.append(f"RUN python3 -I /opt/trialrun/verify.py --baseline {WORKSPACE} {BASELINE}")
    (folder / "Dockerfile").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _clone(git: GitClone) -> list[str]:
    if git.url.startswith("file:"):
        raise NotExportable("an image cannot clone from this machine; use a worktree")
    depth = [f"--depth={int(git.shallow)}"] if git.shallow else []
    lines = [_run("git", "init", "--quiet"), _run("git", "remote", "add", "origin", git.url)]
    if git.sparse:
        lines.append(_run("git", "sparse-checkout", "set", "--cone", "--", *git.sparse))
    lines.append(_run("git", "fetch", "--quiet", *depth, "origin", git.ref or "HEAD"))
    return [*lines, _run("git", "checkout", "--quiet", "--detach", "FETCH_HEAD")]


def settings_of(ctx: ExportContext, stimulus: Stimulus) -> dict[str, Any]:
    environment = stimulus.environment or Environment()
    variables = {}
    for name, given in environment.env.items():
        value = given.replace("${EVALUATE_ASSETS}", _ASSETS)
        if ctx.holds_secret(value):
            value = f"${{{name}}}"
            ctx.warn("secret-left-out", f"{name} is a secret; set it where Harbor runs", stimulus)
        elif re.fullmatch(r"\$\{.*\}", value):
            ctx.warn("env-expanded", f"Harbor fills in {name}={value} from its host", stimulus)
        variables[name] = value
    limit = environment.command_timeout.seconds if environment.command_timeout else 60
    settings = {
        "workdir": WORKSPACE,
        "build_timeout_sec": 600.0 + limit * len(environment.commands),
        "skills_dir": "/skills" if environment.skills else None,
        "env": variables,
        "mcp_servers": [_server(*pair) for pair in environment.mcp_servers.items()],
    }
    for name, server in environment.mcp_servers.items():
        message = f'MCP server "{name}" must be reachable from, or installed in, the container'
        if server.timeout:
            message += "; its timeout is dropped"
        ctx.warn("mcp-unchecked", message, stimulus)
    return {key: value for key, value in settings.items() if value}


def _server(name: str, server: McpServer) -> dict[str, Any]:
    if server.env or server.cwd or server.headers:
        raise NotExportable(f'MCP server "{name}" needs env, cwd or headers')
    if server.type == "stdio":
        return {"name": name, "transport": "stdio", "command": server.command, "args": server.args}
    transport = "sse" if server.type == "sse" else "streamable-http"
    return {"name": name, "transport": transport, "url": server.url}
