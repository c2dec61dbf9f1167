"""Where the client's paths are on a worker.

Each keeps its whole absolute name below a folder of the worker's. So relative paths and links
lead where they did, and taking that folder's name out of any text gives the client's path again.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urlsplit

from trialrun.base.process.view import View
from trialrun.inputs.spec.environments import Anchored
from trialrun.model.work import Replay, WorkItem
from trialrun_core import Environment, McpServer, Stimulus
from trialrun_core.environment import GitClone, GitWorktree, StagedFile
from trialrun_core.models import FrozenDict, SpecModel

M = TypeVar("M", bound=SpecModel)

INPUTS = "inputs"
REPOSITORIES = "repositories"


def own_folder(trial: int) -> str:
    """It holds the folders that one trial is graded on, and its kept workspace."""
    return f"trial-{trial}-files"


def local_repository(git: GitWorktree | GitClone | None, spec_dir: Path) -> str | None:
    if isinstance(git, GitWorktree):
        return os.path.normpath(spec_dir / git.source)
    if git and git.url.startswith("file:"):
        return os.path.normpath(unquote(urlsplit(git.url).path))
    return None


@dataclass(frozen=True)
class Places:
    root: str
    """On the worker."""

    def of(self, path: str | Path) -> str:
        """A relative path stays as it is."""
        return f"{self.root}/{INPUTS}{path}" if os.path.isabs(path) else str(path)

    def restored(self, data: bytes, trial: int | None = None) -> bytes:
        """With the client's paths in place of the worker's."""
        for folder in (INPUTS, REPOSITORIES, *([own_folder(trial)] if trial else [])):
            data = data.replace(os.fsencode(f"{self.root}/{folder}"), b"")
        return data

    def view(self, view: View) -> View:
        def moved(paths: frozenset[Path]) -> frozenset[Path]:
            return frozenset(Path(self.of(path)) for path in paths)

        return View(moved(view.private), moved(view.records), moved(view.answers))

    def work(self, work: WorkItem, trial: int) -> WorkItem:
        def own(path: str | Path) -> str:
            return f"{self.root}/{own_folder(trial)}{os.path.abspath(path)}"

        stimulus = self._stimulus(work.item.stimulus, work.spec_dir)
        return _with(
            work,
            item=_with(work.item, stimulus=stimulus),
            spec_dir=Path(self.of(work.spec_dir)),
            skills=tuple(Path(self.of(skill)) for skill in work.skills),
            never_staged=frozenset(map(self.of, work.never_staged)),
            not_in_skills=frozenset(map(self.of, work.not_in_skills)),
            workspace=work.workspace and Path(own(work.workspace)),
            replay=work.replay and _replay(work.replay, own),
        )

    def _stimulus(self, stimulus: Stimulus, spec_dir: Path) -> Stimulus:
        grading = stimulus.grading_environment
        goldens = {
            name: _with(golden, path=self.of(golden.path))
            for name in ("golden_patch", "golden_trajectory", "golden_custom_metrics")
            if (golden := getattr(stimulus, name)) and golden.path
        }
        return _with(
            stimulus,
            attachments=stimulus.attachments and tuple(map(self.of, stimulus.attachments)),
            environment=stimulus.environment and self._environment(stimulus.environment, spec_dir),
            grading_environment=grading and _with(grading, files=self._files(grading.files)),
            **goldens,
        )

    def _environment(self, environment: Environment, spec_dir: Path) -> Environment:
        git = environment.git
        if git and (source := local_repository(git, spec_dir)):
            folder = f"{self.root}/{REPOSITORIES}"
            if isinstance(git, GitWorktree):
                git = _with(git, source=folder + source)
            else:
                git = _with(git, url=f"file://{quote(folder + source)}")
        return _with(
            environment,
            git=git,
            files=self._files(environment.files),
            skills=environment.skills and tuple(map(self.of, environment.skills)),
            mcp_servers=self._servers(environment.mcp_servers),
        )

    def _files(self, files: tuple[StagedFile, ...]) -> tuple[StagedFile, ...]:
        return tuple(_with(file, src=self.of(file.src)) for file in files)

    def _servers(self, servers: Mapping[str, McpServer]) -> Mapping[str, McpServer]:
        def moved(word: str | None) -> str | None:
            return self.of(word) if isinstance(word, Anchored) else word

        return FrozenDict(
            (
                name,
                _with(
                    one,
                    command=moved(one.command),
                    cwd=moved(one.cwd),
                    args=tuple(map(moved, one.args)),
                ),
            )
            for name, one in servers.items()
        )


def _replay(replay: Replay, own: Callable[[str | Path], str]) -> Replay:
    artifacts, assets = replay.trajectory.artifact_dir, replay.trajectory.assets_dir
    trajectory = _with(
        replay.trajectory,
        artifact_dir=artifacts and own(artifacts),
        assets_dir=assets and own(assets),
    )
    workspace = replay.workspace and Path(own(replay.workspace))
    return _with(replay, trajectory=trajectory, workspace=workspace)


def _with(model: M, **changes: Any) -> M:
    return model.model_copy(update=changes)
