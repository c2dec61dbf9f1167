"""Turn the SDK's messages into trajectory events."""

import dataclasses
from typing import Any

import claude_agent_sdk as sdk

from trialrun_core import (
    AgentError,
    AssistantMessage,
    ErrorNotice,
    EventData,
    ExecutorContext,
    Reasoning,
    SystemNotice,
    ToolCall,
    ToolResult,
)
from trialrun_core.outcomes import RefusalError, ending, same_model, split_reasoning
from trialrun_executor_claude.errors import Trouble
from trialrun_executor_claude.login import HOW_TO_LOG_IN
from trialrun_executor_claude.rounds import Rounds, Thread
from trialrun_executor_claude.skills import Skills
from trialrun_executor_claude.tools import kind_of, scripted_output
from trialrun_executor_claude.totals import Totals


class Translator:
    def __init__(
        self,
        ctx: ExecutorContext,
        commands: list[dict[str, Any]],
        model: str | None,
        totals: Totals,
    ) -> None:
        self._ctx = ctx
        self._model = model
        """The one that must answer. A skill may choose another, and then it is None."""
        self._totals = totals
        self._rounds = Rounds(ctx, self._emit)
        self._calls: dict[str, sdk.ToolUseBlock] = {}
        self._skills = Skills(ctx.skills, commands)
        self._activated: set[str] = set()
        self._threads: dict[str, Thread] = {}
        self._held: list[sdk.UserMessage] | None = None
        """Results that came while their reply was still streaming. They wait for its usage,
        which would be lost if one of them stopped the trial."""
        self._result: sdk.ResultMessage | None = None
        self._trouble = Trouble()
        self._notice: ErrorNotice | None = None
        self._prompt = ""

    def begin(self, prompt: str) -> None:
        self._prompt, self._result, self._trouble, self._notice = prompt, None, Trouble(), None

    async def take(self, message: sdk.Message) -> None:
        if not (isinstance(message, sdk.StreamEvent) and "content_block" in message.event["type"]):
            self._ctx.log(_as_json(message))
        match message:
            case sdk.StreamEvent():
                if message.event["type"] == "message_delta":
                    await self._price()
                self._stream(message.parent_tool_use_id, message.event)
            case sdk.AssistantMessage():
                await self._assistant(message)
            case sdk.UserMessage(parent_tool_use_id=None) if self._held is not None:
                self._held.append(message)
            case sdk.UserMessage():
                self._results(message)
            case sdk.SystemMessage():
                self._system(message.subtype, message.data)
            case sdk.RateLimitEvent():
                self._trouble.note_limit(message.rate_limit_info)
            case sdk.ResultMessage():
                self._release()
                self._rounds.end(None)
                self._result = message

    def flush(self) -> None:
        self._release()
        self._rounds.end_all()

    def finish(self) -> None:
        """End a prompt. Raises if it failed."""
        if self._result is None:
            raise AgentError("Claude Code ended without answering")
        self._rounds.square(self._result.model_usage or {})
        if self._result.is_error:
            hint = "check the provider's key" if self._ctx.config.provider else HOW_TO_LOG_IN
            problem = self._trouble.failure(self._result, hint)
            if self._notice and not isinstance(problem, RefusalError):  # The engine records that.
                self._emit(self._notice, None)
            raise problem
        if notice := ending(self._result.stop_reason) or self._notice:
            self._emit(notice, None)

    async def _price(self) -> None:
        self._rounds.price(await self._totals.by_model())

    def _emit(self, event: EventData, thread: Thread) -> None:
        self._ctx.emit(event, agent_id=thread and _agent_name(self._calls.get(thread)))

    def _stream(self, thread: Thread, event: dict[str, Any]) -> None:
        if event["type"] == "message_start":
            self._release()
            opening = event["message"]
            self._rounds.reply(thread, opening["id"], opening["model"], opening.get("usage"))
            if thread is None:
                self._held = []
                self._answered_by(opening["model"])
        elif event["type"] == "message_delta":
            self._rounds.count(thread, event.get("usage") or {})
            self._release()

    def _answered_by(self, model: str) -> None:
        if self._model and same_model(self._model, model) is False:
            self._ctx.describe(switched_to=model)

    def _release(self) -> None:
        held, self._held = self._held or [], None
        for message in held:
            self._results(message)

    async def _assistant(self, message: sdk.AssistantMessage) -> None:
        thread = message.parent_tool_use_id
        if message.error:
            text = "".join(b.text for b in message.content if isinstance(b, sdk.TextBlock))
            notice = ErrorNotice(message=text, type=message.error)
            if thread is None:
                self._trouble.code, self._notice = message.error, notice
            else:
                self._emit(notice, thread)
            return
        if thread:  # A skill that runs as a subagent is in use long before its call ends.
            self._activate(thread)
        if message.model != "<synthetic>":
            if thread is None:
                self._answered_by(message.model)
            self._rounds.reply(thread, message.message_id, message.model, message.usage)
        for block in message.content:
            match block:
                case sdk.TextBlock():
                    thought, text = split_reasoning(block.text)
                    if thought:
                        self._emit(Reasoning(content=thought), thread)
                    if text:
                        self._emit(AssistantMessage(content=text), thread)
                case sdk.ThinkingBlock() if block.thinking:
                    self._emit(Reasoning(content=block.thinking), thread)
                case sdk.ToolUseBlock():
                    await self._call(thread, block)
                case sdk.ServerToolUseBlock():
                    await self._call(thread, sdk.ToolUseBlock(block.id, block.name, block.input))
                case sdk.ServerToolResultBlock():
                    failed = str(block.content.get("type")).endswith("_error")
                    result = sdk.ToolResultBlock(block.tool_use_id, str(block.content), failed)
                    self._result_of(thread, result, {})
        if thread:  # A subagent's replies have no closing event to ask at.
            await self._price()

    async def _call(self, thread: Thread, block: sdk.ToolUseBlock) -> None:
        self._calls[block.id], self._threads[block.id] = block, thread
        self._activated.discard(block.id)
        if block.name == "Workflow":
            self._ctx.describe(cut="events", usage_partial=True)
            self._ctx.warn("Claude Code does not report what the agents of a workflow do")
        scripted = await scripted_output(self._ctx, block.name, block.input)
        call = ToolCall(
            tool_name=block.name,
            tool_call_id=block.id,
            arguments=block.input,
            kind=kind_of(block.name),
            turn_id=self._rounds.current(thread),
            simulated=True if scripted else None,
            launched_agent_ids=(_agent_name(block),) if block.name in ("Agent", "Task") else None,
        )
        self._emit(call, thread)

    def _results(self, message: sdk.UserMessage) -> None:
        thread = message.parent_tool_use_id
        details = message.tool_use_result if isinstance(message.tool_use_result, dict) else {}
        for block in message.content:
            if isinstance(block, sdk.ToolResultBlock):
                self._rounds.count(thread)
                self._result_of(thread, block, details)

    def _result_of(
        self, thread: Thread, block: sdk.ToolResultBlock, details: dict[str, Any]
    ) -> None:
        if (call := self._calls.get(block.tool_use_id)) is None:
            self._ctx.describe(cut="events")  # Its call never came.
            return
        # Claude Code excuses exit code 1 from grep, diff and test. Other agents do not.
        success = not (block.is_error or details.get("returnCodeInterpretation"))
        if kind_of(call.name) == "fetch":  # These call a model of their own.
            self._ctx.describe(usage_partial=True)
        if success:
            self._activate(call.id)
        result = ToolResult(
            tool_name=call.name, tool_call_id=call.id, success=success, result=_text(block)
        )
        self._emit(result, thread)

    def _activate(self, call_id: str) -> None:
        call = self._calls.get(call_id)
        if call and call.name == "Skill" and call_id not in self._activated:
            self._activated.add(call_id)
            self._model = None
            self._emit(self._skills.named(call.input["skill"]), self._threads[call_id])

    def _system(self, subtype: str, data: dict[str, Any]) -> None:
        if subtype == "init":
            self._started(data)
        elif subtype == "status" and data.get("status") == "requesting":
            self._release()
            self._rounds.request(None)
        elif subtype == "task_notification" and data.get("tool_use_id"):
            self._rounds.end(data["tool_use_id"])
        elif subtype == "compact_boundary":
            self._ctx.describe(usage_partial=True)  # Until the totals come.
            details = data.get("compact_metadata")
            self._emit(SystemNotice(event_type="compaction", details=details), None)
        elif subtype.startswith("model_") and data.get("fallback_model"):
            self._ctx.describe(switched_to=data["fallback_model"])
        elif subtype == "api_retry":
            self._trouble.retry_after = data.get("retry_delay_ms", 0) / 1000 or None
            self._emit(SystemNotice(event_type="api_retry", message=data.get("error")), None)

    def _started(self, data: dict[str, Any]) -> None:
        self._ctx.describe(
            session_id=data["session_id"],
            model=self._ctx.model or data["model"],
            skills_loaded=self._skills.loaded(data["skills"]),
        )
        prompt, self._prompt = self._prompt, ""
        if skill := self._skills.in_prompt(prompt):
            self._model = None
            self._emit(skill, None)


def _agent_name(launch: sdk.ToolUseBlock | None) -> str:
    arguments = launch.input if launch else {}
    return str(arguments.get("subagent_type") or arguments.get("skill") or "general-purpose")


def _text(block: sdk.ToolResultBlock) -> str:
    if isinstance(block.content, list):
        return "\n".join(part.get("text", f"[{part.get('type')}]") for part in block.content)
    return block.content or ""


def _as_json(message: sdk.Message) -> dict[str, Any]:
    if isinstance(message, sdk.SystemMessage):
        return message.data
    fields = {key: value for key, value in dataclasses.asdict(message).items() if value is not None}
    return {"type": type(message).__name__, **fields}
