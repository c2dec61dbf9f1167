"""The files that test some skills."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from trialrun.project import Project, find_specs
from trialrun_core import Skill
from trialrun_eval_provider_skill import is_known_name

EVALS = "evals"
_LEVELS_UP = 3
"""Enough for `.claude/skills/NAME`."""


def files_for(skills: Sequence[Skill], project: Project) -> list[Path]:
    """Some may be for other skills, which shows once they are read."""
    found: list[Path] = []
    for skill in skills:
        own = list(_files_in(skill.path / EVALS, project))
        found += own or _files_above(skill, project)
    return list(dict.fromkeys(found))


def _files_in(folder: Path, project: Project) -> Iterator[Path]:
    if folder.is_dir():
        yield from _known_in(folder)
        yield from find_specs(folder, project)


def _known_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*.json") if is_known_name(file.name))


def _files_above(skill: Skill, project: Project) -> list[Path]:
    """A repository often has `evals/` at its root, and the skill in `skills/NAME`."""
    for folder in [skill.path, *skill.path.parents][: _LEVELS_UP + 1]:
        named = (folder / EVALS / name for name in dict.fromkeys((skill.path.name, skill.name)))
        found = [file for one in named for file in _known_in(one)]
        if found := [*found, *_files_in(folder / EVALS, project)]:
            return found
        if (folder / ".git").exists():
            break
    return []
