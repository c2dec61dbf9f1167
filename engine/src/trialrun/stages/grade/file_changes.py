"""The list of changed files that a grader asks for."""

from trialrun.base.globs import matcher
from trialrun.base.patches import parse_patch
from trialrun_core import FileChanges
from trialrun_core.trajectory import Alterations

_KINDS = "added", "edited", "deleted", "mode_changed"


def paths_in(changes: FileChanges) -> list[str]:
    return [path for kind in _KINDS for path in getattr(changes, kind)]


def matching(changes: FileChanges, pattern: str) -> FileChanges:
    matches = matcher(pattern)
    lists = {kind: tuple(filter(matches, getattr(changes, kind))) for kind in _KINDS}
    return changes.model_copy(update=lists)


def from_diff(diff: str, alterations: Alterations | None) -> FileChanges:
    """For a record that has no list: Vally's, or one from an earlier release."""
    lists: dict[str, list[str]] = {kind: [] for kind in _KINDS}
    partial = False
    for file in parse_patch(diff.strip() and diff):
        partial |= not file.is_named or file.path.endswith(".gitignore")
        if file.renamed_from:
            lists["deleted"].append(file.renamed_from)
        if file.is_named:
            kind = {"modified": "edited", "renamed": "added"}.get(file.change, file.change)
            lists[kind].append(file.path)
    if alterations:
        partial |= "diff" in alterations.cut or bool(set(alterations.left_out) - {".git/"})
    ordered = {kind: sorted(paths) for kind, paths in lists.items()}
    return FileChanges.model_validate({**ordered, "partial": partial or None})
