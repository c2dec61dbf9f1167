"""Stand between Claude Code and an MCP server whose tools are simulated.

A hook can refuse a call, or rewrite its result once it has run, but cannot answer in its place.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server import Server

from trialrun_core import ExecutorContext, SetupError
from trialrun_executor_claude.servers import (
    failed_to_start,
    server_config,
    server_paths,
    simulated_tools,
    timeout_ms,
)

_START_SECONDS = 60


@asynccontextmanager
async def relay(ctx: ExecutorContext, name: str) -> AsyncIterator[dict[str, Any]]:
    """Yield the config of an in-process server that has the real one's tools."""
    ready: asyncio.Future[Server[Any]] = asyncio.get_running_loop().create_future()
    # In a task of its own, since the client would wrap the trial's errors in exception groups.
    task = asyncio.create_task(_serve(ctx, name, ready))
    try:
        await asyncio.wait([ready], timeout=_START_SECONDS)
        if not ready.done():
            raise failed_to_start(ctx, name, f"no answer in {_START_SECONDS}s")
        yield {"type": "sdk", "name": name, "instance": ready.result()}
    finally:
        ready.cancel()
        task.cancel()
        await asyncio.wait([task])


async def _serve(ctx: ExecutorContext, name: str, ready: "asyncio.Future[Server[Any]]") -> None:
    try:
        async with AsyncExitStack() as stack:
            ready.set_result(_front(ctx, name, await _connect(ctx, name, stack)))
            await asyncio.Event().wait()
    except Exception as error:
        cause = error
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        if not ready.done():
            ready.set_exception(failed_to_start(ctx, name, str(cause) or repr(cause)))


async def _connect(ctx: ExecutorContext, name: str, stack: AsyncExitStack) -> Client:
    config = server_config(ctx, name)
    target: Any
    if config["type"] == "stdio":
        argv, visible = [config["command"], *config["args"]], server_paths(ctx.mcp_servers[name])
        launcher = ctx.launcher(argv, env=ctx.env, visible=visible)
        parameters = StdioServerParameters(command=str(launcher), env=dict(os.environ))
        nowhere = stack.enter_context(open(os.devnull, "w"))  # noqa: SIM115
        target = stdio_client(parameters, nowhere)
    elif ctx.container:  # Its address means nothing on this machine.
        raise SetupError("in a container, Claude Code can simulate only a stdio server's tools")
    elif config["type"] == "sse":
        target = sse_client(config["url"], config["headers"])
    else:
        http = httpx2.AsyncClient(headers=config["headers"], timeout=None)
        await stack.enter_async_context(http)
        target = streamable_http_client(config["url"], http_client=http)
    return await stack.enter_async_context(Client(target, mode="legacy"))


def _front(ctx: ExecutorContext, name: str, real: Client) -> Server[Any]:
    simulated, limit = simulated_tools(ctx, name), timeout_ms(ctx.mcp_servers[name])

    async def list_tools(
        _: Any, params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        listed = await real.list_tools(cursor=params.cursor if params else None)
        # Claude Code would reject a scripted text from a tool that promises structured output.
        tools = [
            tool.model_copy(update={"output_schema": None}) if tool.name in simulated else tool
            for tool in listed.tools
        ]
        return listed.model_copy(update={"tools": tools})

    async def call_tool(_: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        scripted = await ctx.simulate(f"{name}-{params.name}", params.arguments or {})
        if scripted is None:
            return await real.call_tool(params.name, params.arguments, limit and limit / 1000)
        return types.CallToolResult(
            content=[types.TextContent(text=scripted.output)],
            structured_content=scripted.structured_output,
            is_error=scripted.is_error,
        )

    return Server(
        name, instructions=real.instructions, on_list_tools=list_tools, on_call_tool=call_tool
    )
