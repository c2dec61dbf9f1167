"""Turn the notifications of one thread, the main agent's or a subagent's, into events."""

import os
from collections.abc import Iterator

from trialrun_core import (
    AssistantMessage,
    EventData,
    ExecutorContext,
    Reasoning,
    SkillActivation,
    SystemNotice,
    TokenUsage,
    ToolCall,
    ToolResult,
    TurnEnd,
    TurnStart,
)
from trialrun_core.outcomes import ending, same_model, split_reasoning
from trialrun_executor_codex import tools
from trialrun_executor_codex.connection import Document
from trialrun_executor_codex.skills import Skills


class Thread:
    def __init__(
        self,
        ctx: ExecutorContext,
        skills: Skills,
        round_ids: Iterator[int],
        model: str,
        agent_id: str | None = None,
    ) -> None:
        self.model = model
        self.agent_id = agent_id
        self.spawning: dict[str, str] = {}
        """The name of the subagent of each `spawn_agent` call that has not ended."""
        self._ctx = ctx
        self._skills = skills
        self._round_ids = round_ids
        self._round: str | None = None
        self._replied = self._owed_reply = self._uncounted = False
        self._seen: set[str] = set()
        self._open: dict[str, ToolCall] = {}
        self._early_output: dict[str, str] = {}
        self._awaited: set[str] = set()
        """The calls whose output the model is still waiting for."""
        self._activated: set[str] = set()
        self._unfinished: set[str] = set()
        """The messages of the open reply that began and have not ended."""
        self._refused = False

    def emit(self, event: EventData) -> None:
        self._ctx.emit(event, agent_id=self.agent_id)

    def take(self, method: str, params: Document) -> None:
        match method:
            case "turn/started":
                self._activated.clear()
                self._request()
            case "rawResponseItem/completed":
                self._raw(params["item"])
            case "rawResponse/completed":
                self._request()
                self._replied, self._uncounted = True, False
                self._usage(params.get("usage"))
                # Codex discards a message that it cannot read, and a refusal is the only such.
                self._refused, self._unfinished = bool(self._unfinished), set()
            case "error" if params["willRetry"]:
                self._retry(params["error"])
            case "thread/tokenUsage/updated" if self._owed_reply:  # The last before a request.
                self._request()
            case "item/started" if params["item"]["type"] == "agentMessage":
                self._unfinished.add(params["item"]["id"])
            case "item/started" if params["item"]["type"] != "webSearch":  # It has no query yet.
                self._call(tools.item_call(params["item"]))
            case "item/completed":
                self._item(params["item"])
            case "item/commandExecution/terminalInteraction":
                self._typed(params["stdin"])
            case "model/rerouted" if not same_model(params["fromModel"], params["toModel"]):
                self.model = params["toModel"]
                self._ctx.describe(switched_to=self.model)

    def end_turn(self, completed: bool) -> None:
        for call_id, call in list(self._open.items()):
            # A command that outlives its turn, such as a server, has not failed.
            running = completed and call.tool_name == "exec_command"
            self._result(call_id, running, self._early_output.get(call_id, ""))
        if completed and self._refused and (notice := ending("refusal")):
            self.emit(notice)
        self._refused = False
        self._unfinished.clear()
        self._awaited.clear()
        self._owed_reply = False
        self.end_round()

    def _request(self) -> None:
        """Begin a round trip, unless the open one still waits for its reply."""
        self._owed_reply = False
        if self._round is None or self._replied:
            self.end_round()
            self._round, self._replied = str(next(self._round_ids)), False
            self.emit(TurnStart(turn_id=self._round))

    def _speaks(self) -> None:
        self._request()
        self._uncounted = True

    def end_round(self) -> None:
        if self._uncounted:  # The reply broke off before its usage.
            self._ctx.describe(usage_partial=True)
        if self._round is not None:
            self.emit(TurnEnd(turn_id=self._round))
            self._round = None

    def _retry(self, error: Document) -> None:
        if self._uncounted or self._unfinished:  # A reply broke off before its usage.
            self._ctx.describe(usage_partial=True)
        self._unfinished.clear()
        reason = error.get("additionalDetails") or error["message"]
        self.emit(SystemNotice(event_type="api_retry", message=reason))

    def _typed(self, text: str) -> None:
        """What a script types into a running command has no call of its own."""
        if text and not any(call.tool_name == "write_stdin" for call in self._open.values()):
            call = tools.typing_call(f"typed-{len(self._seen)}", text)
            self._call(call)
            self._result(call.tool_call_id, True, "")

    def _usage(self, usage: Document | None) -> None:
        if usage is None:
            self._ctx.describe(usage_partial=True)
            return
        event = TokenUsage(
            model=self._known_name(),
            input_tokens=usage["inputTokens"],
            output_tokens=usage["outputTokens"],
            cache_read_tokens=usage.get("cachedInputTokens"),
            cache_write_tokens=usage.get("cacheWriteInputTokens"),
        )
        self.emit(event)

    def _known_name(self) -> str:
        """The price table does not know a deployment's name."""
        provider = self._ctx.config.provider
        if provider and self.model == provider.wire_model:
            return provider.model_id or self._ctx.model or self.model
        return self.model

    def _raw(self, raw: Document) -> None:
        match raw["type"]:
            case "function_call" | "custom_tool_call":
                self._speaks()
                self._awaited.add(raw["call_id"])
                if raw["call_id"] not in self._open:  # Some endpoints number each reply's from 0.
                    self._seen.discard(raw["call_id"])
                self._call(tools.raw_call(raw))
            case "function_call_output" | "custom_tool_call_output":
                self._output(raw.get("call_id", ""), tools.text_of(raw["output"]))
            case "message" if raw["role"] == "user":
                if skill := self._skills.pasted_in(tools.text_of(raw["content"])):
                    self._activate(skill)
            case kind if kind.endswith("_call") and kind != "web_search_call":  # It has an item.
                call = tools.hosted_call(raw)
                self._speaks()
                self._call(call)
                self._result(call.tool_call_id, raw.get("status") != "failed", "")

    def _output(self, call_id: str, output: str) -> None:
        self.spawning.pop(call_id, None)
        if call := self._open.get(call_id):
            if tools.still_running(call, output):
                self._early_output[call_id] = output
            else:
                self._result(call_id, tools.raw_success(call, output), output)
        if call_id in self._awaited:
            self._awaited.remove(call_id)
            self._owed_reply = not self._awaited

    def _item(self, item: Document) -> None:
        self._unfinished.discard(item["id"])
        if item["type"] == "agentMessage" and item["text"]:
            if not self._awaited:  # Otherwise a running tool is speaking, not a new reply.
                self._speaks()
            thought, text = split_reasoning(item["text"])
            if thought:
                self.emit(Reasoning(content=thought))
            if text:
                self.emit(AssistantMessage(content=text))
        elif item["type"] == "reasoning":
            if text := "\n\n".join(item.get("summary") or item.get("content") or ()):
                self._speaks()
                self.emit(Reasoning(content=text))
        elif item["type"] == "contextCompaction":
            self.emit(SystemNotice(event_type="compaction"))
        elif call := tools.item_call(item):
            self._call(call)
            if item["type"] == "commandExecution":
                for skill in self._skills.read_by(item):
                    self._activate(skill)
            self._result(item["id"], *tools.item_outcome(item))
        elif item.get("status") == "failed":
            self._result(item["id"], False, "")

    def _call(self, call: ToolCall | None) -> None:
        if call is None or call.tool_call_id in self._seen:
            return
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        changes: Document = {"turn_id": self._round}
        if call.kind == "shell":
            cwd = os.path.join(self._ctx.workdir, str(arguments.get("workdir") or ""))
            if self._skills.only_reads(arguments.get("command", ""), cwd):
                changes["kind"] = "skill"
        elif call.tool_name == "spawn_agent":
            name = str(arguments.get("agent_type") or arguments.get("task_name") or "default")
            self.spawning[call.tool_call_id] = name
            changes["launched_agent_ids"] = (name,)
        self._seen.add(call.tool_call_id)
        self._open[call.tool_call_id] = call
        self.emit(call.model_copy(update=changes))

    def _result(self, call_id: str, success: bool, text: str) -> None:
        self._early_output.pop(call_id, None)
        if call := self._open.pop(call_id, None):
            self.emit(
                ToolResult(
                    tool_name=call.tool_name, tool_call_id=call_id, success=success, result=text
                )
            )

    def _activate(self, skill: SkillActivation) -> None:
        if skill.path not in self._activated:  # A long file is read in several parts.
            self._activated.add(skill.path)
            self.emit(skill)
