"""Which skills Claude Code has, by each name that it knows them by."""

import re
from collections.abc import Sequence
from typing import Any

from trialrun_core import Skill, SkillActivation

_UNLISTED = re.compile(r"^user-invocable:\s*['\"]?false", re.MULTILINE)


class Skills:
    def __init__(self, staged: Sequence[Skill], commands: list[dict[str, Any]]) -> None:
        """`commands` are Claude Code's slash commands, of which most skills are one."""
        self._staged = staged
        self._by_name: dict[str, SkillActivation] = {}
        self._commands: set[str] = set()
        for skill in staged:
            activation = SkillActivation(name=skill.name, path=str(skill.path / "SKILL.md"))
            self._by_name |= dict.fromkeys((skill.name, skill.path.name), activation)
        for command in commands:
            if command.get("source") in ("user", "project"):
                for name in (command["name"], *command.get("aliases", ())):
                    self._commands.add(name)
                    self._by_name.setdefault(name, SkillActivation(name=command["name"]))
        self._unlisted = {
            skill.name
            for skill in staged
            if _UNLISTED.search((skill.path / "SKILL.md").read_text(errors="replace"))
        }

    def loaded(self, listed: list[str]) -> list[str]:
        """The staged skills and the workspace's own. `listed` has the built-in ones too."""
        staged = [
            skill.name
            for skill in self._staged
            if skill.path.name in self._commands or skill.name in self._unlisted
        ]
        own = (self._by_name[name].name for name in listed if name in self._commands)
        return list(dict.fromkeys([*staged, *own]))

    def named(self, name: str) -> SkillActivation:
        name = name.removeprefix("/")
        return self._by_name.get(name) or SkillActivation(name=name)

    def in_prompt(self, prompt: str) -> SkillActivation | None:
        """A prompt such as "/review main" loads its skill with no call."""
        name = prompt.split()[0][1:] if prompt.startswith("/") else None
        return self._by_name[name] if name in self._commands else None
