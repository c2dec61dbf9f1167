"""Saying what a workspace has in place of a missing file."""

import heapq
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from trialrun_grading.wording import listing

__all__ = ["nearest_files"]

# This is only a hint, so it must stay cheap in a workspace of any size.
_MAX_FILES = 2000
_SKIPPED = {".git", ".venv", "__pycache__", "node_modules"}


def _walk(root: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(set(folders) - _SKIPPED)
        prefix = f"{folder}/"[len(str(root)) + 1 :]
        yield from (prefix + file for file in sorted(files))


def nearest_files(root: Path, glob: str) -> str:
    """Files of the same name come first, then those with the same suffix or folder."""
    paths, wanted = list(islice(_walk(root), _MAX_FILES)), glob.removeprefix("./").rstrip("/")
    if not paths:
        return "no such file, and no others"
    if wanted in paths and not glob.endswith("/"):
        return f"{wanted} is a link or a special file, and only regular files match"
    if within := [path for path in paths if path.startswith(f"{wanted}/")]:
        return f"{wanted} is a folder, and only files match: {listing(within, 3)}"
    name = os.path.basename(wanted).lower()
    suffix = os.path.splitext(name)[1]

    def distance(path: str) -> tuple[bool, bool, int, int]:
        base = path.rpartition("/")[2].lower()
        shared = len(os.path.commonprefix([path, wanted]))  # noqa: RUF071 (letters are meant)
        return base != name, not base.endswith(suffix), -shared, path.count("/")

    return f"no such file; nearest: {listing(heapq.nsmallest(5, paths, key=distance))}"
