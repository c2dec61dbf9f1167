"""Making a used copy of a template equal to a fresh one.

Whatever a trial touched is copied anew, and so is each folder above it. So no owner, attribute,
time or order of entries has to be put back one by one. The rest is moved over.
"""

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from trialrun.stages.workspace import files
from trialrun.stages.workspace.scan import Snapshot, differing, only_read, scan, signature


class Used(NamedTuple):
    path: Path
    pristine: Snapshot
    """As it was handed out."""
    top_is_intact: bool


def mend(template: str, used: Used, target: str) -> Snapshot:
    """Raises OSError if the trial made that impossible. Some of `used` may be left behind."""
    old, pristine = str(used.path), used.pristine
    now = scan(old)
    changed = differing(pristine, now)
    read = {path for path in changed if only_read(pristine.get(path), now.get(path))}
    stale = set() if used.top_is_intact else {""}
    for path in changed - read:
        while path not in stale:
            stale.add(path)
            path = posixpath.dirname(path)

    placed = set(_restore("", stale, template, old, target)) - {""}
    for path in read - stale:
        one = pristine[path]
        os.utime(f"{target}/{path}", ns=(one.atime, one.mtime), follow_symlinks=False)
    # Moving a folder leaves the signatures of what it holds as they were.
    return pristine | {path: signature(os.lstat(f"{target}/{path}")) for path in placed | read}


def _restore(path: str, stale: set[str], template: str, old: str, target: str) -> Iterator[str]:
    """Yields each path that it moved or copied."""
    source, kept, place = (f"{top}/{path}".rstrip("/") for top in (template, old, target))
    if path not in stale:
        os.rename(kept, place)
    elif files.is_folder(source):
        with files.copying_folder(source, place) as names:
            for name in names:
                yield from _restore(posixpath.join(path, name), stale, template, old, target)
    else:
        files.overlay(source, place, fresh=True)
    yield path
