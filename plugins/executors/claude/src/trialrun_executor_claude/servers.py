"""Hand the spec's MCP servers to Claude Code, and see that they start."""

import asyncio
import os
import shlex
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeSDKClient

from trialrun_core import Duration, ExecutorContext, McpServer, SetupError


def simulated_tools(ctx: ExecutorContext, name: str) -> set[str]:
    overrides = ctx.stimulus.simulation.tool_overrides if ctx.stimulus.simulation else {}
    return {tool.removeprefix(f"{name}-") for tool in overrides if tool.startswith(f"{name}-")}


def server_config(ctx: ExecutorContext, name: str) -> dict[str, Any]:
    server = ctx.mcp_servers[name]
    config: dict[str, Any] = {"type": server.type}
    if server.type == "stdio":
        config |= {"command": "/bin/sh", "args": [str(_write_script(ctx, name))]}
    else:
        config |= {"url": server.url, "headers": dict(server.headers)}
    if timeout := timeout_ms(server):
        config["timeout"] = timeout
    return config


def timeout_ms(server: McpServer) -> int | None:
    return round(server.timeout.ms) if isinstance(server.timeout, Duration) else server.timeout


def server_paths(server: McpServer) -> list[Path]:
    """What a sandbox must show for the server to start."""
    paths = (Path(word) for word in (server.command, *server.args, server.cwd) if word)
    return [path for path in paths if path.is_absolute() and os.path.exists(path)]


def failed_to_start(ctx: ExecutorContext, name: str, reason: str) -> SetupError:
    log = _log(ctx, name)
    is_plain = log.is_file() and not log.is_symlink()
    if is_plain and (printed := log.read_text(errors="replace").strip()):
        # Claude Code starts a failing server twice.
        lines = dict.fromkeys(printed.replace(f"{_script(ctx, name)}: ", "").splitlines())
        reason = "it printed: " + "\n".join(lines)[-1000:]
    return SetupError(f'MCP server "{name}" failed to start: {reason}')


async def wait_for_servers(ctx: ExecutorContext, client: ClaudeSDKClient) -> None:
    """Left alone, Claude Code would start the task without a server that is slow or broken."""
    names = [name for name in ctx.mcp_servers if not simulated_tools(ctx, name)]
    while names:
        statuses = {s["name"]: s for s in (await client.get_mcp_status())["mcpServers"]}
        for name in names:
            if name not in statuses:
                raise failed_to_start(ctx, name, "Claude Code refused its name or its settings")
            if (status := statuses[name]["status"]) not in ("connected", "pending"):
                raise failed_to_start(ctx, name, statuses[name].get("error") or status)
        if all(statuses[name]["status"] == "connected" for name in names):
            return
        await asyncio.sleep(0.05)


def _script(ctx: ExecutorContext, name: str) -> Path:
    return ctx.scratch / f"mcp-{list(ctx.mcp_servers).index(name)}.sh"


def _log(ctx: ExecutorContext, name: str) -> Path:
    return ctx.shared_dir / _script(ctx, name).with_suffix(".log").name


def _write_script(ctx: ExecutorContext, name: str) -> Path:
    """Claude Code has no `cwd` for a server, and does not report what a failing one printed."""
    server, script = ctx.mcp_servers[name], _script(ctx, name)
    exports = (f"export {shlex.quote(f'{key}={value}')}\n" for key, value in server.env.items())
    script.touch(0o600)
    script.write_text(
        f"exec 2>>{shlex.quote(str(_log(ctx, name)))}\n"
        f"cd {shlex.quote(str(ctx.workdir / (server.cwd or '.')))} || exit\n"
        f"{''.join(exports)}exec {shlex.join([server.command or '', *server.args])}\n"
    )
    return script
