"""Copilot's session events, as JSON, turned into Trialrun's. Live sessions and logs share it."""

import re
from collections.abc import Collection, Mapping
from itertools import count
from typing import Any

from trialrun_core import (
    AssistantMessage,
    CostUnavailable,
    ErrorNotice,
    EventData,
    ProviderCost,
    Reasoning,
    SkillActivation,
    SystemNotice,
    TokenUsage,
    ToolCall,
    ToolKind,
    ToolResult,
    TurnEnd,
    TurnStart,
    UserMessage,
)
from trialrun_core.outcomes import empty_ending, ending, split_reasoning

__all__ = ["Translator", "is_silent", "token_usage"]

Json = Mapping[str, Any]

_KINDS: dict[str, ToolKind] = {
    **dict.fromkeys(("bash", "powershell", "shell", "local_shell"), "shell"),
    **dict.fromkeys(("create", "edit", "apply_patch", "str_replace_editor"), "edit"),
    **dict.fromkeys(("grep", "rg", "glob", "semantic_code_search"), "search"),
    **dict.fromkeys(("web_fetch", "web_search"), "fetch"),
    "view": "read",
    "skill": "skill",
}
_NOTICES = {
    "session.model_change": "model_change",
    "session.truncation": "truncation",
    "session.snapshot_rewind": "snapshot_rewind",
    "session.mode_changed": "mode_changed",
    "session.task_complete": "task_complete",
    "session.handoff": "handoff",
    "session.session_limits_changed": "session_limits_changed",
}
# Its id differs for each call, so that equal outputs would never compare equal.
_SHELL_TRAILER = re.compile(r"\n?<shellId: \S+ completed with exit code -?\d+>\Z")


def tool_kind(name: str) -> ToolKind:
    return _KINDS.get(name, "other")


def is_silent(message: Json) -> bool:
    """Whether a reply holds nothing at all."""
    parts = ("content", "toolRequests", "reasoningText", "chunkIndex")
    return not any(message.get(part) for part in parts)


def token_usage(data: Json) -> TokenUsage | None:
    """One model call's usage. Copilot's input count includes the cached tokens."""
    if data.get("inputTokens") is None or data.get("outputTokens") is None:
        return None
    charge = (data.get("copilotUsage") or {}).get("totalNanoAiu")
    cost = None
    if charge is not None:
        cost = ProviderCost(provider="github-copilot", unit="nano-aiu", amount=charge)
    return TokenUsage(
        input_tokens=data["inputTokens"],
        output_tokens=data["outputTokens"],
        model=data.get("model") or "unknown",
        cache_read_tokens=data.get("cacheReadTokens"),
        cache_write_tokens=data.get("cacheWriteTokens"),
        cost=cost,
    )


