"""Read tool calls and results from Codex's two accounts of them.

The raw account has every call that the model made, under its own name, but not whether it worked.
Items have the outcome for most tools, and are the only sign of calls made inside an `exec` script.
"""

import json
import os
import re
import shlex
import uuid
from contextlib import suppress
from typing import Any

from trialrun_core import ToolCall, ToolKind
from trialrun_executor_codex.connection import Document

_KINDS: dict[str, ToolKind] = {
    **dict.fromkeys(("exec_command", "shell_command", "shell", "local_shell"), "shell"),
    "apply_patch": "edit",
    "view_image": "read",
    "web_search": "fetch",
}
_FAILED = re.compile(
    r"unsupported |failed to |Script failed|aborted|(.*\n){0,2}Process exited with code (?!0)"
    r"|\w+ (verification )?failed"
)
_RUNNING = re.compile(r"(.*\n){0,2}Process running with session")


def raw_call(raw: Document) -> ToolCall:
    name, arguments = raw["name"], {"input": raw.get("input")}
    if "arguments" in raw:
        try:
            arguments = json.loads(raw["arguments"] or "{}")
        except ValueError:
            arguments = {"input": raw["arguments"]}
    if (raw.get("namespace") or "").startswith("mcp__"):
        name = f"{raw['namespace'].removesuffix('__')}__{name}"
    return _call(raw["call_id"], name, arguments)


def hosted_call(raw: Document) -> ToolCall:
    """A call of one of the API's own tools, such as `tool_search`."""
    call_id = raw.get("call_id") or raw.get("id") or uuid.uuid4().hex
    arguments = raw.get("arguments") or raw.get("action") or {}
    return _call(call_id, raw["type"].removesuffix("_call"), arguments)


def typing_call(call_id: str, text: str) -> ToolCall:
    return _call(call_id, "write_stdin", {"chars": text})


def item_call(item: Document) -> ToolCall | None:
    match item["type"]:
        case "commandExecution":
            arguments = {"cmd": _unwrap(item["command"]), "workdir": item["cwd"]}
            return _call(item["id"], "exec_command", arguments)
        case "mcpToolCall":
            return _call(item["id"], f"mcp__{item['server']}__{item['tool']}", item["arguments"])
        case "fileChange":
            return _call(item["id"], "apply_patch", {"changes": item["changes"]})
        case "imageView":
            return _call(item["id"], "view_image", {"path": item["path"]})
        case "webSearch":
            arguments = {"query": item["query"], "action": item.get("action")}
            return _call(item["id"], "web_search", arguments)
    return None


def item_outcome(item: Document) -> tuple[bool, str]:
    success = item.get("status", "completed") == "completed" and not item.get("exitCode")
    if item["type"] == "mcpToolCall":
        result = item.get("result") or {}
        structured = result.get("structuredContent")
        text = text_of(result.get("content")) or (json.dumps(structured) if structured else "")
        return success, (item.get("error") or {}).get("message") or text
    if item["type"] == "fileChange":
        return success, "\n".join(f"{c['kind']['type']} {c['path']}" for c in item["changes"])
    return success, item.get("aggregatedOutput") or ""


def raw_success(call: ToolCall, output: str) -> bool:
    """Whether a call worked that ended with no item."""
    # A command, patch or MCP call that gets as far as running always has one.
    has_item = call.tool_name in _KINDS or call.kind == "mcp"
    return not has_item and not _FAILED.match(output)


def still_running(call: ToolCall, output: str) -> bool:
    """Codex hands a slow command back to the model early. Its outcome follows as an item."""
    return call.tool_name == "exec_command" and bool(_RUNNING.match(output))


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(part.get("text", f"[{part.get('type')}]") for part in content)
    return content or ""


def _call(call_id: str, name: str, arguments: Any) -> ToolCall:
    kind = "mcp" if name.startswith("mcp__") else _KINDS.get(name, "other")
    if isinstance(arguments, dict):
        if name == "write_stdin" and arguments.get("chars"):  # It may be typing into a shell.
            kind, arguments = "shell", {**arguments, "command": arguments["chars"]}
        elif kind == "shell":
            command = arguments.get("cmd") or arguments.get("command") or ""
            text = shlex.join(map(str, command)) if isinstance(command, list) else str(command)
            arguments = {**arguments, "command": text}
    return ToolCall(tool_name=name, tool_call_id=call_id, arguments=arguments, kind=kind)


def _unwrap(command: str) -> str:
    """`/bin/bash -c 'ls -l'` gives `ls -l`."""
    with suppress(ValueError):
        shell, flag, script = shlex.split(command)
        if os.path.basename(shell).endswith("sh") and flag in ("-c", "-lc"):
            return script
    return command
