"""What changed in a workspace since a baseline, as a patch."""

import contextlib
import os
import posixpath
import stat
import tempfile
import threading
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from trialrun.base.text import storable
from trialrun.stages.workspace import files
from trialrun.stages.workspace.differ import Content, Differ
from trialrun.stages.workspace.scan import Signature, Snapshot, scan

MAX_PATCH_BYTES = 64 << 20
_MOST_LEFT_OUT = 200
_LARGE_BYTES = 4 << 20
_one_large_patch = threading.Lock()  # Making one takes several times its size in memory.


class Patch(NamedTuple):
    data: bytes = b""
    left_out: tuple[str, ...] = ()
    cut: bool = False
    """Something that belongs in a diff is missing from it, for its size or its secrets."""


@dataclass(slots=True)
class Baseline:
    snapshot: Snapshot = field(default_factory=Snapshot)
    ignored: frozenset[str] = frozenset()
    packed: dict[str, tuple[int, int] | None] = field(default_factory=dict)
    """Offset and size in the pack, or None if not kept. Other files are the template's."""


class Tracker:
    def __init__(
        self,
        workspace: Path,
        template: Path | None,
        differ: Differ,
        temp_dir: Path,
        skip: Container[str],
    ) -> None:
        self._root, self._template, self._differ = str(workspace), template, differ
        self._temp_dir, self._skip = temp_dir, skip
        self._pack: IO[bytes] | None = None

    def close(self) -> None:
        if self._pack:
            self._pack.close()

    def ignored_in(self, snapshot: Snapshot) -> frozenset[str]:
        return frozenset(self._ignored(snapshot, snapshot.entries))

    def remember(self, earlier: Baseline) -> Baseline:
        """A baseline of the workspace as it is now. Only what differs from `earlier` is copied."""
        now = scan(self._root, self._skip, as_baseline=True)
        paths = [p for p in earlier.snapshot.suspects(now) if _diffable(p, now.entries.get(p))]
        added = [path for path in paths if path not in earlier.snapshot.entries]
        ignored = earlier.ignored | self._ignored(now, added)
        packed = dict(earlier.packed)
        for path in paths:
            packed[path] = None
            if path not in ignored and now.entries[path].size <= MAX_PATCH_BYTES:
                # One unlinked file is quicker than many, and the agent cannot reach it.
                self._pack = self._pack or tempfile.TemporaryFile(dir=self._temp_dir)  # noqa: SIM115
                data = _read(f"{self._root}/{path}", now.entries[path])
                packed[path] = self._pack.tell(), self._pack.write(data)
        if self._pack:
            self._pack.flush()
        return Baseline(now, ignored, packed)

    def patch(self, baseline: Baseline, holds_secret: Callable[[bytes], bool]) -> Patch:
        before, now = baseline.snapshot, scan(self._root, self._skip)
        suspects = before.suspects(now)
        added = [p for p in suspects if p not in before.entries and _diffable(p, now.entries[p])]
        # An agent could hide all that it did, this change included, by writing "*" to one.
        added = [path for path in added if not _is_rule_in(path, before)]
        ignored = baseline.ignored | self._ignored(now, added)

        sizes = {path: _size(before.entries.get(path), now.entries.get(path)) for path in suspects}
        large = sum(sizes[path] for path in sizes.keys() - ignored) > _LARGE_BYTES
        with _one_large_patch if large else contextlib.nullcontext():
            # Smallest first, so that one huge file does not crowd out the rest.
            return self._patch(
                baseline, now, sorted(sizes, key=sizes.__getitem__), ignored, holds_secret
            )

    def _patch(
        self,
        baseline: Baseline,
        now: Snapshot,
        suspects: Iterable[str],
        ignored: Container[str],
        holds_secret: Callable[[bytes], bool],
    ) -> Patch:
        before, changes, left_out = baseline.snapshot, [], []
        room, cut = MAX_PATCH_BYTES, False
        for path in suspects:
            old, new = before.entries.get(path), now.entries.get(path)
            in_old, in_new = _diffable(path, old), _diffable(path, new)
            if path in ignored or not (in_old or in_new):
                # Even `git status` rewrites the index.
                if old != new and not f"/{path}".endswith("/.git/index"):
                    left_out.append(path)
            elif _size(old, new) > room or (in_old and baseline.packed.get(path, ()) is None):
                if old != new:
                    left_out.append(path)
                    cut = True
            else:
                was = (old.mode, self._old(baseline, path, old)) if old and in_old else None
                is_now = (new.mode, _read(f"{self._root}/{path}", new)) if new and in_new else None
                if was and is_now and stat.S_IFMT(was[0]) == stat.S_IFMT(is_now[0]):
                    if (was[0] ^ is_now[0]) & 0o100:
                        left_out.append(path)
                    is_now = was[0], is_now[1]  # As in Vally, a diff shows no change of mode.
                if was != is_now:
                    changes.append((path, was, is_now))
                    room -= _size(old, new)

        # A binary patch is compressed, so redaction could not find a secret in it.
        binaries = [(path, sides) for path, *sides in changes if any(map(_is_binary, sides))]
        withheld = any(side and holds_secret(side[1]) for _, sides in binaries for side in sides)
        left_out += [path for path, _ in binaries if withheld]
        data = self._differ.diff(changes, binary=not withheld) if changes else b""
        summary = _summarise(left_out, [path for path, _, _ in changes], before, now)
        return Patch(data, summary, cut or withheld)

    def _old(self, baseline: Baseline, path: str, signature: Signature) -> bytes:
        if place := baseline.packed.get(path):
            assert self._pack
            return os.pread(self._pack.fileno(), place[1], place[0])
        return _read(f"{self._template}/{path}", signature)

    def _ignored(self, snapshot: Snapshot, paths: Iterable[str]) -> set[str]:
        wanted = [path for path in paths if _diffable(path, snapshot.entries[path])]
        rules = {
            path: files.read_regular(f"{self._root}/{path}")
            for path, one in (snapshot.entries.items() if wanted else ())
            if _is_rule(path) and stat.S_ISREG(one.mode) and one.size < 1 << 20
        }
        return self._differ.ignored(rules, wanted)


