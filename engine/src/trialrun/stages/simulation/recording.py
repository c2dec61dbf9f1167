"""Turning recorded tool calls into a spec's `simulation` block."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import yaml
from pydantic_core import to_json

from trialrun.base.redaction import placeholders
from trialrun.inputs.spec.simulation_checks import SHELL_TOOLS
from trialrun_core import Event, ToolCall, ToolResult

_HEADER = "# A generated starting point. Review it: a call that matches nothing runs for real.\n"
_CUT = re.compile(r"\[… trialrun cut \d")


class Recording:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._cases: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)

    @property
    def size(self) -> int:
        return sum(map(len, self._cases.values()))

    def add(self, events: Sequence[Event], servers: Collection[str]) -> None:
        """`servers` names the MCP servers. The first result for equal arguments wins."""
        for call, result in self._pairs(events):
            mcp_name = _mcp_name(call, servers)
            if call.kind == "shell" or call.tool_name in SHELL_TOOLS:
                tool = "shell"
            elif mcp_name or not result.success:
                tool = mcp_name or call.tool_name
            else:
                self._warn(
                    f"left out successful calls of {_quote(call.tool_name)}: only shell and MCP "
                    "tools can be scripted to succeed (name a server with --mcp-server)"
                )
                continue
            arguments = to_json({} if call.arguments is None else call.arguments).decode()
            if arguments not in self._cases[tool]:
                self._cases[tool][arguments] = self._case(tool, arguments, result, bool(mcp_name))

    def to_yaml(self) -> str:
        overrides = {tool: {"patterns": [*cases.values()]} for tool, cases in self._cases.items()}
        document = json.loads(to_json({"simulation": {"tool_overrides": overrides}}))
        text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
        return _HEADER + text

    def _pairs(self, events: Sequence[Event]) -> Iterator[tuple[ToolCall, ToolResult]]:
        waiting: dict[tuple[str | None, str], deque[ToolCall]] = defaultdict(deque)
        for event in events:
            if isinstance(data := event.data, ToolCall | ToolResult):
                calls = waiting[event.agent_id, data.tool_call_id or data.tool_name]
                if isinstance(data, ToolCall):
                    calls.append(data)
                elif calls:
                    yield calls.popleft(), data
                else:
                    self._warn(f"left out a result of {_quote(data.tool_name)} that has no call")
        for call in (call for calls in waiting.values() for call in calls):
            self._warn(f"left out a call of {_quote(call.tool_name)} that has no result")

    def _case(self, tool: str, arguments: str, result: ToolResult, mcp: bool) -> dict[str, Any]:
        escaped = re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", arguments)
        output = self._text(tool, result.result)
        case: dict[str, Any] = {"pattern": f"^{escaped}$", "output": output}
        if not result.success:
            case["is_error"] = True
        parts = result.result if isinstance(result.result, dict) else {}
        if mcp and parts.get("structuredContent") is not None:
            case["structured_output"] = parts["structuredContent"]
        if placeholders(arguments) or _CUT.search(arguments):
            self._warn(
                f"arguments of {_quote(tool)} were redacted or cut, so that pattern matches "
                "nothing and the real tool would run; edit it"
            )
        if placeholders(output) or _CUT.search(output):
            self._warn(f"an output of {_quote(tool)} was redacted or cut; edit it")
        return case

    def _text(self, tool: str, result: Any) -> str:
        content = result.get("content", result) if isinstance(result, dict) else result
        if content is None or isinstance(content, str):
            return content or ""
        if not (isinstance(content, list) and all(_is_block(block) for block in content)):
            return to_json(result).decode()
        if any(block["type"] != "text" for block in content):
            self._warn(f"left out content of {_quote(tool)} that is not text")
        return "".join(str(block.get("text", "")) for block in content if block["type"] == "text")


def _is_block(value: Any) -> bool:
    kinds = ("text", "image", "audio", "resource", "resource_link")
    return isinstance(value, dict) and value.get("type") in kinds


def _mcp_name(call: ToolCall, servers: Collection[str]) -> str | None:
    """`SERVER-TOOL`, as a simulation spells it, if the call is to an MCP server."""
    name = call.tool_name
    for server in sorted(servers, key=len, reverse=True):
        plain = re.sub(r"[^A-Za-z0-9_-]", "_", server)
        prefixes = [f"{server}-", f"mcp__{plain}__", f"mcp__{plain.replace('-', '_')}__"]
        for prefix in prefixes + [f"{plain}_"] * (call.kind == "mcp"):
            if name.startswith(prefix):
                return f"{server}-{name.removeprefix(prefix)}"
    return name.removeprefix("mcp__").replace("__", "-", 1) if call.kind == "mcp" else None


def _quote(name: str) -> str:
    return json.dumps(name[:100])


class _Dumper(yaml.SafeDumper):
    """Writes text so that a spec reads it back as it was."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else None
        if re.search("[\x85\u2028\u2029]", data):  # Line breaks in YAML 1.1 alone.
            style = '"'
        elif not style and re.match(r"[-+.\d]", data):  # Perhaps a number in YAML 1.2 alone.
            style = "'"
        # In a spec, "${" would begin a param.
        return self.represent_scalar("tag:yaml.org,2002:str", data.replace("${", "$${"), style)


_Dumper.add_representer(str, _Dumper.represent_str)