class Translator:
    """Follows one session. `mcp_tools` names those that reach Copilot as custom tools."""

    def __init__(self, mcp_tools: Collection[str] = ()) -> None:
        self._mcp_tools = mcp_tools
        self._agent_names: dict[str, str] = {}
        self._tool_names: dict[str, str] = {}
        self._skill_texts: dict[str, str | None] = {}
        self._receipts: set[tuple[Any, ...]] = set()
        # Copilot's own turn ids start again with each prompt and each subagent.
        self._turn_numbers = count()
        self._turns: dict[str | None, str] = {}
        self._last_call: Json = {}
        self._silent = False
        self._answered: set[str] = set()

    def lost_a_call(self) -> bool:
        """Whether a result came for a call that was never told."""
        return not self._answered <= self._tool_names.keys()

    def end_prompt(self) -> list[EventData]:
        """Copilot goes idle as usual after a reply that was filtered or cut off."""
        call, self._last_call = self._last_call, {}
        notice = ending(call.get("finishReason"))
        if self._silent and not notice:
            notice = empty_ending(
                (call.get("outputTokens") or 0) - (call.get("reasoningTokens") or 0)
            )
        return [notice] if notice else []

    def agent(self, event: Json) -> str | None:
        """A subagent goes by its name, which a spec can know, and not by its random id."""
        instance = _instance(event)
        return self._agent_names.get(instance, instance) if instance else None

    def translate(self, event: Json) -> list[EventData]:
        data, instance = event.get("data") or {}, _instance(event)
        match kind := event["type"]:
            case "user.message":
                return [UserMessage(content=data["content"], agent_mode=data.get("agentMode"))]
            case "assistant.turn_start":
                self._turns[instance] = str(next(self._turn_numbers))
                return [TurnStart(turn_id=self._turns[instance])]
            case "assistant.turn_end":
                return [TurnEnd(turn_id=self._turns.get(instance, ""))]
            case "assistant.message":
                if not instance:
                    self._silent = is_silent(data)
                inline, text = split_reasoning(data.get("content") or "")
                thought = data.get("reasoningText") or inline
                return [
                    *([Reasoning(content=thought)] if thought else []),
                    *([AssistantMessage(content=text)] if text else []),
                ]
            case "assistant.usage" | "session.usage_record":
                # A listener gets the first, and the CLI's log has the second.
                call = data.get("usage") or data
                if (receipt := call.get("accounting")) is not None:
                    if (identity := tuple(sorted(receipt.items()))) in self._receipts:
                        return []
                    self._receipts.add(identity)
                if not instance:
                    self._last_call = call
                return _usage(call)
            case "session.idle" if not instance:
                return self.end_prompt()
            case "tool.execution_start":
                return [self._call(data, self._turns.get(instance))]
            case "tool.execution_complete":
                return [self._result(data)]
            case "skill.invoked" | "skill.invoked_ref":
                return [self._skill(data)]
            case "subagent.started":
                for key in filter(None, (event.get("agentId"), data["toolCallId"])):
                    self._agent_names[key] = data["agentName"]
            case "subagent.failed":
                return [ErrorNotice(message=data["error"], type="subagent")]
            case "session.error":
                error = {"type": data.get("errorType"), "code": data.get("statusCode")}
                return [ErrorNotice(message=data["message"], url=data.get("url"), **error)]
            case "session.mcp_server_status_changed" if data["status"] == "failed":
                message = f'MCP server "{data["serverName"]}" failed: {data.get("error")}'
                return [ErrorNotice(message=message, type="mcp_server")]
            case "session.start" if model := data.get("selectedModel"):
                return [SystemNotice(event_type="model_set", details={"model": model})]
            case "session.compaction_complete":
                return _compaction(data)
            case _ if kind in _NOTICES:
                summary = data.get("summary")
                return [SystemNotice(event_type=_NOTICES[kind], message=summary, details=data)]
        return []

    def _call(self, data: Json, turn_id: str | None) -> ToolCall:
        name, arguments = data["toolName"], data.get("arguments")
        self._tool_names[data["toolCallId"]] = name
        fields = arguments if isinstance(arguments, dict) else {}
        kind = "mcp" if data.get("mcpServerName") or name in self._mcp_tools else tool_kind(name)
        if name == "str_replace_editor" and fields.get("command") == "view":
            kind = "read"
        launched = fields.get("agent_type") if name == "task" else None
        return ToolCall(
            tool_name=name,
            tool_call_id=data["toolCallId"],
            arguments=arguments,
            kind=kind,
            turn_id=turn_id,
            launched_agent_ids=(launched,) if isinstance(launched, str) else None,
        )

    def _result(self, data: Json) -> ToolResult:
        result = data.get("result") or {}
        text = result.get("content") or (data.get("error") or {}).get("message") or ""
        # Copilot calls it a success when the shell ran, whatever came of the command.
        exits = [data.get("shellExecution") or {}, *(result.get("contents") or ())]
        code = next((part["exitCode"] for part in exits if "exitCode" in part), None)
        if code is not None:
            text = _SHELL_TRAILER.sub(f"\nExit code {code}" if code else "", text)
        structured = result.get("structuredContent")
        self._answered.add(data["toolCallId"])
        return ToolResult(
            tool_name=self._tool_names.get(data["toolCallId"], "unknown"),
            tool_call_id=data["toolCallId"],
            success=data["success"] and not code,
            result={"content": text, "structuredContent": structured} if structured else text,
        )

    def _skill(self, data: Json) -> SkillActivation:
        # A log holds a skill's text only for its first use.
        text = self._skill_texts.setdefault(data["name"], data.get("content"))
        return SkillActivation(
            name=data["name"],
            path=data.get("path") or "",
            content=data.get("content", text),
            plugin_name=data.get("pluginName"),
            plugin_version=data.get("pluginVersion"),
            allowed_tools=data.get("allowedTools") or None,
        )


def _instance(event: Json) -> str | None:
    """Which subagent made the event. Older logs name only the call that started it."""
    return event.get("agentId") or (event.get("data") or {}).get("parentToolCallId") or None


def _usage(data: Json) -> list[EventData]:
    model = data.get("model") or "unknown"
    missing = CostUnavailable(provider="github-copilot", unit="nano-aiu", model=model)
    return [token_usage(data) or missing]


def _compaction(data: Json) -> list[EventData]:
    # The call that writes the summary has no usage event of its own.
    spent = data.get("compactionTokensUsed")
    events = _usage({"model": data.get("model"), **spent}) if spent else []
    if data.get("success"):
        sizes = ("preCompactionTokens", "postCompactionTokens", "messagesRemoved")
        details = {key: data[key] for key in sizes if key in data}
        summary = data.get("summaryContent")
        events.append(SystemNotice(event_type="compaction", observation=summary, details=details))
    return events
