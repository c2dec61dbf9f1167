"""What a skill's folder holds that would show an agent its tests."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from trialrun.inputs.documents.params import sidecar_of
from trialrun.inputs.project.config import Project
from trialrun.inputs.project.discovery import is_any_spec
from trialrun.record.manifest import MANIFEST, SOURCES

EVALS = "evals"


def specs_and_runs_in(skill: Path, project: Project) -> Iterator[str]:
    """Real paths. A run folder has copies of the specs, and the answers of earlier trials."""
    root = skill.resolve()
    for folder, folders, names in os.walk(root):
        for name in names:
            if is_any_spec(name, project):
                yield from map(str, (Path(folder, name), sidecar_of(Path(folder, name))))
        runs = [name for name in folders if _is_run(Path(folder, name))]
        others = [name for name in (*folders, *names) if name not in runs and name[0] != "."]
        if runs and not others:
            yield folder
            folders.clear()
        else:
            yield from (os.path.join(folder, name) for name in runs)
            folders[:] = [name for name in folders if name not in (*runs, ".git")]


def _is_run(folder: Path) -> bool:
    return os.path.isfile(folder / MANIFEST) and os.path.isdir(folder / SOURCES)


def evals_in(skill: Path, inputs: Iterable[Path]) -> Iterator[str]:
    """Its `evals/` but for the given input files, and the history, which holds them too."""
    root = skill.resolve()
    if not os.path.isdir(root / EVALS):
        return
    yield str(root / ".git")
    real = (root / EVALS).resolve()  # It may be a link.
    yield from _all_but(real, [one for one in map(Path.resolve, inputs) if real in one.parents])


def _all_but(path: Path, kept: list[Path]) -> Iterator[str]:
    if not any(one.is_relative_to(path) for one in kept):
        yield str(path)
    elif path not in kept and path.is_dir():
        for inner in path.iterdir():
            yield from _all_but(inner, kept)
