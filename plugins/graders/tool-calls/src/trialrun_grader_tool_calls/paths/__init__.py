"""Which paths a tool call reads and writes, as far as its arguments show."""

import re
from typing import Any

from trialrun_grader_tool_calls.calls import Call, kind_from_name
from trialrun_grader_tool_calls.paths.posix import posix_paths
from trialrun_grader_tool_calls.paths.powershell import powershell_paths
from trialrun_grader_tool_calls.paths.used import Paths

__all__ = ["call_paths", "named_paths"]

_PATH_KEYS = {"file", "file_path", "filePath", "filename", "notebook_path", "path"}
_PATCH_HEADER = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", re.MULTILINE)


def named_paths(arguments: Any) -> list[str]:
    """The strings under keys such as `path` and `file_path`, at any depth."""
    if isinstance(arguments, list):
        return [path for item in arguments for path in named_paths(item)]
    if not isinstance(arguments, dict):
        return []
    paths = []
    for key, value in arguments.items():
        paths += [value] if key in _PATH_KEYS and isinstance(value, str) else named_paths(value)
    return paths


def _patched_paths(call: Call) -> list[str]:
    texts = [call.arguments, *map(call.argument, ("input", "patch", "command"))]
    patches = [text for text in texts if isinstance(text, str)]
    return [path.strip() for patch in patches for path in _PATCH_HEADER.findall(patch)]


def call_paths(call: Call) -> Paths:
    kind = call.kind if call.kind in ("shell", "read", "edit") else kind_from_name(call.name)
    if kind == "shell":
        parse = powershell_paths if "powershell" in call.name.lower() else posix_paths
        return parse(call.command or "")
    if kind == "read":
        return Paths(reads=named_paths(call.arguments))
    if kind == "edit":
        return Paths(writes=named_paths(call.arguments) + _patched_paths(call))
    return Paths()
