"""What the tools of well-known agents do."""

import re

from trialrun_core import ToolKind

_NAMES: dict[ToolKind, str] = {
    "shell": "bash shell powershell local_shell exec_command shell_command run_shell_command"
    " execute_bash execute_command bash_command run_terminal_cmd run_in_terminal terminal"
    " run_command run_commands run_terminal_command developer__shell swe_agent_action",
    "read": "read view read_file read_many_files view_image",
    "edit": "edit multiedit write create apply_patch patch notebookedit write_file edit_file"
    " create_file replace str_replace write_to_file replace_in_file",
    "search": "grep glob rg grep_search file_search search_files search_file_content"
    " codebase_search semantic_code_search",
    "fetch": "webfetch web_fetch websearch web_search google_web_search fetch",
    "skill": "skill activate_skill",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_COMMAND_KEYS = ("cmd", "keystrokes", "commands", "CommandLine", "raw_action")
_EDITOR = re.compile(r"(str_replace_editor|str_replace_based_edit_tool|file_editor)(?:\.(\w+))?")


def kind_of(tool: str, arguments: dict[str, object]) -> ToolKind | None:
    name = tool.lower()
    if name.startswith("mcp__"):
        return "mcp"
    if editor := _EDITOR.fullmatch(name):
        return "read" if (editor[2] or arguments.get("command")) == "view" else "edit"
    return _KINDS.get(name)


def with_command(arguments: dict[str, object]) -> dict[str, object]:
    """A shell call's arguments, with its text also under `command`, where graders look for it."""
    stated = next((arguments[key] for key in _COMMAND_KEYS if key in arguments), None)
    if isinstance(stated, list) and "commands" in arguments:
        lines = (one.get("command") if isinstance(one, dict) else one for one in stated)
        stated = "\n".join(line for line in lines if isinstance(line, str))
    if "command" in arguments or stated is None:
        return arguments
    return {**arguments, "command": stated.rstrip("\r\n") if isinstance(stated, str) else stated}
