"""What a stimulus's graders have to do with the skill that is tested."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from trialrun_core import GraderSpec, Skill, Stimulus

INVOCATION = "skill-invocation"
_JUDGES = ("prompt", "panel")
_SKILL_TOOL = re.compile(r"(\(\?i\))?\^?(skill|\[ss\]kill)\$?", re.IGNORECASE)


def _names(grader: GraderSpec, key: str) -> list[Any]:
    listed = (grader.config or {}).get(key)
    return list(listed) if isinstance(listed, list | tuple) else []


def should_trigger(stimulus: Stimulus, skill: Skill) -> bool | None:
    """For a stimulus that asks only whether the skill loads. None for any other."""
    if all(one.type == INVOCATION for one in stimulus.graders):
        for key, should in (("required", True), ("disallowed", False)):
            if any(skill.name in _names(one, key) for one in stimulus.graders):
                return should
    return None


def fair_part(grader: GraderSpec, skill: Skill) -> GraderSpec | None:
    """The grader less what cannot pass without the skill. It is the same object if that is none."""
    if grader.type not in (INVOCATION, "tool-calls"):
        negated = (grader.config or {}).get("negate", "-not-" in grader.type)
        unfair = not (negated or grader.type in _JUDGES) and _names_its_file(grader.config, skill)
        return None if unfair else grader
    config = dict(grader.config or {})
    for key in ("required", "sequence", "parallel"):
        listed = _names(grader, key)
        if len(kept := [one for one in listed if not _needs(grader, one, skill)]) < len(listed):
            config[key] = kept
    if config == dict(grader.config or {}):
        return grader
    config = {key: value for key, value in config.items() if value != []}
    return GraderSpec(**{**dict(grader), "config": config}) if config else None


def _needs(grader: GraderSpec, entry: Any, skill: Skill) -> bool:
    if grader.type == INVOCATION:
        return bool(entry == skill.name)
    call = entry if isinstance(entry, Mapping) else {"name": entry}
    loads = call.get("kind") == "skill" or _SKILL_TOOL.fullmatch(str(call.get("name")))
    return bool(loads) or _names_its_file(call, skill)


def _names_its_file(value: Any, skill: Skill) -> bool:
    """As in `python NAME/scripts/check.py`, since the skill is staged under its folder's name."""
    path = re.compile(rf"(?<![\w-]){re.escape(skill.path.name)}/([\w./-]*\w)")
    found = (name for text in _texts(value) for name in path.findall(text.replace("\\", "")))
    return any(os.path.exists(skill.path / name) for name in found)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if key != "disallowed":
                yield from _texts(item)
