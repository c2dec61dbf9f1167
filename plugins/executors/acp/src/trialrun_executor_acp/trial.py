"""One trial on an ACP agent."""

import asyncio
import json
import logging
import re
from asyncio.subprocess import Process
from contextlib import AsyncExitStack, suppress
from typing import Any, cast

from acp import Client, RequestError, connect_to_agent
from acp.connection import StreamDirection, StreamEvent
from acp.core import ClientSideConnection
from acp.schema import (
    AgentCapabilities,
    AllowedOutcome,
    DeniedOutcome,
    McpCapabilities,
    PermissionOption,
    PromptCapabilities,
    RequestPermissionResponse,
    TextContentBlock,
)
from pydantic import ValidationError

from trialrun_core import (
    AgentError,
    ErrorNotice,
    EventData,
    ExecutorContext,
    SetupError,
    TransientError,
    TrialrunError,
)
from trialrun_core.outcomes import BlockedError, empty_ending, ending, failure
from trialrun_executor_acp.forms import fill_in
from trialrun_executor_acp.launch import opencode_login, start_agent
from trialrun_executor_acp.mcp import Servers
from trialrun_executor_acp.opencode import stored_stop_reason
from trialrun_executor_acp.renewal import renewing
from trialrun_executor_acp.session import attachment, configure, greet
from trialrun_executor_acp.transport import Pipes
from trialrun_executor_acp.updates import MODEL_OUTPUT, Translator
from trialrun_executor_acp.usage import Meter

__all__ = ["run"]

# The SDK logs a traceback for each update of a kind that it does not know.
logging.getLogger("acp").addHandler(logging.NullHandler())

_AUTH_REQUIRED = -32000
_LOG_IN = "export its key, or set config.login_files"
# ACP's errors have no field for a model's HTTP status, so their words must do.
_STATUS = re.compile(r"(?<![:.])\b(408|429|50[0234]|529|40[12](?=\)| Unauthorized| Payment))\b")
_CODE = re.compile(r'"(?:code|type)\\?": ?\\?"(\w+)')
_DROPPED = re.compile(r"bad gateway|ECONN|socket|(cannot|unable to) connect", re.I)


async def run(ctx: ExecutorContext) -> None:
    await _Trial(ctx, await start_agent(ctx)).run()


class _Client:
    """Approves every request. Updates are read as JSON, where the SDK's checks drop none."""

    def __init__(self, ctx: ExecutorContext) -> None:
        self._ctx = ctx

    async def create_elicitation(self, message: str, mode: Any, **_: Any) -> Any:
        return await fill_in(self._ctx, message, mode)

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        pass

    async def request_permission(
        self, session_id: str, tool_call: Any, options: list[PermissionOption], **_: Any
    ) -> RequestPermissionResponse:
        choices = {option.kind: option.option_id for option in reversed(options)}
        choice = choices.get("allow_once", choices.get("allow_always"))
        if choice is None:
            return RequestPermissionResponse(outcome=DeniedOutcome(outcome="cancelled"))
        allowed = AllowedOutcome(outcome="selected", option_id=choice)
        return RequestPermissionResponse(outcome=allowed)


