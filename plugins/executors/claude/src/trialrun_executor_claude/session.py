"""One trial's conversation with Claude Code."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, cast, get_args

import claude_agent_sdk as sdk

from trialrun_core import AgentError, ExecutorContext, SetupError
from trialrun_executor_claude.attachments import attachment_blocks
from trialrun_executor_claude.launch import prepare
from trialrun_executor_claude.relay import relay
from trialrun_executor_claude.servers import (
    server_config,
    server_paths,
    simulated_tools,
    wait_for_servers,
)
from trialrun_executor_claude.tools import approve, simulation_hook
from trialrun_executor_claude.totals import Totals, read_ahead
from trialrun_executor_claude.translate import Translator


async def run(ctx: ExecutorContext) -> None:
    if ctx.reasoning_effort not in (None, *(levels := get_args(sdk.EffortLevel))):
        raise SetupError(
            f'Claude Code has no reasoning effort "{ctx.reasoning_effort}"; use {", ".join(levels)}'
        )
    stderr: deque[str] = deque(maxlen=20)
    async with AsyncExitStack() as stack:
        client = sdk.ClaudeSDKClient(await _options(ctx, stack, stderr.append))
        try:
            await stack.enter_async_context(client)
        except Exception as error:  # The SDK raises a bare Exception if the handshake fails.
            raise SetupError(_explain("could not start", error, stderr)) from None
        try:
            await wait_for_servers(ctx, client)
            await _converse(ctx, client)
        except sdk.ClaudeSDKError as error:
            raise AgentError(_explain("stopped", error, stderr)) from None


async def _options(
    ctx: ExecutorContext, stack: AsyncExitStack, stderr: Callable[[str], None]
) -> sdk.ClaudeAgentOptions:
    relayed: dict[str, Any] = {}
    direct = {}
    for name in ctx.mcp_servers:
        if simulated_tools(ctx, name):
            relayed[name] = await stack.enter_async_context(relay(ctx, name))
        else:
            direct[name] = server_config(ctx, name)
    # In a file, since headers hold secrets and every user can read a command line.
    servers = ctx.scratch / "mcp.json"
    servers.touch(0o600)
    servers.write_text(json.dumps({"mcpServers": direct}))
    visible = [path for name in direct for path in server_paths(ctx.mcp_servers[name])]
    return sdk.ClaudeAgentOptions(
        cli_path=await asyncio.to_thread(prepare, ctx, visible),
        cwd=ctx.workspace,
        model=_model(ctx),
        effort=cast("sdk.EffortLevel | None", ctx.reasoning_effort),
        system_prompt={"type": "preset", "preset": "claude_code"},
        setting_sources=["user", "project"],  # "user" is the trial's own config folder.
        mcp_servers=relayed,
        extra_args={"mcp-config": str(servers)},
        strict_mcp_config=True,
        permission_mode="default",
        can_use_tool=partial(approve, ctx),
        hooks={"PreToolUse": [simulation_hook(ctx)]} if ctx.stimulus.simulation else None,
        include_partial_messages=True,
        forward_subagent_text=True,
        wait_for_background_agents=True,
        max_buffer_size=256 << 20,  # One message can hold a whole image or PDF.
        stderr=stderr,
    )


def _model(ctx: ExecutorContext) -> str | None:
    provider = ctx.config.provider
    return (provider.wire_model or ctx.model or provider.model_id) if provider else ctx.model


async def _converse(ctx: ExecutorContext, client: sdk.ClaudeSDKClient) -> None:
    commands = (await client.get_server_info() or {}).get("commands", [])
    translator = Translator(ctx, commands, _model(ctx), Totals(client))
    attached = await asyncio.to_thread(attachment_blocks, ctx)
    async for prompt in ctx.prompts():
        translator.begin(prompt)
        await client.query(_with_blocks(prompt, attached) if attached else prompt)
        attached = []
        try:
            async with read_ahead(client) as messages:
                async for message in messages:
                    await translator.take(message)
        finally:
            translator.flush()
        translator.finish()


async def _with_blocks(prompt: str, blocks: list[dict[str, Any]]) -> AsyncIterator[dict[str, Any]]:
    message = {"role": "user", "content": [*blocks, {"type": "text", "text": prompt}]}
    yield {"type": "user", "message": message, "parent_tool_use_id": None}


def _explain(what: str, error: Exception, stderr: deque[str]) -> str:
    return "\n".join([f"Claude Code {what}: {str(error).partition(chr(10))[0]}", *stderr])
