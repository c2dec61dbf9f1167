"""The spec's MCP servers, as tools."""

import asyncio
import logging
import os
import re
import tempfile
import zlib
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import httpx2
import mcp
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError

from trialrun_core import Duration, ExecutorContext, SetupError, SystemNotice
from trialrun_core.context import EnvChanges
from trialrun_executor_api.container import tunnel
from trialrun_executor_api.tool import Output, Tool

_START_SECONDS = 60.0

# The SDK logs a traceback for each stray line, and for each error that it also raises.
logging.getLogger("mcp").addHandler(logging.NullHandler())


@asynccontextmanager
async def server_tools(
    ctx: ExecutorContext, env: EnvChanges
) -> AsyncIterator[tuple[list[Tool], str]]:
    """Their tools, and their instructions. Raises `SetupError` if one fails to start."""
    servers = [_Server(ctx, name, env) for name in ctx.mcp_servers]
    try:
        tools = [tool for server in servers for tool in await server.tools()]
        names = [tool.name for tool in tools]
        if clash := next((name for name in names if names.count(name) > 1), None):
            raise SetupError(f'two MCP tools come to the name "{clash}"; rename a server')
        yield tools, "".join(server.instructions for server in servers)
    finally:
        await asyncio.gather(*(server.stop() for server in servers))


