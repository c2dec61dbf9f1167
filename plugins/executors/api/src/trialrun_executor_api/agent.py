"""The loop: ask the model, run the tools that it calls, and go on until it calls none."""

import asyncio
import itertools
import json
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict

import tenacity

from trialrun_core import (
    AssistantMessage,
    ExecutorContext,
    Reasoning,
    ToolCall,
    ToolResult,
    TransientError,
    TurnEnd,
    TurnStart,
)
from trialrun_core.judge import Chat, ChatSetup, ModelCall, ModelReply, ToolOutput
from trialrun_core.outcomes import ending, same_model, split_reasoning
from trialrun_executor_api.attachments import read_attachments
from trialrun_executor_api.endpoint import find_endpoint
from trialrun_executor_api.files import file_tools
from trialrun_executor_api.shell import shell_tool
from trialrun_executor_api.skills import offer_skills, skill_tool
from trialrun_executor_api.tool import Output, Tool

_SYSTEM = """\
You are an agent that carries out tasks in the folder {workspace}. Use the tools to do the work. \
Nobody can answer a question while you work, so decide for yourself. When you are done, reply \
with the result."""
_ATTEMPTS = 3
_LONGEST_WAIT = 20


async def run_agent(ctx: ExecutorContext) -> None:
    endpoint, model = find_endpoint(ctx)
    # The model's key is ours to use, not the agent's to read, unless the spec hands it over.
    keys = filter(None, (endpoint.api_key_env, endpoint.bearer_token_env))
    env = {**dict.fromkeys(keys), **ctx.env}
    tools = [shell_tool(ctx, env), *file_tools(ctx)]
    tools += [skill_tool(ctx)] if ctx.skills else []
    system = _SYSTEM.format(workspace=ctx.workdir) + offer_skills(ctx.skills)
    async with AsyncExitStack() as stack:
        if ctx.mcp_servers:
            from trialrun_executor_api.servers import server_tools

            served, instructions = await stack.enter_async_context(server_tools(ctx, env))
            tools += served
            system += instructions
        setup = ChatSetup(
            endpoint=endpoint,
            model=model,
            reasoning_effort=ctx.reasoning_effort,
            system=system,
            tools=tools,
        )
        ctx.describe(model=setup.model_id, skills_loaded=[skill.name for skill in ctx.skills])
        offered = [
            {"name": t.name, "description": t.description, "parameters": t.parameters}
            for t in tools
        ]
        ctx.log({"type": "setup", "system": setup.system, "tools": offered})
        await ctx.converse(setup, lambda chat: _Agent(ctx, setup, chat, tools).run())


