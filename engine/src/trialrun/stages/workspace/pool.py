"""Fixtures are staged once. Each trial gets a clone, or a used clone put back as it was."""

import asyncio
import itertools
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from trialrun.base.calling import blocking
from trialrun.stages.workspace import files
from trialrun.stages.workspace.scan import Snapshot, scan, signature
from trialrun_core import SetupError

_UNUSED_TEMPLATES_KEPT = 4
_MOST_TO_MEND = 200


class Staging(NamedTuple):
    """What goes into a workspace. Trials with an equal one share a template."""

    files: tuple[tuple[Path, str], ...] = ()
    skills: tuple[Path, ...] = ()
    never: frozenset[str] = frozenset()
    """Paths that are not copied, such as the results folder."""
    not_in_skills: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.files or self.skills)


@dataclass(eq=False)
class Template:
    path: Path
    users: int = 0
    built: bool = False
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    idle: list[tuple[Path, Snapshot]] = field(default_factory=list)
    ignored: frozenset[str] | None = None
    """What its .gitignore files match, once a trial has worked that out."""


class Pool:
    def __init__(self, temp_dir: Path) -> None:
        self._folder = temp_dir / "pool"
        self._templates: dict[Staging, Template] = {}
        self._numbers = itertools.count()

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

    async def clone(self, template: Template, target: Path) -> Snapshot:
        used = template.idle.pop() if template.idle else None
        return await blocking(_clone, str(template.path), str(target), used)

    async def release(self, template: Template, clone: tuple[Path, Snapshot] | None) -> None:
        """Give a clone back only once its processes are gone."""
        template.users -= 1
        if clone and files.is_folder(clone[0]):
            os.chmod(clone[0], 0o755)
            template.idle.append((clone[0].rename(self._new_path()), clone[1]))
        unused = [key for key, one in self._templates.items() if not one.users]
        for old in [self._templates.pop(key) for key in unused[:-_UNUSED_TEMPLATES_KEPT]]:
            await blocking(_remove_all, [old.path, *(path for path, _ in old.idle)])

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
    for skill in staging.skills:
        check_skill_fits(skill, path)
        files.place(skill, path, skill.name, staging.never | staging.not_in_skills)


def check_skill_fits(skill: Path, workspace: Path) -> None:
    if os.path.lexists(workspace / skill.name):
        raise SetupError(f'the workspace has a "{skill.name}" already, where skill {skill} goes')


def _clone(template: str, target: str, used: tuple[Path, Snapshot] | None) -> Snapshot:
    if used:
        os.rename(used[0], target)
        try:
            if mended := _mend(template, target, used[1]):
                return mended
        except OSError:
            pass  # Whatever the agent did to it, a new copy is right.
        files.remove(target)
    files.overlay(template, target, fresh=True)
    return scan(target, as_baseline=True)


def _mend(template: str, clone: str, pristine: Snapshot) -> Snapshot | None:
    """Undo what a trial did. None if a new copy would be quicker or surer."""
    now = scan(clone, as_baseline=True)
    stale = []
    for path in pristine.suspects(now):
        before, after = pristine.entries.get(path), now.entries.get(path)
        if before != after or not _same_content(f"{template}/{path}", f"{clone}/{path}"):
            stale.append(path)
            if before and stat.S_ISDIR(before.mode):
                return None
    if sum(path in pristine.entries for path in stale) > max(_MOST_TO_MEND, len(now.entries) // 4):
        return None
    for path in stale:
        files.remove(f"{clone}/{path}")
        now.entries.pop(path, None)
        now.racy.discard(path)
    for path in stale:
        if path in pristine.entries:
            files.overlay(f"{template}/{path}", f"{clone}/{path}", fresh=True)
            now.entries[path] = signature(os.lstat(f"{clone}/{path}"))
            now.racy.add(path)
    return now


def _same_content(first: str, second: str) -> bool:
    if os.path.islink(first):
        return os.readlink(first) == os.readlink(second)
    return files.read_regular(first) == files.read_regular(second)