class _Server:
    """Held by a task of its own, since the SDK cancels the task whose connection breaks."""

    def __init__(self, ctx: ExecutorContext, name: str, env: EnvChanges) -> None:
        self._ctx, self._name, self._env = ctx, name, env
        self._spec = spec = ctx.mcp_servers[name]
        milliseconds = spec.timeout.ms if isinstance(spec.timeout, Duration) else spec.timeout
        self._timeout = milliseconds / 1000 if milliseconds else None
        self._log = tempfile.TemporaryFile("w")  # noqa: SIM115
        self._ready: asyncio.Future[list[Tool]] = asyncio.get_running_loop().create_future()
        self._stopping = asyncio.Event()
        self._ended = self._strayed = False
        self.instructions = ""
        self._task = asyncio.create_task(self._hold())

    async def tools(self) -> list[Tool]:
        limit = max(self._timeout or 0, _START_SECONDS)
        ends: list[asyncio.Future[Any]] = [self._ready, self._task]
        await asyncio.wait(ends, timeout=limit, return_when=asyncio.FIRST_COMPLETED)
        if self._ready.done():
            return self._ready.result()
        reason = f'no answer within {limit:g} s; a longer "timeout" gives it more'
        if self._task.done():
            reason = _describe(self._task.exception())
        raise SetupError(f'MCP server "{self._name}" failed to start: {reason}{self._printed()}')

    def _printed(self) -> str:
        size = os.fstat(self._log.fileno()).st_size
        printed = os.pread(self._log.fileno(), 1000, max(size - 1000, 0)).decode(errors="replace")
        return f"; it printed: {printed.strip()}" if printed.strip() else ""

    def _report_end(self) -> None:
        if self._ready.done() and not (self._ended or self._stopping.is_set()):
            self._ended = True
            message = f'MCP server "{self._name}" ended while the agent ran{self._printed()}'
            self._ctx.emit(SystemNotice(event_type="mcp_server_ended", message=message))
            self._ctx.warn(message)

    def _report_stray(self, error: Exception) -> None:
        line = error.errors()[0]["input"] if isinstance(error, ValidationError) else error
        if str(line).strip() and not self._strayed:
            self._strayed = True
            self._ctx.warn(
                f'MCP server "{self._name}" wrote {str(line)[:60]!r} to stdout, '
                "which is for the protocol; have it log to stderr"
            )

    async def stop(self) -> None:
        self._stopping.set()
        try:
            if self._ready.done():
                await asyncio.wait([self._task], timeout=1)
        finally:  # The engine ends whatever process is left.
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)
            self._log.close()

    async def _hold(self) -> None:
        async with AsyncExitStack() as stack:
            client = await stack.enter_async_context(mcp.Client(await self._transport(stack)))
            tools: list[Tool] = []
            cursor = None
            while client.server_capabilities.tools is not None:
                page = await client.list_tools(cursor=cursor)
                tools += [self._tool(client, listed) for listed in page.tools]
                if not (cursor := page.next_cursor):
                    break
            if said := (client.instructions or "").strip():
                self.instructions = f'\n\nInstructions of the MCP server "{self._name}":\n{said}'
            self._ready.set_result(tools)
            await self._stopping.wait()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        spec, url = self._spec, self._spec.url or ""
        client: Any = httpx2.AsyncClient
        if spec.type != "stdio" and self._ctx.container:
            socket = await stack.enter_async_context(tunnel(self._ctx, url))
            transport = await asyncio.to_thread(httpx2.AsyncHTTPTransport, uds=socket)
            client = partial(client, transport=transport, trust_env=False)
            if spec.type == "sse":
                return sse_client(url, dict(spec.headers), httpx_client_factory=client)
        if spec.type == "sse":
            return sse_client(url, dict(spec.headers))
        if spec.type == "http":
            make = partial(client, headers=spec.headers, timeout=None)
            http = await stack.enter_async_context(await asyncio.to_thread(make))
            return streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
        argv = [spec.command or "", *spec.args]
        named = (Path(word) for word in (*argv, spec.cwd) if word and os.path.isabs(word))
        visible = [path for path in named if os.path.exists(path)]
        folder = self._ctx.workdir / (spec.cwd or ".")
        if self._ctx.container:  # The folder is not on this machine.
            argv = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(folder), *argv]
            folder = self._ctx.workspace
        launcher = self._ctx.launcher(argv, env={**self._env, **spec.env}, visible=visible)
        # The SDK would pass on only a few variables. Which ones reach it is the launcher's say.
        start = mcp.StdioServerParameters(command=str(launcher), env=dict(os.environ), cwd=folder)
        return self._watched(stdio_client(start, self._log))

    @asynccontextmanager
    async def _watched(self, transport: Any) -> AsyncIterator[Any]:
        """The SDK's client tells nobody that a server has ended between calls."""
        passed, received = anyio.create_memory_object_stream[Any]()

        async def relay(source: Any) -> None:
            with passed, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in source:
                    if isinstance(message, Exception):
                        self._report_stray(message)
                    else:
                        await passed.send(message)
                self._report_end()

        async with transport as (source, sink), received, anyio.create_task_group() as group:
            group.start_soon(relay, source)
            yield received, sink
            group.cancel_scope.cancel()

    def _tool(self, client: mcp.Client, listed: mcp.Tool) -> Tool:
        name = f"{self._name}-{listed.name}"
        # The model APIs take only these characters, and 64 of them.
        offered = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        if offered != name or len(name) > 64:
            offered = f"{offered[:55]}_{zlib.crc32(name.encode()):08x}"
        return Tool(
            name=offered,
            recorded_as=name,
            description=listed.description or "",
            parameters={"properties": {}, **listed.input_schema},
            kind="mcp",
            run=partial(self._call, client, listed.name),
        )

    async def _call(self, client: mcp.Client, tool: str, arguments: Mapping[str, Any]) -> Output:
        try:
            result = await client.call_tool(tool, dict(arguments), self._timeout)
        except Exception as error:
            if isinstance(error, ConnectionClosedError):
                self._report_end()
            return Output(f'MCP server "{self._name}" failed: {_describe(error)}', True)
        text = "\n".join(map(_text, result.content))
        return Output(text, bool(result.is_error), result.structured_content)


def _text(block: Any) -> str:
    text = getattr(getattr(block, "resource", block), "text", getattr(block, "uri", None))
    return f"[{block.type} content, which is not shown]" if text is None else str(text)


def _describe(error: BaseException | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
