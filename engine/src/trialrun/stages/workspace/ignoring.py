"""Which files git would leave out of a diff: those that a rule matches and no index tracks."""

import os
import posixpath
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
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


def repository_around(workspace: Path) -> Path | None:
    """The top of the repository that the workspace is a subfolder of."""
    here = workspace.resolve()
    top = next((one for one in (here, *here.parents) if os.path.lexists(one / ".git")), None)
    return None if top == here else top


def untracked(
    differ: Differ, root: str, snapshot: Snapshot, paths: set[str], around: Path | None
) -> set[str]:
    """Those that no repository in or `around` the workspace tracks.

    All of a repository's count as tracked if its index cannot be read.
    """
    if not paths:
        return paths
    found = (path for path in snapshot if path == ".git" or path.endswith("/.git"))
    # Each .git, where its top lies in the workspace, and where the workspace lies in its top.
    repositories = [(Path(root, path), path.removesuffix(".git"), "") for path in found]
    if around:
        repositories.append((around / ".git", "", f"{Path(root).resolve().relative_to(around)}/"))
    for dot_git, top, inside in repositories:
        if own := {path for path in paths if path.startswith(top)}:
            with suppress(OSError, GitFailed):
                tracked = set(differ.tracked(_index_files(dot_git)))
                own = {path for path in own if inside + path.removeprefix(top) in tracked}
            paths = paths - own
    return paths


def is_index(path: str) -> bool:
    return f"/{path}".endswith("/.git/index")


def stages_the_same(differ: Differ, dot_git: Path, earlier_index: bytes) -> bool:
    """Even `git status` rewrites the index, so only its entries can tell."""
    try:
        now = _index_files(dot_git)
        then = {**now, "index": earlier_index}
        return now == then or differ.tracked(now, "--stage") == differ.tracked(then, "--stage")
    except (OSError, GitFailed):
        return False


def _index_files(dot_git: Path) -> dict[str, bytes]:
    folder = files.repository_at(dot_git)
    if not (files.is_folder(folder) and os.path.lexists(folder / "index")):
        return {}
    parts = [name for name, _ in posix.list_folder(str(folder)) if name.startswith("sharedindex.")]
    return {name: files.read_regular(folder / name) for name in ("index", *parts)}
