"""Which files git would leave out of a diff: those that a rule matches and no index tracks."""

import os
import posixpath
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from trialrun.base import posix
from trialrun.stages.workspace import files
from trialrun.stages.workspace.differ import Differ, GitFailed
from trialrun.stages.workspace.scan import Snapshot

Rules = Mapping[str, bytes]
"""The text of each .gitignore, by path."""

_LARGEST_RULES = 1 << 20


def in_git(path: str) -> bool:
    return ".git" in path and "/.git/" in f"/{path}/"


def _is_rule(path: str) -> bool:
    return path == ".gitignore" or path.endswith("/.gitignore")


def rules_in(root: str, snapshot: Snapshot) -> Rules:
    return {
        path: files.read_regular(f"{root}/{path}")
        for path, one in snapshot.items()
        if _is_rule(path) and stat.S_ISREG(one.mode) and one.size < _LARGEST_RULES
        if not in_git(path)
    }


def matched(differ: Differ, rules: Rules, paths: Iterable[str]) -> set[str]:
    """A .gitignore counts only if its whole folder does. Else one with `*` would hide itself."""
    if not rules:
        return set()
    asked = {path: posixpath.dirname(path) if _is_rule(path) else path for path in paths}
    folders = {question for path, question in asked.items() if question and question != path}
    found = differ.ignored(rules, set(asked.values()) - {""}, folders)
    return {path for path, question in asked.items() if question in found}


def untracked(differ: Differ, root: str, snapshot: Snapshot, paths: set[str]) -> set[str]:
    """Those that no repository in the workspace tracks. None, if an index cannot be read."""
    repositories = (path for path in snapshot if path == ".git" or path.endswith("/.git"))
    for repository in repositories if paths else ():
        top = repository.removesuffix(".git")
        if any(path.startswith(top) for path in paths):
            try:
                tracked = differ.tracked(_index_files(Path(root, repository)))
            except (OSError, GitFailed):
                paths = {path for path in paths if not path.startswith(top)}
            else:
                paths = paths - {top + path for path in tracked}
    return paths


def _index_files(dot_git: Path) -> dict[str, bytes]:
    folder = files.repository_at(dot_git)
    if not (files.is_folder(folder) and os.path.lexists(folder / "index")):
        return {}
    parts = [name for name, _ in posix.list_folder(str(folder)) if name.startswith("sharedindex.")]
    return {name: files.read_regular(folder / name) for name in ("index", *parts)}
