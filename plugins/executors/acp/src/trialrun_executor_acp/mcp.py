"""A spec's MCP servers. ACP never says whether one connected, so this finds out by itself."""

import asyncio
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
from acp.schema import (
    EnvVariable,
    HttpHeader,
    HttpMcpServer,
    McpCapabilities,
    McpServerStdio,
    SseMcpServer,
)

from trialrun_core import ExecutorContext, McpServer, SetupError

__all__ = ["Servers"]

# Runs a server in its folder, which ACP has no key for, and leaves a trace of how it went.
_WATCHED = """trace=$1 folder=$2; shift 2
{ { cd "$folder" && "$@"; } 2>>"$trace.err"; echo $? >"$trace.exit"; } | tee -a "$trace.out"
"""
_HELLO = {
    "jsonrpc": "2.0",
    "id": 0,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "trialrun", "version": "1"},
    },
}


def _seconds(server: McpServer) -> float:
    limit = server.timeout or 60_000
    return limit / 1000 if isinstance(limit, int) else limit.seconds


class Servers:
    def __init__(self, ctx: ExecutorContext) -> None:
        self._ctx = ctx
        self._unproven: dict[str, Path] = {}

    async def offer(self, accepted: McpCapabilities) -> list[Any]:
        """The servers as `session/new` takes them."""
        offers: list[Any] = []
        for name, server in self._ctx.mcp_servers.items():
            if server.type == "stdio":
                offers.append(self._watched(name, server))
                continue
            if not getattr(accepted, server.type):
                raise SetupError(f'this agent takes no {server.type} MCP servers, such as "{name}"')
            await (self._knock(name, server) if self._ctx.container else _reach(name, server))
            headers = [HttpHeader(name=key, value=value) for key, value in server.headers.items()]
            remote = HttpMcpServer if server.type == "http" else SseMcpServer
            offers.append(remote(name=name, url=str(server.url), headers=headers))
        return offers

    async def _knock(self, name: str, server: McpServer) -> None:
        """Its address is for the container's network, so only that can try it."""
        url = httpx.URL(str(server.url))
        port = url.port or (443 if url.scheme == "https" else 80)
        knock = ["bash", "-c", ': <>"/dev/tcp/$0/$1"', url.host, str(port)]
        with suppress(FileNotFoundError):  # With no bash, there is no telling.
            done = await self._ctx.run(knock, timeout=_seconds(server))
            if done.exit_code:
                raise SetupError(f'MCP server "{name}" did not start: nothing answers at {url}')

    def _watched(self, name: str, server: McpServer) -> McpServerStdio:
        trace = self._unproven[name] = self._ctx.shared_dir / f"mcp-{len(self._unproven)}"
        folder = self._ctx.workdir / (server.cwd or "")
        command = [str(server.command), *server.args]
        return McpServerStdio(
            name=name,
            command="/bin/sh",
            args=["-c", _WATCHED, "sh", str(trace), str(folder), *command],
            env=[EnvVariable(name=key, value=value) for key, value in server.env.items()],
        )

    async def wait(self) -> None:
        """Before the first prompt, wait for those that the agent has started."""
        for name, trace in self._unproven.items():
            with suppress(TimeoutError):
                async with asyncio.timeout(_seconds(self._ctx.mcp_servers[name])):
                    while _started(trace) and not _answered(trace) and not _read(trace, ".exit"):
                        await asyncio.sleep(0.05)
            if _started(trace):
                _check(name, trace)

    def confirm(self) -> None:
        """Once the model has spoken, even an agent that starts them late must have done so."""
        for name, trace in self._unproven.items():
            _check(name, trace)
        self._unproven.clear()


def _read(trace: Path, suffix: str) -> str:
    # This runs outside any sandbox, and the agent could have put a link or a FIFO there.
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError), open(os.open(trace.with_suffix(suffix), flags), "rb") as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file.read().decode(errors="replace").strip()
    return ""


def _started(trace: Path) -> bool:
    return trace.with_suffix(".out").exists()


def _answered(trace: Path) -> bool:
    return '"result"' in _read(trace, ".out")


def _check(name: str, trace: Path) -> None:
    if not _started(trace):
        raise SetupError(
            f'the agent never started the MCP server "{name}"; it may ignore stdio servers, '
            "so serve it over HTTP or use another executor"
        )
    if not _answered(trace):
        code = _read(trace, ".exit")
        what = f"it exited with code {code}" if code else "it did not answer"
        output = _read(trace, ".err")[-2000:]
        raise SetupError(f'MCP server "{name}" did not start: {what}\n{output}'.strip())


async def _reach(name: str, server: McpServer) -> None:
    url, sse = str(server.url), server.type == "sse"
    headers = {"accept": "application/json, text/event-stream", **server.headers}
    try:
        # Making a client reads the system's certificates.
        client = await asyncio.to_thread(
            httpx.AsyncClient, headers=headers, timeout=_seconds(server), follow_redirects=True
        )
        async with client:
            hello = client.stream("GET", url) if sse else client.stream("POST", url, json=_HELLO)
            async with hello as reply:
                problem = "" if reply.is_success else f"it answered HTTP {reply.status_code}"
            if session := reply.headers.get("mcp-session-id"):
                with suppress(httpx.HTTPError):
                    await client.delete(url, headers={"mcp-session-id": session})
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        problem = str(error) or type(error).__name__
    if problem:
        raise SetupError(f'MCP server "{name}" did not start: {problem}; check its url and headers')
