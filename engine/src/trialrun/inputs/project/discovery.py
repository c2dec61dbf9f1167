"""Finding spec files."""

import os
import posixpath
from collections.abc import Iterable
from pathlib import Path

from trialrun.base.globs import fixed_prefix, is_glob, matcher, walk_files
from trialrun.inputs.project.config import Project
from trialrun.record.manifest import MANIFEST, RESULTS
from trialrun_core import TrialrunError

_DEPTH = 10
_NEVER = {"node_modules", "dist"}
_CACHES = {".git", ".venv", "__pycache__", ".cache", ".tox", ".mypy_cache", ".pytest_cache"}


def _specs_under(root: Path, skip_dot_folders: bool) -> list[str]:
    def enter(folder: str) -> bool:
        name = posixpath.basename(folder[:-1])
        skipped = name in _NEVER | _CACHES or (skip_dot_folders and name.startswith("."))
        # A run folder holds copies of specs, and whatever agents wrote.
        is_run = (root / folder / MANIFEST).exists() and (root / folder / RESULTS).exists()
        return folder.count("/") <= _DEPTH and not skipped and not is_run

    try:
        return sorted(walk_files(root, enter))
    except OSError as error:
        raise TrialrunError(
            f"cannot look for specs in {error.filename}: {error.strerror}"
        ) from None


def is_spec_name(name: str, project: Project) -> bool:
    return any(matcher(pattern)(name) for pattern in project.config.paths.eval_filenames)


def discover_in(folder: Path, project: Project) -> list[Path]:
    names = _specs_under(folder, skip_dot_folders=True)
    return [folder / name for name in names if is_spec_name(posixpath.basename(name), project)]


def is_any_spec(name: str, project: Project) -> bool:
    return is_spec_name(name, project) or name.endswith((".eval.yaml", ".eval.yml"))


def find_specs(folder: Path, project: Project) -> list[Path]:
    """The specs under a folder: those that `-e` would find, and any `*.eval.yaml`."""
    names = _specs_under(folder, skip_dot_folders=True)
    return [folder / name for name in names if is_any_spec(posixpath.basename(name), project)]


def discover(project: Project) -> list[Path]:
    folders = [Path(os.path.normpath(project.root / name)) for name in project.config.paths.evals]
    found = [path for one in folders if one.is_dir() for path in discover_in(one, project)]
    return list(dict.fromkeys(found))


def expand_paths(paths: Iterable[Path], project: Project) -> list[Path]:
    """Files as they are, and folders as the specs in them."""
    found = []
    for path in paths:
        inside = discover_in(path, project) if path.is_dir() else [path]
        if not inside:
            names = " or ".join(project.config.paths.eval_filenames)
            raise TrialrunError(f"{path} holds no {names}; name a file, or set paths.evalFilenames")
        found += inside
    return list(dict.fromkeys(found))


def match_specs(root: Path, pattern: str) -> list[Path]:
    """The files that a suite's or an experiment's `evals` entry stands for."""
    if not is_glob(pattern):
        path = Path(os.path.normpath(root / pattern))
        return [path] if path.is_file() else []
    prefix = fixed_prefix(pattern)
    base = Path(os.path.normpath(root / prefix))
    if pattern.startswith("!") or not base.is_dir():
        return []
    matches = matcher(pattern.partition(prefix)[2] if prefix else pattern)
    return [base / name for name in _specs_under(base, skip_dot_folders=False) if matches(name)]
