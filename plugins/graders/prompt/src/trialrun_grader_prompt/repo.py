"""The workspace as evidence: a list of its files, and the text of those that can be shown.

The list says what was left out and why, so that a judge never takes a part for the whole.
"""

import os
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from trialrun_grader_prompt.secret_files import WITHHELD, is_secret

MAX_ENTRIES = 5000
MAX_FILE_BYTES = 1_000_000
MAX_TOTAL_BYTES = 8_000_000

_SKIPPED = {
    *(".git", ".svn", ".hg", "__MACOSX"),
    *("__pycache__", ".pytest_cache", ".tox", ".mypy_cache", ".ruff_cache", ".hypothesis"),
    *(".venv", "venv", "env", ".eggs", "htmlcov", "coverage"),
    *("node_modules", ".next", ".nuxt", ".cache", ".parcel-cache", ".turbo"),
    *("target", "vendor", ".gradle", "out", "bin", "obj", "dist", "build"),
}


def read_repo(root: Path) -> dict[str, str]:
    notes: dict[str, str] = {}
    texts: dict[str, str] = {}
    room = MAX_TOTAL_BYTES
    entries = _walk(root)
    for path, entry in islice(entries, MAX_ENTRIES):
        try:
            if reason := _why_left_out(path, entry, room):
                notes[path] = reason
            elif b"\0" in (data := Path(entry).read_bytes()):
                notes[path] = "content omitted: a binary file"
            else:
                notes[path] = f"{len(data):,} bytes"
                texts[path] = data.decode("utf-8-sig", "replace")
                room -= len(data)
        except OSError as error:
            notes[path] = f"content omitted: {error.strerror}"
    lines = [f"{path} ({notes[path]})" for path in sorted(notes)]
    if next(entries, None):
        lines.insert(0, f"[Incomplete: only the {MAX_ENTRIES:,} entries nearest the top are here.]")
    return {
        "workspace-files.txt": "\n".join(lines),
        "workspace-contents.txt": "\n".join(
            f"===== {path} =====\n{texts[path]}" for path in sorted(texts)
        ),
    }


def _walk(root: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Level by level, so that one deep folder cannot crowd out the files at the top."""
    folders: deque[tuple[str, os.DirEntry[str] | None]] = deque([("", None)])
    while folders:
        prefix, folder = folders.popleft()
        try:
            entries = sorted(os.scandir(root / prefix), key=lambda entry: entry.name)
        except OSError:
            if folder is None:
                raise
            entries = []
        if folder and not entries:
            yield prefix, folder
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield prefix + entry.name, entry
            elif entry.name in _SKIPPED:
                yield f"{prefix}{entry.name}/", entry
            else:
                folders.append((f"{prefix}{entry.name}/", entry))


def _why_left_out(path: str, entry: os.DirEntry[str], room: int) -> str | None:
    if path.endswith("/"):
        return "folder skipped" if entry.name in _SKIPPED else "folder, empty or unreadable"
    if not entry.is_file(follow_symlinks=False):
        return "content omitted: " + ("a link" if entry.is_symlink() else "not a regular file")
    if is_secret(path):
        return WITHHELD
    size = entry.stat().st_size
    if size > MAX_FILE_BYTES:
        return f"content omitted: {size:,} bytes is too large"
    return "content omitted: the workspace is too large" if size > room else None
