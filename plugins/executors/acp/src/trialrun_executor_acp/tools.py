"""What a tool call was, from the little that ACP fixes and the habits of known agents."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from trialrun_core import Skill, SkillActivation, ToolCall, ToolKind, ToolResult

__all__ = ["Call"]

_KINDS: dict[str, ToolKind] = {
    **dict.fromkeys(("edit", "delete", "move"), "edit"),
    "execute": "shell",
    "read": "read",
    "search": "search",
    "fetch": "fetch",
}
_EXIT_KEYS = ("exit", "exitCode", "exit_code")


def _map(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", name.lower())


class Call:
    """One call, put together from its updates."""

    def __init__(self, first: Mapping[str, Any]) -> None:
        self.fields = dict(first)
        self.id: str = first["toolCallId"]
        # Later titles describe the action. The first is often the tool's name.
        self._title: str = first.get("title") or ""
        self.recorded = False

    def update(self, changes: Mapping[str, Any]) -> None:
        self.fields.update({key: value for key, value in changes.items() if value is not None})

    @property
    def arguments(self) -> Mapping[str, Any]:
        return _map(self.fields.get("rawInput"))

    @property
    def finished(self) -> bool:
        return self.fields.get("status") in ("completed", "failed")

    @property
    def ready(self) -> bool:
        """A pending call's arguments may still be arriving."""
        running = self.fields.get("status") == "in_progress" or self.fields.get("content")
        return self.finished or bool(running and self.arguments)

    @property
    def name(self) -> str:
        if name := self.fields.get("name"):
            return str(name)
        if re.fullmatch(r"[\w./-]+", self._title):
            return self._title
        return "skill" if "skill" in self.arguments else self.fields.get("kind") or "other"

    def _loads_skill(self) -> bool:
        return self.name.lower() in ("skill", "activate_skill")

    def to_event(self, servers: Iterable[str], turn_id: str) -> ToolCall:
        kind = _KINDS.get(self.fields.get("kind", ""), "other")
        name, arguments = _plain(self.name), self.fields.get("rawInput")
        if self._loads_skill():
            kind = "skill"
        elif name.startswith("mcp_") or (
            kind == "other" and any(name.startswith(f"{_plain(server)}_") for server in servers)
        ):
            kind = "mcp"
        elif kind == "shell":
            arguments = {**self.arguments, "command": self._command()}
        return ToolCall(
            tool_name=self.name,
            tool_call_id=self.id,
            arguments=arguments,
            kind=kind,
            turn_id=turn_id,
        )

    def _command(self) -> str:
        command = self.arguments.get("command") or self.arguments.get("cmd")
        if isinstance(command, list):
            return shlex.join(map(str, command))
        return str(command or self.fields.get("title") or "")

    def result(self) -> ToolResult:
        blocks = self.fields.get("content") or []
        texts = [_map(block.get("content")).get("text") for block in blocks]
        text = "\n".join(filter(None, texts))
        return ToolResult(
            tool_name=self.name,
            tool_call_id=self.id,
            success=self.fields["status"] == "completed" and not self._command_failed(),
            result=text or self.fields.get("rawOutput") or blocks or "",
        )

    def _command_failed(self) -> bool:
        """Agents call a command completed whatever its exit code, which is null if killed."""
        if self.fields.get("kind") != "execute":
            return False
        output = _map(self.fields.get("rawOutput"))
        parts = map(_map, (output, output.get("metadata"), *(output.get("contents") or ())))
        return any(part.get(key, 0) != 0 for part in parts for key in _EXIT_KEYS)

    def activations(self, skills: Sequence[Skill]) -> list[SkillActivation]:
        """Agents load a skill with a tool for that, or by reading its SKILL.md."""
        paths = {skill.name: str(skill.path / "SKILL.md") for skill in skills}
        if self._loads_skill():
            name = str(self.arguments.get("skill") or self.arguments.get("name") or "")
            return [SkillActivation(name=name, path=paths.get(name, ""))] if name else []
        if self.fields.get("kind") not in ("read", "execute"):
            return []
        named = str([self.fields.get("rawInput"), self.fields.get("locations")])
        return [
            SkillActivation(name=skill.name, path=paths[skill.name])
            for skill in skills
            if re.search(rf"(?<![\w.-]){re.escape(skill.path.name)}/SKILL\.md", named)
        ]
