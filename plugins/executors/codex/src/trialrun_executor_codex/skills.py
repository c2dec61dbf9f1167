"""Choose the skills that Codex offers, and notice when it uses one.

Codex has no skill tool. The model reads SKILL.md through the shell.
"""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from trialrun_core import ExecutorContext, SkillActivation
from trialrun_executor_codex.connection import Connection, Document

_PLAIN_READ = re.compile(r"(cat|head|nl|sed -n) [^;&|<>`$\n]*SKILL\.md['\"]?")
_PASTED = re.compile(r"<skill>\s*<name>.*</name>\s*<path>(.*)</path>")
_FIRST_LINE = re.compile(r"^---\s*$.*?^---\s*$\s*([^\r\n]+)", re.MULTILINE | re.DOTALL)


class Skills:
    def __init__(self, offered: dict[str, str], first_lines: dict[str, str | None]) -> None:
        self._activations = {
            path: SkillActivation(name=name, path=path) for path, name in offered.items()
        }
        self._first_lines = first_lines

    def only_reads(self, command: str, cwd: str) -> bool:
        """Whether the command reads a skill and does nothing else."""
        with suppress(ValueError):
            if _PLAIN_READ.fullmatch(command):
                return self._at(os.path.join(cwd, shlex.split(command)[-1])) is not None
        return False

    def read_by(self, command: Document) -> list[SkillActivation]:
        """The skills that a finished command showed to the model."""
        output, text = command.get("aggregatedOutput") or "", command["command"]
        if "SKILL.md" not in text:
            return []
        actions = command.get("commandActions") or ()
        parsed = [self._at(a["path"]) for a in actions if a["type"] == "read"]
        return [
            skill
            for skill in self._activations.values()
            # Codex cannot parse every command, so the output is evidence too.
            if (skill in parsed and command.get("exitCode") == 0)
            or (
                Path(skill.path).parent.name in text + command["cwd"] and self._shows(output, skill)
            )
        ]

    def pasted_in(self, message: str) -> SkillActivation | None:
        """The skill that Codex added to the conversation because a prompt named it with `$`."""
        return self._at(found[1]) if (found := _PASTED.match(message)) else None

    def _shows(self, output: str, skill: SkillActivation) -> bool:
        line = self._first_lines[skill.path]
        return line is not None and line in output

    def _at(self, path: str) -> SkillActivation | None:
        return self._activations.get(os.path.realpath(path))


async def choose_skills(ctx: ExecutorContext, codex: Connection) -> Skills:
    """Switch off the user's skills, which Codex finds in ~/.agents whatever its own home is."""
    listing = (await codex.request("skills/list", {"cwds": [str(ctx.workdir)]}))["data"][0]
    staged = {os.path.realpath(skill.path / "SKILL.md"): skill.name for skill in ctx.skills}
    offered, loaded = {}, []
    for skill in listing["skills"]:
        path = os.path.realpath(skill["path"])
        if path in staged or skill["scope"] == "repo":
            offered[path] = staged.get(path, skill["name"])
            loaded.append(offered[path])
        elif skill["scope"] == "system":
            offered[path] = skill["name"]
        else:
            await codex.request("skills/config/write", {"path": skill["path"], "enabled": False})
    for error in listing["errors"]:
        if name := staged.get(os.path.realpath(error["path"])):
            ctx.warn(f'Codex did not load the skill "{name}": {error["message"]}')
    ctx.describe(skills_loaded=loaded)
    # Read now: this runs outside any sandbox, and the agent can swap a file for a link.
    lines = {path: await _first_line(None if path in staged else ctx, path) for path in offered}
    return Skills(offered, lines)


async def _first_line(ctx: ExecutorContext | None, path: str) -> str | None:
    try:
        if ctx and ctx.container:
            text = (await ctx.run(["cat", path])).stdout.removeprefix("\ufeff")
        else:
            text = Path(path).read_text("utf-8-sig", "replace")
    except OSError:
        return None
    found = _FIRST_LINE.search(text)
    return found[1].strip() if found else None
