"""A Copilot session that has the judge's tools and instructions, and none of its own."""

import asyncio
import os
from collections.abc import AsyncIterator
from typing import Any

from copilot.tools import Tool, ToolInvocation, ToolResult

from trialrun_core import GraderError, TokenUsage
from trialrun_core.judge import ProviderContext
from trialrun_core.outcomes import ending
from trialrun_executor_copilot_sdk.client import (
    GITHUB_SERVERS,
    Conversation,
    blamed,
    open_client,
    provider_config,
)
from trialrun_executor_copilot_sdk.events import token_usage
from trialrun_executor_copilot_sdk.install import environment

__all__ = ["ask"]


async def ask(ctx: ProviderContext) -> None:
    setup, conversation = ctx.setup, Conversation()
    endpoint = setup.endpoint
    if endpoint:  # Its type, `copilot`, chose this provider.
        kind, api = "azure" if endpoint.azure else "openai", endpoint.wire_api_for(setup.model)
        endpoint = endpoint.model_copy(update={"type": kind, "wire_api": api})
    provider = provider_config(endpoint, setup.model) if endpoint else None
    env = environment(ctx.scratch / "copilot", login=not endpoint)
    if token := os.environ.get("GITHUB_COPILOT_API_TOKEN"):
        env["COPILOT_GITHUB_TOKEN"] = token
    empty = ctx.scratch / "work"
    empty.mkdir()

    async def run_tool(call: ToolInvocation) -> ToolResult:
        output = await ctx.call(call.tool_name, call.arguments)
        if ctx.finished:
            # A result would start one more paid model call. Closing the client ends this wait.
            conversation.leave_turn()
            await asyncio.Future()
        if output.is_error:
            return ToolResult(output.text, "failure", error=output.text)
        return ToolResult(output.text)

    tools = [
        Tool(
            tool.name,
            tool.description,
            run_tool,
            dict(tool.parameters),
            overrides_built_in_tool=True,
            skip_permission=True,
        )
        for tool in setup.tools
    ]
    effort: Any = setup.reasoning_effort
    async with open_client(
        ctx.launcher, cwd=empty, env=env, endpoint=endpoint, model=setup.model
    ) as client:
        async with blamed(GraderError, "Copilot could not start a session"):
            session = await client.create_session(
                model=setup.model,
                reasoning_effort=effort,
                provider=provider,
                working_directory=str(empty),
                system_message={"mode": "replace", "content": setup.system},
                tools=tools,
                available_tools=[f"custom:{tool.name}" for tool in tools],
                skip_custom_instructions=True,
                enable_skills=False,
                disabled_mcp_servers=list(GITHUB_SERVERS),
                enable_session_telemetry=False,
                # Either would take evidence away: by a summary, or by moving it to a file.
                infinite_sessions={"enabled": False},
                large_output={"enabled": False},
                on_event=conversation.on_event,
            )
        async for prompt in ctx.prompts():
            await _hear(ctx, conversation.turn(client, session, prompt))


async def _hear(ctx: ProviderContext, events: AsyncIterator[dict[str, Any]]) -> None:
    text, ended, calls = "", None, list[dict[str, Any]]()
    async for event in events:
        data = event["data"]
        if event["type"] == "assistant.message":
            text, calls = data["content"], data.get("toolRequests") or []
        elif event["type"] == "assistant.usage":
            # A call of unknown size counts under no model, so that it gets no price.
            ctx.record(token_usage(data) or TokenUsage(input_tokens=0, output_tokens=0))
            filtered = data.get("contentFilterTriggered")
            ended = ending(data.get("finishReason")) or ending(filtered and "content_filter")
            if ended and ended.type in ("refusal", "content_filter"):
                ctx.reply("", ended)
                return  # Before Copilot sends it again.
    if not ctx.finished:
        ctx.reply(text, ended)
        return
    for call in calls:  # The turn was left at the first answer, and a second may differ.
        await ctx.call(call["name"], call.get("arguments"))
