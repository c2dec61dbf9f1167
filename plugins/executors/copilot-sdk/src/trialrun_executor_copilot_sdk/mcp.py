"""A spec's MCP servers, in Copilot's terms."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from copilot import CopilotSession

from trialrun_core import McpServer, SetupError

__all__ = ["check_servers", "server_configs", "server_paths"]


def server_configs(servers: Mapping[str, McpServer]) -> dict[str, Any]:
    return {name: _config(server) for name, server in servers.items()}


def _config(server: McpServer) -> dict[str, Any]:
    config: dict[str, Any] = {"type": server.type, "tools": ["*"]}
    if server.type == "stdio":
        config |= {"command": server.command, "args": list(server.args), "env": dict(server.env)}
        if server.cwd:
            config["working_directory"] = server.cwd
    else:
        config |= {"url": server.url, "headers": dict(server.headers)}
    if limit := server.timeout:
        config["timeout"] = limit if isinstance(limit, int) else round(limit.ms)
    return config


def server_paths(servers: Mapping[str, McpServer]) -> list[Path]:
    """The files that the servers' commands name, for a sandbox to show."""
    words = (word for s in servers.values() for word in (s.command, s.cwd, *s.args) if word)
    return [Path(word) for word in words if word.startswith("/") and os.path.exists(word)]


async def check_servers(session: CopilotSession, servers: Mapping[str, McpServer]) -> None:
    """Wait for each to connect. Copilot itself would go on without one that failed."""
    waiting = set(servers)
    while waiting:
        listed = {server.name: server for server in (await session.rpc.mcp.list()).servers}
        for name in sorted(waiting):
            server = listed.get(name)
            status = server.status.value if server else "Copilot ignored it"
            if status == "connected":
                waiting.remove(name)
            elif status != "pending":
                reason = (server and server.error) or status
                raise SetupError(f'MCP server "{name}" did not start: {reason}')
        if waiting:
            await asyncio.sleep(0.1)