class _Agent:
    def __init__(
        self, ctx: ExecutorContext, setup: ChatSetup, chat: Chat, tools: Sequence[Tool]
    ) -> None:
        self._ctx, self._setup, self._chat = ctx, setup, chat
        self._tools = {tool.name: tool for tool in tools}
        self._numbers = itertools.count()
        self._first_model: str | None = None

    async def run(self) -> None:
        attached, media = await asyncio.to_thread(read_attachments, self._ctx)
        async for prompt in self._ctx.prompts():
            self._ctx.log({"type": "user", "text": prompt + attached})
            self._chat.add_user(prompt + attached, media)
            attached, media = "", []
            while await self.step():
                pass

    async def step(self) -> bool:
        """One round trip and its tool calls. Returns whether the model has more to do."""
        ctx, number = self._ctx, next(self._numbers)
        turn = str(number)
        await _let_engine_stop_us()
        ctx.emit(TurnStart(turn_id=turn))
        await _let_engine_stop_us()
        reply = await self._complete(attempts=_ATTEMPTS if number else 1)
        ended = reply.ending or (ending("length") if reply.cut else None)
        self._record(reply)
        # A model that was cut off in a call is told so, and can make up for it.
        if ended and not (reply.cut and reply.calls):
            advice = "; raise provider.maxOutputTokens" * reply.cut
            ctx.emit(ended.model_copy(update={"message": ended.message + advice}))
            for call in reply.calls:  # A later turn must find each call answered.
                self._chat.add_result(call, ToolOutput(f"Not run: {ended.message}", True))
            ctx.emit(TurnEnd(turn_id=turn))
            return False
        for call in reply.calls:
            await _let_engine_stop_us()
            # Only the last call can be the one that was cut short.
            output = await self._call(call, turn, cut=reply.cut and call is reply.calls[-1])
            text = output.text or "(no output)"
            ctx.log({"type": "result", "id": call.id, "text": text, "error": output.is_error})
            self._chat.add_result(call, ToolOutput(text, output.is_error))
        ctx.emit(TurnEnd(turn_id=turn))
        return bool(reply.calls)

    def _record(self, reply: ModelReply) -> None:
        ctx, calls = self._ctx, [asdict(call) for call in reply.calls]
        said = {"text": reply.text, "calls": calls, "cut": reply.cut, "model": reply.model}
        ctx.log({"type": "reply", **said})
        thought, text = split_reasoning(reply.text)
        for reasoning in filter(None, (reply.reasoning, thought)):
            ctx.emit(Reasoning(content=reasoning))
        if text or not reply.calls:
            ctx.emit(AssistantMessage(content=text))
        other = self._other_model(reply.model) if reply.model else None
        if reply.usage:
            ctx.emit(reply.usage.model_copy(update={"model": other or reply.usage.model}))
        else:
            ctx.describe(usage_partial=True)
        ctx.describe(switched_to=other)

    def _other_model(self, name: str) -> str | None:
        """The name, if it is plainly not that of the model asked for."""
        first, self._first_model = self._first_model, self._first_model or name
        same, endpoint = self._setup.is_model(name), self._setup.endpoint
        if same is None and first is None and not (endpoint and endpoint.model_id):
            self._ctx.describe(model=name)
            self._ctx.warn(
                f'"{self._setup.model}" answered under the name "{name}"; '
                "if they are one model, set provider.modelId"
            )
        changed = first is not None and not same_model(first, name)
        return name if same is False or (same is None and changed) else None

    async def _complete(self, attempts: int) -> ModelReply:
        """The engine would start the trial again, so with work done a brief wait is cheaper."""

        def brief(error: BaseException) -> bool:
            return isinstance(error, TransientError) and (error.retry_after or 0) <= _LONGEST_WAIT

        def wait(state: tenacity.RetryCallState) -> float:
            asked = getattr(state.outcome and state.outcome.exception(), "retry_after", None)
            return float(state.attempt_number if asked is None else asked)

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(brief),
            stop=tenacity.stop_after_attempt(attempts),
            wait=wait,
            reraise=True,
        )
        return await retrying(self._chat.complete)

    async def _call(self, call: ModelCall, turn: str, *, cut: bool) -> Output:
        ctx, tool = self._ctx, self._tools.get(call.name)
        name = (tool and tool.recorded_as) or call.name
        runnable = tool is not None and isinstance(call.arguments, dict) and not cut
        scripted = await ctx.simulate(name, call.arguments) if runnable else None
        ctx.emit(
            ToolCall(
                tool_name=name,
                tool_call_id=call.id,
                arguments=call.arguments,
                kind=tool.kind if tool else "other",
                turn_id=turn,
                simulated=True if scripted else None,
            )
        )
        if scripted:
            output = Output(scripted.output, scripted.is_error, scripted.structured_output)
        elif tool is None:
            output = Output(f"There is no such tool. Use one of: {', '.join(self._tools)}.", True)
        elif cut:
            output = Output("Not run: your reply hit the output limit. Send less at once.", True)
        elif not runnable:
            output = Output("Not run: the arguments must be a JSON object.", True)
        else:
            output = await tool.run(call.arguments)
        result: object = output.text
        if output.structured is not None:
            result = {"content": output.text, "structuredContent": output.structured}
            output = output._replace(text=output.text or json.dumps(output.structured))
        success = not output.is_error
        ctx.emit(ToolResult(tool_name=name, tool_call_id=call.id, success=success, result=result))
        return output


async def _let_engine_stop_us() -> None:
    """It cancels on a limit or `stop_when`, and a cancel lands only where we wait."""
    await asyncio.sleep(0)
