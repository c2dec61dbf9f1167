"""Hand the spec's MCP servers to Codex, and explain one that fails to start."""

import os
import re
from pathlib import Path
from typing import Any

from trialrun_core import Duration, ExecutorContext, SetupError

_KEEP_STDERR = 'exec "$@" 2>>"$0"'  # Codex does not report what a failing server printed.
_FAILED = re.compile(r"required MCP servers failed to initialize: (.*?): (.*)")


def server_config(
    ctx: ExecutorContext, name: str, usual_tmp: str, variables: list[str]
) -> dict[str, Any]:
    server = ctx.mcp_servers[name]
    config: dict[str, Any] = {"required": True, "startup_timeout_sec": 60}
    if server.type == "http":
        config |= {"url": server.url, "http_headers": dict(server.headers)}
    else:
        config |= {
            "command": "/bin/sh",
            "args": ["-c", _KEEP_STDERR, str(_log(ctx, name)), server.command, *server.args],
            "cwd": str(ctx.workdir / (server.cwd or ".")),
            "env": {"TMPDIR": usual_tmp, **server.env},
            # Other agents pass on their whole environment. Codex passes what is named.
            "env_vars": variables,
        }
    if timeout := server.timeout:
        seconds = timeout.seconds if isinstance(timeout, Duration) else timeout / 1000
        config["tool_timeout_sec"] = seconds
    return config


def server_paths(ctx: ExecutorContext) -> list[Path]:
    """What a sandbox must show for the servers to start."""
    words = (word for s in ctx.mcp_servers.values() for word in (s.command, *s.args, s.cwd))
    return [Path(word) for word in words if word and os.path.isabs(word) and os.path.exists(word)]


def server_failure(ctx: ExecutorContext, message: str) -> SetupError | None:
    found = _FAILED.search(message)
    if found is None or found[1] not in ctx.mcp_servers:
        return None
    name, log = found[1], _log(ctx, found[1])
    reason = re.sub(r"Send message error Transport \[.*?\] error: ", "", found[2])
    is_plain = log.is_file() and not log.is_symlink()
    if is_plain and (printed := log.read_text(errors="replace").strip()):
        reason = f"it printed: {printed.replace(f'{log}: ', '')[-1000:]}"
    return SetupError(f'MCP server "{name}" failed to start: {reason}')


def _log(ctx: ExecutorContext, name: str) -> Path:
    return ctx.shared_dir / f"mcp-{list(ctx.mcp_servers).index(name)}.log"
