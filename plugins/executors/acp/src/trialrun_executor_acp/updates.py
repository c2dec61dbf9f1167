"""ACP's session updates, as JSON, turned into Trialrun's events."""

from collections.abc import Mapping
from itertools import count
from typing import Any

from trialrun_core import (
    AssistantMessage,
    ErrorNotice,
    EventData,
    ExecutorContext,
    Reasoning,
    SystemNotice,
    TurnEnd,
    TurnStart,
)
from trialrun_core.outcomes import split_reasoning
from trialrun_executor_acp.tools import Call

__all__ = ["MODEL_OUTPUT", "Translator"]

Json = Mapping[str, Any]

_TEXTS: dict[str, type[AssistantMessage | Reasoning]] = {
    "agent_message_chunk": AssistantMessage,
    "agent_thought_chunk": Reasoning,
}
MODEL_OUTPUT = (*_TEXTS, "tool_call")


class _Lane:
    """One agent's events. ACP marks no round trips: one begins with output after tool results."""

    def __init__(self, ctx: ExecutorContext, agent: str | None, numbers: "count[int]") -> None:
        self._ctx, self._agent, self._numbers = ctx, agent, numbers
        self._turn: str | None = None
        self._calls: dict[str, Call] = {}
        self._text: list[str] = []
        self._text_type: type[AssistantMessage | Reasoning] = AssistantMessage

    def emit(self, data: EventData) -> None:
        self._ctx.emit(data, agent_id=self._agent)

    def _model_spoke(self) -> None:
        if self._calls and all(call.finished for call in self._calls.values()):
            self.end_turn()
        if self._turn is None:
            self._turn = str(next(self._numbers))
            self.emit(TurnStart(turn_id=self._turn))

    def add_text(self, text_type: type[AssistantMessage | Reasoning], text: str) -> None:
        self._model_spoke()
        if text_type is not self._text_type:
            self.flush_text()
        self._text_type = text_type
        self._text.append(text)

    def flush_text(self) -> None:
        text, self._text = "".join(self._text), []
        if self._text_type is AssistantMessage:
            thought, text = split_reasoning(text)
            if thought:
                self.emit(Reasoning(content=thought))
        if text:
            self.emit(self._text_type(content=text))

    def update_call(self, update: Json) -> Call:
        call = self._calls.get(update["toolCallId"])
        if call is None or call.finished:
            self._model_spoke()
            self.flush_text()
            call = self._calls[update["toolCallId"]] = Call(update)
        elif "sessionUpdate" not in update:  # A request for permission restates it loosely.
            call.update({"rawInput": {**(update.get("rawInput") or {}), **call.arguments}})
        else:
            call.update(update)
        if call.ready:
            self._record(call)
        if not call.finished:
            return call
        self.emit(result := call.result())
        for activation in call.activations(self._ctx.skills) if result.success else ():
            self.emit(activation)
        return call

    def _record(self, call: Call) -> None:
        if not call.recorded:
            call.recorded = True
            self.emit(call.to_event(self._ctx.mcp_servers, self._turn or ""))

    def flush(self) -> None:
        for call in self._calls.values():
            self._record(call)
        self.flush_text()

    def end_turn(self) -> None:
        self.flush()
        self._calls.clear()
        if self._turn is not None:
            self.emit(TurnEnd(turn_id=self._turn))
        self._turn = None


class Translator:
    def __init__(self, ctx: ExecutorContext) -> None:
        self._ctx = ctx
        self._numbers = count()
        self._main = _Lane(ctx, None, self._numbers)
        self._children: dict[str, _Lane] = {}
        self._owners: dict[tuple[str, str], _Lane | None] = {}
        self._dollars: float | None = None
        self._delegated = False
        self.session: str | None = None
        self.commands: set[str] = set()
        self.last_chunk = ""

    def _child(self, key: str, name: str | None = None) -> _Lane:
        if key not in self._children:
            self._main.flush()  # The call that started it comes first.
            self._children[key] = _Lane(self._ctx, name or key, self._numbers)
        return self._children[key]

    def _lane(self, session: str, update: Json) -> _Lane:
        copilot = (update.get("_meta") or {}).get("github.com/copilot") or {}
        if agent := copilot.get("agentId"):
            return self._child(agent)
        return self._main if self.session in (None, session) else self._child(session)

    def on_call(self, session: str, update: Json) -> None:
        key = session, update["toolCallId"]
        if update.get("sessionUpdate") == "tool_call" and not self._owners.get(key):
            self._owners.pop(key, None)  # Some models use an id again.
        lane = self._owners.setdefault(key, self._lane(session, update))
        if lane:
            call = lane.update_call(update)
            self._delegated |= "subagent_type" in call.arguments
            if call.finished:
                self._owners[key] = None

    def on_update(self, session: str, update: Json) -> None:
        lane = self._lane(session, update)
        match kind := update["sessionUpdate"]:
            case "agent_message_chunk" | "agent_thought_chunk":
                self.last_chunk = update["content"].get("text", "")
                lane.add_text(_TEXTS[kind], self.last_chunk)
            case "tool_call" | "tool_call_update":
                self.last_chunk = ""
                self.on_call(session, update)
            case "subagent_update":
                self._child(update["sessionId"], update.get("title"))
            case "available_commands_update" if lane is self._main:
                # ACP has no list of skills, but agents offer theirs as commands.
                self.commands = {command["name"] for command in update["availableCommands"]}
                loaded = [skill.name for skill in self._ctx.skills if skill.name in self.commands]
                self._ctx.describe(skills_loaded=loaded)
            case "usage_update" if lane is self._main and (cost := update.get("cost")):
                # It is for the session so far. An agent that knows no price says 0.
                if cost["currency"] == "USD" and cost["amount"] > 0:
                    self._dollars = cost["amount"]
                    self._ctx.describe(cost_usd=self._dollars)
            case "current_mode_update":
                details = {"mode": update["currentModeId"]}
                lane.emit(SystemNotice(event_type="mode_changed", details=details))
            case "compaction_update" if update["status"] == "completed":
                lane.emit(SystemNotice(event_type="compaction"))
            case "notice" if update["severity"] == "error":
                lane.emit(ErrorNotice(message=update.get("description") or update["title"]))

    def flush(self) -> None:
        """The trial is over, however it ended."""
        for lane in (*self._children.values(), self._main):
            lane.flush()
        if self._delegated and not self._children:
            self._ctx.describe(cut="events")
            self._ctx.warn("the agent did not report what its subagent did")

    def end_prompt(self, *closing: EventData) -> None:
        for lane in self._children.values():
            lane.end_turn()
        self._main.flush()
        for data in closing:
            self._main.emit(data)
        self._ctx.describe(cost_usd=self._dollars)  # It covers the tokens just recorded.
        self._main.end_turn()
        self.last_chunk = ""
