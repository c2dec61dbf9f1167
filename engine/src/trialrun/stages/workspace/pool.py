"""Fixtures are staged once. Each trial gets a clone, or a used clone put back as it was."""

import asyncio
import contextlib
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from trialrun.base.calling import blocking
from trialrun.inputs.project.skill_links import outward_links
from trialrun.stages.workspace import files
from trialrun.stages.workspace.changes import Ignores
from trialrun.stages.workspace.mending import Used, mend
from trialrun.stages.workspace.scan import Clock, Signature, Snapshot, scan, signature
from trialrun_core import SetupError

_UNUSED_TEMPLATES_KEPT = 4


class Staging(NamedTuple):
    """What goes into a workspace. Trials with an equal one share a template."""

    files: tuple[tuple[Path, str], ...] = ()
    skills: tuple[Path, ...] = ()
    never: frozenset[str] = frozenset()
    """Paths that are not copied, such as the folder that holds the runs."""
    not_in_skills: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.files or self.skills)


@dataclass(eq=False)
class Template:
    path: Path
    users: int = 0
    built: bool = False
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    idle: list[Used] = field(default_factory=list)
    ignores: Ignores | None = None
    """What its .gitignore files match, once a trial has worked that out."""


class Clone(NamedTuple):
    path: Path
    pristine: Snapshot
    top: Signature | None
    """None if a change might not show in a signature. Then it is not used again."""


class Pool:
    def __init__(self, temp_dir: Path) -> None:
        self._folder = temp_dir / "pool"
        self._templates: dict[Staging, Template] = {}
        self._numbers = itertools.count()
        self.clock = Clock(temp_dir)

    async def template(self, staging: Staging) -> Template:
        """Hand it back with `release`."""
        template = self._templates.pop(staging, None) or Template(self._new_path())
        self._templates[staging] = template  # Most recently used last.
        template.users += 1
        try:
            async with template.lock:
                if not template.built:
                    await blocking(_build, staging, template.path)
                    template.built = True
        except BaseException:
            template.users -= 1
            raise
        return template

    async def clone(self, template: Template, target: Path) -> Clone:
        used = template.idle.pop() if template.idle else None
        return await blocking(self._clone, str(template.path), target, used)

    async def release(self, template: Template, clone: Clone | None) -> None:
        """Give a clone back only once its processes are gone."""
        template.users -= 1
        if clone and clone.top and files.is_folder(clone.path):
            with contextlib.suppress(OSError):
                is_intact = signature(os.lstat(clone.path)) == clone.top  # Moving it changes that.
                place = clone.path.rename(self._new_path())
                template.idle.append(Used(place, clone.pristine, is_intact))
        unused = [key for key, one in self._templates.items() if not one.users]
        for old in [self._templates.pop(key) for key in unused[:-_UNUSED_TEMPLATES_KEPT]]:
            await blocking(_remove_all, [old.path, *(one.path for one in old.idle)])

    def _clone(self, template: str, target: Path, used: Used | None) -> Clone:
        pristine = None
        if used:
            try:
                pristine = mend(template, used, str(target))
            except OSError:  # Whatever the agent did to it, a new copy is right.
                files.remove(target)
            with contextlib.suppress(OSError):  # It is no fault of this trial's.
                files.remove(used.path)
        if pristine is None:
            files.overlay(template, str(target), fresh=True)
            pristine = scan(str(target))
        top = signature(os.lstat(target))
        return Clone(target, pristine, top if self.clock.settle() else None)

    def _new_path(self) -> Path:
        self._folder.mkdir(exist_ok=True)
        return self._folder / str(next(self._numbers))


def _remove_all(paths: Sequence[Path]) -> None:
    for path in paths:
        files.remove(path)


def _build(staging: Staging, path: Path) -> None:
    files.remove(path)
    path.mkdir()
    for source, dest in staging.files:
        files.place(source, path, dest, staging.never)
    _cut_off_repositories(path)
    for skill in staging.skills:
        check_skill_fits(skill, path)
        place_skill(skill, path, staging.never | staging.not_in_skills)


def place_skill(skill: Path, folder: Path, skip: frozenset[str]) -> None:
    """A link that leads out of the skill becomes a copy of what it leads to."""
    files.place(skill, folder, skill.name, skip)
    for link in outward_links(skill):
        copy = folder / skill.name / link.name
        if copy.is_symlink():  # Else it lies in something that was skipped.
            copy.unlink()
            around = {link.target, *link.target.parents} - {*skill.resolve().parents}
            is_hidden = not skip.isdisjoint(map(str, around))
            if link.target.exists() and not (is_hidden or link.is_loop):
                files.overlay(str(link.target), str(copy), skip, fresh=True)


def check_skill_fits(skill: Path, workspace: Path) -> None:
    if os.path.lexists(workspace / skill.name):
        raise SetupError(f'the workspace has a "{skill.name}" already, where skill {skill} goes')


def _cut_off_repositories(template: Path) -> None:
    """The .git of a worktree or a submodule only points to a repository, which is the user's."""
    for folder, folders, names in os.walk(template):
        pointer = Path(folder, ".git")
        if ".git" in names or (".git" in folders and pointer.is_symlink()):
            target = pointer if pointer.is_symlink() else files.repository_at(pointer)
            if not Path(os.path.realpath(target)).is_relative_to(template):
                pointer.unlink()
