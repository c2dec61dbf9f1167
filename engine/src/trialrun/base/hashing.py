"""Hashes of files and folders, and of plain data."""

import hashlib
import json
import os
import stat
from collections.abc import Container
from pathlib import Path
from typing import Any

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode


class PathHashes:
    """Reads each path once, however many stimuli and graders name it."""

    def __init__(self) -> None:
        self._known: dict[tuple[Path, frozenset[str]], str] = {}

    def of(self, path: Path, skip: frozenset[str] = frozenset()) -> str:
        if (path, skip) not in self._known:
            self._known[path, skip] = hash_path(path, skip)
        return self._known[path, skip]


def short_hash(data: Any) -> str:
    if not isinstance(data, bytes):
        data = _canonical(data).encode()
    return hashlib.sha256(data).hexdigest()[:16]


def hash_path(path: Path, skip: Container[str] = ()) -> str:
    """Covers names, contents, link targets and execute bits."""
    digest = hashlib.sha256()
    root = os.path.realpath(path)
    waiting = [root]
    while waiting:
        here = waiting.pop()
        try:
            mode = os.lstat(here).st_mode
            digest.update(b"%b\0%o\0" % (os.fsencode(here[len(root) :]), mode & 0o170100))
            if stat.S_ISDIR(mode):
                names = sorted(set(os.listdir(here)) - {"__pycache__"})
                inside = (f"{here}/{name}" for name in names)
                # Python and `git status` rewrite these without any change of substance.
                waiting += [
                    one for one in inside if one not in skip and not one.endswith("/.git/index")
                ]
            elif stat.S_ISLNK(mode):
                digest.update(os.fsencode(os.readlink(here)))
            elif stat.S_ISREG(mode):
                with open(here, "rb", buffering=0) as file:
                    while chunk := file.read(1 << 16):
                        digest.update(chunk)
        except OSError as error:  # Staging will report it.
            digest.update(b"unreadable %d" % (error.errno or 0))
    return digest.hexdigest()
