"""Where in a stimulus a string is a regex, a glob or a shell line, and how a cell goes there."""

import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from trialrun_core.eval_provider import Keys

__all__ = ["ESCAPES", "is_shell_word", "syntax_at"]

ESCAPES: dict[str, Callable[[str], str]] = {
    "raw": str,
    "regex": lambda cell: re.sub(r"[\\^$.*+?()\[\]{}|/-]", r"\\\g<0>", cell),
    "glob": lambda cell: re.sub(r"[\\*?()\[\]{}|!,@+]", r"\\\g<0>", cell),
    "shell": shlex.quote,
}

# Keys are joined by dots, without list indexes. In a config, the grader's type comes first.
_PLACES = {
    "regex": r"stop_when\.(tool|message)"
    r"|simulation\.tool_overrides\..+\.patterns\.(match|pattern|args\..+)"
    r"|tool-calls:\w+(?!\w|\.kind$).*"
    r"|(tool-call-count|step-count|max-repeat|loop-outcome):tools"
    r"|.+:(?!env\.)(.*[._])?(patterns?|regex|matches)",
    "glob": r"artifacts\.(include|exclude)|file-(not-)?(exists|contains|matches):path",
    "shell": r"(agent_)?environment\.commands|golden_command",
}


def syntax_at(stimulus: Mapping[str, Any], keys: Keys) -> str:
    place = ".".join(key for key in keys if isinstance(key, str))
    if place.startswith("graders.config."):
        grader = stimulus["graders"][keys[1]]
        place = f"{grader.get('type')}:{place.removeprefix('graders.config.')}"
        if place == "run-command:command" and grader["config"].get("args") is None:
            return "shell"
        if place in ("program:program", "program:args") and grader["config"].get("shell"):
            return "shell"
    return next((name for name, places in _PLACES.items() if re.fullmatch(places, place)), "raw")


def is_shell_word(before: str) -> bool:
    """Whether a quoted word that follows this text is sure to be read as one."""
    try:
        shlex.split(before)
    except ValueError:
        return False
    return not re.search(r"<<|`|\(\(|\$\Z|\$'|\$\{[^}]*\Z|\"[^\"]*\$\([^)]*\"|(^|\s)#.*\Z", before)
