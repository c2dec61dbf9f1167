"""One trial's folders: the workspace, its assets, and scratch space."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from trialrun.base import posix
from trialrun.base.calling import blocking
from trialrun.stages.workspace import files
from trialrun.stages.workspace.changes import Baseline, Patch, Tracker
from trialrun.stages.workspace.differ import Differ
from trialrun.stages.workspace.ignoring import repository_around
from trialrun.stages.workspace.pool import Clone, Pool, Staging, Template, check_skill_fits
from trialrun.stages.workspace.scan import Signature, signature

_MODE = 0o755


@dataclass(kw_only=True)
class Source:
    """A repository that `worktree` environments start from, as the run first saw it."""

    top: Path
    repository: Path
    hashes: str
    commit: str
    refs: str
    user: dict[str, str]
    submodules: dict[str, str] | None = None
    """None until the first checkout."""


@dataclass
class Storage:
    """What all workspaces of a run share."""

    temp_dir: Path
    pool: Pool
    differ: Differ
    spare: list[tuple[str, Signature]] = field(default_factory=list)
    """Empty workspaces that nothing touched. Renaming one is far cheaper than rmdir and mkdir."""
    wants_spares: bool = False
    """Whether the last trial left one. Getting one ready costs a wait for the clock."""
    sources: dict[tuple[Path, str], Source] = field(default_factory=dict)
    """By path and ref."""


class TrialFolder:
    def __init__(
        self, storage: Storage, name: str, staging: Staging, kept: Path | None, *, in_place: bool
    ) -> None:
        """`kept` is a workspace that outlives the trial. With `in_place`, it is the user's own."""
        self.sources, self._in_place = storage.sources, in_place
        self._storage, self._staging, self.kept = storage, staging, kept
        # A parent of its own, so that what an agent writes to `..` reaches no other trial.
        self.root = storage.temp_dir / name
        self.workspace = kept or self.root / "workspace"
        self.assets: Path | None = None
        self.skills: Path | None = None
        """Where skills are staged, if not in the workspace."""
        self._made = self._is_bare = self._has_scratch = False
        self._template: Template | None = None
        self._clone: Clone | None = None
        self._as_made: Signature | None = None
        self._tracker: Tracker | None = None
        self._baseline = self._turn_baseline = Baseline()

    def scratch(self, name: str) -> Path:
        self._made = self._has_scratch = True
        self._is_bare = False  # Any process needs a scratch folder.
        path = self.root / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    async def create(self, *, cloned: bool) -> None:
        """With `cloned`, the workspace starts as the staged files. Otherwise see `stage`."""
        self._made, self._is_bare = True, not (self._staging or self.kept)
        if self._is_bare and self._take_spare():
            return
        os.mkdir(self.root, _MODE)
        if self._staging:
            self._template = await self._storage.pool.template(self._staging)
        if self._template and cloned and not self.kept:
            self._clone = await self._storage.pool.clone(self._template, self.workspace)
        elif self.kept:
            self.kept.mkdir(parents=True, exist_ok=True)
        else:
            os.mkdir(self.workspace, _MODE)

            if self._is_bare and self._storage.wants_spares:
                self._as_made = await blocking(self._settled)

    def _settled(self) -> Signature | None:
        return signature(os.lstat(self.workspace)) if self._storage.pool.clock.settle() else None

    def _take_spare(self) -> bool:
        if self._storage.spare:
            path, as_made = self._storage.spare.pop()
            with contextlib.suppress(OSError):
                os.rename(path, self.root)
                self._as_made = as_made
                return True
        return False

    def _is_as_made(self) -> bool:
        try:
            is_intact = signature(os.lstat(self.workspace)) == self._as_made
            return is_intact and os.listdir(self.root) == ["workspace"]
        except OSError:
            return False

    async def stage(self, assets: list[tuple[Path, str]]) -> None:
        if self._template and self._clone is None:
            for skill in self._staging.skills:
                check_skill_fits(skill, self.workspace)
            await blocking(files.overlay, str(self._template.path), str(self.workspace))
        for source, dest in assets:
            self.assets = self.scratch("assets")
            await blocking(files.place, source, self.assets, dest, self._staging.never)

    async def take_baseline(self, *, has_git: bool, ran_commands: bool) -> None:
        template, tracker = self._template, self._track()
        if template and (clone := self._clone):
            self._baseline = Baseline(clone.pristine, trusts_stat=clone.top is not None)
        if has_git or ran_commands or self.kept or (template and not self._clone):
            self._baseline = await blocking(tracker.remember, self._baseline, is_setup=True)
            if not (ran_commands or self.kept) and await blocking(self._storage.pool.clock.settle):
                self._baseline = replace(self._baseline, is_at_rest=True)
        elif template:
            if template.ignores is None:
                template.ignores = await blocking(tracker.ignores_in, self._baseline.snapshot)
            ignores = template.ignores
            self._baseline = replace(self._baseline, fixture=ignores, ignored=ignores.paths)
        self._turn_baseline = self._baseline

    async def patch(self, holds_secret: Callable[[bytes], bool]) -> Patch:
        self.recover()
        if not self._baseline.snapshot and not posix.list_folder(str(self.workspace)):
            return Patch()
        return await blocking(self._track().patch, self._baseline, holds_secret)

    async def turn_patch(self, holds_secret: Callable[[bytes], bool]) -> Patch:
        """What changed since the last call."""
        self.recover()
        patch = await blocking(self._track().patch, self._turn_baseline, holds_secret)
        self._turn_baseline = await blocking(
            self._track().remember, self._turn_baseline, is_setup=False
        )
        return patch

    def recover(self) -> None:
        """If the agent removed its workspace, or left a link there, it deleted every file."""
        for folder in (self.root, self.workspace):
            if not files.is_folder(folder):
                files.remove(folder)
                folder.mkdir(parents=True)

    async def for_grading(self, grading_files: list[tuple[Path, str]], *, copy: bool) -> Path:
        """The folder that graders work in. Without `copy`, that is the workspace itself."""
        folder = self.workspace
        if grading_files and (copy or self.kept):
            folder = self.scratch("graded")
            await blocking(files.overlay, str(self.workspace), str(folder), self._staging.never)
        for source, dest in grading_files:
            await blocking(files.place, source, folder, dest)
        return folder

    async def remove(self, *, reusable: bool) -> None:
        if self._tracker:
            self._tracker.close()
        if template := self._template:
            self._template = None
            clone = self._clone if reusable else None
            await self._storage.pool.release(
                template, clone if files.is_folder(self.root) else None
            )
        if not self._made:
            return
        self._storage.wants_spares = self._is_bare
        if reusable and self._is_bare and self._as_made and self._is_as_made():
            self._storage.spare.append((str(self.root), self._as_made))
            return
        if not self._has_scratch:
            with contextlib.suppress(OSError):  # Most often both are empty, or one is gone.
                if not self.kept and os.path.lexists(self.workspace):
                    os.rmdir(self.workspace)
                os.rmdir(self.root)
                return
        await blocking(files.remove, self.root)

    def _track(self) -> Tracker:
        if self._tracker is None:
            storage, template = self._storage, self._template.path if self._template else None
            skip = self._staging.never
            around = repository_around(self.workspace) if self._in_place else None
            self._tracker = Tracker(
                self.workspace, template, storage.differ, storage.temp_dir, skip, around
            )
        return self._tracker
