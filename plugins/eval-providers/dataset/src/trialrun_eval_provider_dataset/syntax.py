"""Where in a stimulus a string is a regex, a glob or a shell line, and how a cell goes there."""

import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from trialrun_core.eval_provider import Keys

__all__ = ["ESCAPES", "is_shell_word", "place_of", "syntax_at", "takes_list", "takes_map"]

ESCAPES: dict[str, Callable[[str], str]] = {
    "raw": str,
    "regex": lambda cell: re.sub(r"[\\^$.*+?()\[\]{}|/-]", r"\\\g<0>", cell),
    "glob": lambda cell: re.sub(r"[\\*?()\[\]{}|!,@+]", r"\\\g<0>", cell),
    "shell": shlex.quote,
}

# Keys are joined by dots, without list indexes. In a config, the grader's type comes first.
_PLACES = {
    "regex": r"stop_when\.(tool|message)|user\.replies\.when"
    r"|simulation\.tool_overrides\..+\.patterns\.(match|pattern|args\..+)"
    r"|tool-calls:\w+(?!\w|\.kind$).*"
    r"|(tool-call-count|step-count|max-repeat|loop-outcome):tools"
    r"|.+:(?!env\.)(.*[._])?(patterns?|regex|matches)",
    "glob": r"artifacts\.(include|exclude)|file-(not-)?(exists|contains|matches):path",
    "shell": r"(agent_)?environment\.commands|golden_command",
}
# Where a list stays a list, though its texts are regexes. At any other regex, it means "any of".
_LISTS = r"tool-calls:\w+|.+[:.](tools|patterns)"
# A row's own keys must not choose what is run, staged or graded.
_MAPS = r"(tags|user\.replies|simulation\.tool_overrides|(agent_)?environment\.env)(\..+)?|.+:.+"


def place_of(stimulus: Mapping[str, Any], keys: Keys) -> str:
    place = ".".join(key for key in keys if isinstance(key, str))
    if place.startswith("graders.config."):
        grader = stimulus["graders"][keys[1]]
        return f"{grader.get('type')}:{place.removeprefix('graders.config.')}"
    return place


def takes_list(place: str) -> bool:
    return bool(re.fullmatch(_LISTS, place))


def takes_map(place: str) -> bool:
    return bool(re.fullmatch(_MAPS, place))


def syntax_at(stimulus: Mapping[str, Any], keys: Keys) -> str:
    place = place_of(stimulus, keys)
    if keys[0] == "graders" and keys[2:3] == ("config",) and keys[3:]:
        config = stimulus["graders"][keys[1]]["config"]
        if place == "run-command:command" and config.get("args") is None:
            return "shell"
        if place in ("program:program", "program:args") and config.get("shell"):
            return "shell"
    return next((name for name, places in _PLACES.items() if re.fullmatch(places, place)), "raw")


def is_shell_word(before: str) -> bool:
    """Whether a quoted word that follows this text is sure to be read as one."""
    try:
        shlex.split(before)
    except ValueError:
        return False
    return not re.search(r"<<|`|\(\(|\$\Z|\$'|\$\{[^}]*\Z|\"[^\"]*\$\([^)]*\"|(^|\s)#.*\Z", before)