def _in_git(path: str) -> bool:
    return ".git" in path and "/.git/" in f"/{path}/"


def _is_rule(path: str) -> bool:
    return path == ".gitignore" or path.endswith("/.gitignore")


def _is_rule_in(path: str, snapshot: Snapshot) -> bool:
    """Whether it is a .gitignore of an old folder. Caches and venvs bring their own."""
    folder = posixpath.dirname(path)
    return _is_rule(path) and (not folder or folder in snapshot.entries)


def _diffable(path: str, one: Signature | None) -> bool:
    return bool(one and (stat.S_ISREG(one.mode) or stat.S_ISLNK(one.mode))) and not _in_git(path)


def _size(*signatures: Signature | None) -> int:
    return sum(one.size for one in signatures if one)


def _read(path: str, signature: Signature) -> bytes:
    return (
        os.fsencode(os.readlink(path)) if stat.S_ISLNK(signature.mode) else files.read_regular(path)
    )


def _is_binary(content: Content | None) -> bool:
    return content is not None and b"\0" in content[1][:8000]  # Git's own test.


def _summarise(
    left_out: list[str], patched: list[str], before: Snapshot, now: Snapshot
) -> tuple[str, ...]:
    """Name a folder once, in place of all that it holds."""
    implied = {parent for path in patched for parent in _parents(path)}
    named: dict[str, None] = {}
    for path in sorted(set(left_out) - implied):
        if _in_git(path):
            named[f"/{path}/".partition("/.git/")[0][1:] + "/.git/"] = None
        elif not any(f"{parent}/" in named for parent in _parents(path)):
            is_folder = stat.S_ISDIR((now.entries.get(path) or before.entries[path]).mode)
            named[path + "/" * is_folder] = None
    names = [storable(name.removeprefix("/")) for name in named]
    return tuple(names) if len(names) <= _MOST_LEFT_OUT else (*names[:_MOST_LEFT_OUT], "./")


def _parents(path: str) -> Iterable[str]:
    while path := posixpath.dirname(path):
        yield path