class _Trial:
    def __init__(self, ctx: ExecutorContext, process: Process) -> None:
        self._ctx, self._process = ctx, process
        self._translator, self._servers, self._meter = Translator(ctx), Servers(ctx), Meter()
        self._prompted = False
        self._renewal = AsyncExitStack()
        self._spoke = asyncio.Event()
        self._stderr = b""
        self._fault: Exception | None = None

    async def run(self) -> None:
        pipes = Pipes(self._ctx, self._process)
        agent = connect_to_agent(
            cast(Client, _Client(self._ctx)),
            pipes,
            observers=[self._observe],
            use_unstable_protocol=True,  # For elicitation.
        )
        stderr = asyncio.create_task(self._read_stderr())
        renewed = asyncio.create_task(self._end_renewal())
        self._talk = asyncio.create_task(self._converse(agent))
        try:
            await self._talk
        except asyncio.CancelledError:
            if not self._fault:
                raise
        except RequestError as error:
            raise self._refused(error) from None
        except ValidationError as error:
            raise self._blame(f"the agent's answer is not valid ACP: {error}") from None
        except ConnectionError:
            await asyncio.wait([stderr], timeout=1)
            words = self._stderr.decode(errors="replace").strip() or "it printed no error"
            hint = "" if self._prompted else " (does config.command start its ACP mode?)"
            raise self._blame(f"the agent exited before it answered{hint}: {words}") from None
        finally:
            stderr.cancel()
            self._spoke.set()
            self._translator.flush()
            with suppress(OSError):
                await agent.close()
            await renewed
        if self._fault:
            raise self._fault

    async def _converse(self, agent: ClientSideConnection) -> None:
        ctx = self._ctx
        ctx.describe(skills_loaded=[])
        hello = await greet(ctx, agent)
        accepted = hello.agent_capabilities or AgentCapabilities()
        servers = await self._servers.offer(accepted.mcp_capabilities or McpCapabilities())
        session = await agent.new_session(cwd=str(ctx.workdir), mcp_servers=servers)
        self._translator.session = session.session_id
        chosen = await configure(ctx, agent, session.session_id, session.config_options or [])
        model = ctx.model or chosen
        ctx.describe(session_id=session.session_id, model=model)
        self._meter.agent = hello.agent_info.name if hello.agent_info else ""
        self._meter.model = model or "unknown"
        await self._servers.wait()

        content = accepted.prompt_capabilities or PromptCapabilities()
        files = [await asyncio.to_thread(attachment, path, content) for path in ctx.attachments]
        await self._renewal.enter_async_context(renewing(opencode_login(ctx), chosen))
        async for prompt in ctx.prompts():
            self._prompted = True
            await self._prompt(agent, session.session_id, [TextContentBlock(text=prompt), *files])
            files = []
        for skill in ctx.skills:
            if skill.name not in self._translator.commands:
                ctx.warn(
                    f'the agent did not list the skill "{skill.name}"; check config.skills_dir'
                )

    async def _prompt(self, agent: ClientSideConnection, session: str, blocks: list[Any]) -> None:
        self._ctx.describe(usage_partial=True)  # It comes only at the end.
        reply = await agent.prompt(session_id=session, prompt=blocks)
        closing: list[EventData] = [*self._meter.read(reply.usage)]
        self._ctx.describe(usage_partial=self._meter.partial)
        if notice := ending(reply.stop_reason):
            closing.append(notice)
        elif reply.stop_reason != "end_turn":
            message = f"the agent stopped early: {reply.stop_reason}"
            closing.append(ErrorNotice(message=message, type=reply.stop_reason))
        elif self._meter.agent == "OpenCode":
            notice = ending(await stored_stop_reason(self._ctx, session))
            if not notice and reply.usage and not self._translator.last_chunk:
                notice = empty_ending(reply.usage.output_tokens)  # Of the last reply alone.
            closing += filter(None, [notice])
        last = self._translator.last_chunk
        self._translator.end_prompt(*closing)
        # Copilot reports a failed model call as a last message, and ends the turn as usual.
        if self._meter.agent == "Copilot" and last.startswith("Error: "):
            raise self._blame(f"the agent failed: {last}")
        if reply.stop_reason == "cancelled":
            raise AgentError("the agent cancelled its turn; see the trial's events.jsonl")
        self._servers.confirm()

    def _observe(self, event: StreamEvent) -> None:
        if event.direction != StreamDirection.INCOMING or self._fault:
            return
        message = event.message
        self._ctx.log(message)
        try:
            params = message.get("params") or {}
            if message.get("method") == "session/request_permission":
                self._translator.on_call(params["sessionId"], params["toolCall"])
            elif message.get("method") == "session/update":
                self._on_update(params["sessionId"], params["update"])
        except Exception as error:  # The SDK would swallow it, and evidence would be lost.
            unreadable = AgentError(f"the agent sent an update that is not valid ACP: {error!r}")
            self._fault = error if isinstance(error, TrialrunError) else unreadable
            self._talk.cancel()

    def _on_update(self, session: str, update: dict[str, Any]) -> None:
        if update["sessionUpdate"] in MODEL_OUTPUT:
            if not self._prompted:
                return  # A greeting is no answer.
            self._spoke.set()
            self._servers.confirm()
        self._translator.on_update(session, update)

    async def _end_renewal(self) -> None:
        await self._spoke.wait()
        await self._renewal.aclose()

    async def _read_stderr(self) -> None:
        while self._process.stderr and (data := await self._process.stderr.read(1 << 16)):
            self._stderr = (self._stderr + data)[-2000:]

    def _refused(self, error: RequestError) -> TrialrunError:
        text = f"{error} {json.dumps(error.data)}" if error.data else str(error)
        problem = self._blame(f"the agent failed: {text}")
        # Some agents give this code to a limit too.
        if error.code == _AUTH_REQUIRED and not isinstance(problem, TransientError | BlockedError):
            return BlockedError(f"the agent needs a login: {text}; {_LOG_IN}")
        return problem

    def _blame(self, message: str) -> TrialrunError:
        if not self._prompted:
            return SetupError(message)
        status = _STATUS.search(message)
        codes = _CODE.findall(message) + ["connection_failed"] * bool(_DROPPED.search(message))
        return failure(
            message, status=int(status[1]) if status else None, codes=codes, login_hint=_LOG_IN
        )
