"""What changed in a workspace since a baseline: as a patch, and as a list of files."""

import contextlib
import hashlib
import os
import posixpath
import stat
import tempfile
import threading
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from trialrun.base import posix
from trialrun.base.text import storable
from trialrun.stages.workspace import files
from trialrun.stages.workspace.differ import Content, Differ
from trialrun.stages.workspace.ignoring import (
    Rules,
    in_git,
    is_index,
    matched,
    rules_in,
    stages_the_same,
    untracked,
)
from trialrun.stages.workspace.scan import Signature, Snapshot, differing, only_read, scan
from trialrun_core import FileChanges

MAX_PATCH_BYTES = 64 << 20
_MOST_LEFT_OUT = 200
_MOST_LISTED = 100_000
_LARGE_BYTES = 4 << 20
_one_large_patch = threading.Lock()  # Making one takes several times its size in memory.


class Patch(NamedTuple):
    data: bytes = b""
    left_out: tuple[str, ...] = ()
    cut: bool = False
    """Something that belongs in a diff is missing from it, for its size or its secrets."""
    files: FileChanges = FileChanges()


class Ignores(NamedTuple):
    rules: Rules
    paths: frozenset[str]
    """The files that they leave out."""


@dataclass(frozen=True, slots=True)
class Baseline:
    snapshot: Snapshot = field(default_factory=Snapshot)
    fixture: Ignores = Ignores({}, frozenset())  # noqa: RUF009 - it is immutable.
    """As the setup left them, even in the baseline of a later turn."""
    ignored: frozenset[str] = frozenset()
    packed: Mapping[str, tuple[int, int] | bytes] = field(default_factory=dict)
    """Offset and size in the pack, or a digest if it is too large. The rest is the template's."""
    trusts_stat: bool = True
    """Whether a file of the template's must be unchanged if its signature is."""
    is_at_rest: bool = False
    """Whether a packed one must be too. A live process could write through a mapping unseen."""


class Tracker:
    def __init__(
        self,
        workspace: Path,
        template: Path | None,
        differ: Differ,
        temp_dir: Path,
        skip: Container[str],
        around: Path | None = None,
    ) -> None:
        """`around` is the top of a repository that tracks the workspace's files from above."""
        self._root, self._template, self._differ = str(workspace), template, differ
        self._temp_dir, self._skip, self._around = temp_dir, skip, around
        self._pack: IO[bytes] | None = None

    def close(self) -> None:
        if self._pack:
            self._pack.close()

    def ignores_in(self, snapshot: Snapshot) -> Ignores:
        rules = rules_in(self._root, snapshot)
        return Ignores(rules, frozenset(self._ignored(rules, snapshot, snapshot)))

    def remember(self, earlier: Baseline, *, is_setup: bool) -> Baseline:
        """A baseline of the workspace as it is now. Only what differs from `earlier` is copied."""
        now = scan(self._root, self._skip)
        paths = [path for path in self._changed(earlier, now) if _is_kept(path, now.get(path))]
        if is_setup:
            fixture = self.ignores_in(now)
            ignored = fixture.paths
        else:
            fixture = earlier.fixture
            ignored = earlier.ignored | self._ignored_now(now, set(paths) - earlier.snapshot.keys())
        packed = {path: place for path, place in earlier.packed.items() if path in now}
        for path in paths:
            if path in ignored:
                continue
            if now[path].size > MAX_PATCH_BYTES:
                packed[path] = _digest(f"{self._root}/{path}")
            else:
                # One unlinked file is quicker than many, and the agent cannot reach it.
                self._pack = self._pack or tempfile.TemporaryFile(dir=self._temp_dir)  # noqa: SIM115
                data = _read(f"{self._root}/{path}", now[path])
                packed[path] = self._pack.tell(), self._pack.write(data)
        if self._pack:
            self._pack.flush()
        return Baseline(now, fixture, ignored, packed, earlier.trusts_stat)

    def patch(self, baseline: Baseline, holds_secret: Callable[[bytes], bool]) -> Patch:
        before, now = baseline.snapshot, scan(self._root, self._skip)
        changed = self._changed(baseline, now)
        if not changed:
            return Patch()
        added = {p for p in changed if p in now and not _is_file(before.get(p))}
        rules = rules_in(self._root, now) if added else {}
        newly_ignored = self._ignored(rules, now, added)
        by_fixture = newly_ignored
        if rules != baseline.fixture.rules:
            by_fixture = self._ignored(baseline.fixture.rules, now, added)
        listed = _list(changed, by_fixture | baseline.fixture.paths, before, now)

        ignored = baseline.ignored | newly_ignored
        sizes = {path: _size(before.get(path), now.get(path)) for path in sorted(changed)}
        large = sum(sizes[path] for path in sizes.keys() - ignored) > _LARGE_BYTES
        with _one_large_patch if large else contextlib.nullcontext():
            # Smallest first, so that one huge file does not crowd out the rest.
            by_size = sorted(sizes, key=sizes.__getitem__)
            return self._patch(baseline, now, by_size, ignored, holds_secret)._replace(files=listed)

    def _changed(self, baseline: Baseline, now: Snapshot) -> dict[str, bool]:
        """The paths that differ, and whether in more than their mode."""
        before, found = baseline.snapshot, dict[str, bool]()
        doubted = {} if baseline.is_at_rest else baseline.packed
        unsure = (doubted if baseline.trusts_stat else before).keys()
        for path in differing(before, now) | unsure:
            old, new = before.get(path), now.get(path)
            if not (old and new) or stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
                is_edited = True
            elif not (stat.S_ISREG(old.mode) or stat.S_ISLNK(old.mode)):
                is_edited = False
            elif in_git(path) or path in baseline.ignored:
                is_edited = not only_read(old, new)
            elif path not in unsure and only_read(old, new):
                continue
            else:
                is_edited = old.size != new.size or not self._is_as_it_was(baseline, path, new)
            if is_edited or (old and new and old.mode != new.mode):
                found[path] = is_edited
        return found

    def _is_as_it_was(self, baseline: Baseline, path: str, now: Signature) -> bool:
        here = f"{self._root}/{path}"
        if now.size <= MAX_PATCH_BYTES:
            return self._old(baseline, path, now) == _read(here, now)
        return _digest(here) == (baseline.packed.get(path) or _digest(f"{self._template}/{path}"))

    def _patch(
        self,
        baseline: Baseline,
        now: Snapshot,
        paths: Iterable[str],
        ignored: Container[str],
        holds_secret: Callable[[bytes], bool],
    ) -> Patch:
        before, changes, left_out = baseline.snapshot, [], []
        room, cut = MAX_PATCH_BYTES, False
        for path in paths:
            old, new = before.get(path), now.get(path)
            in_old, in_new = _diffable(path, old), _diffable(path, new)
            if path in ignored or not (in_old or in_new):
                if not (is_index(path) and self._stages_as_before(baseline, path)):
                    left_out.append(path)
            elif _size(old, new) > room:
                left_out.append(path)
                cut = True
            else:
                was = (old.mode, self._old(baseline, path, old)) if old and in_old else None
                is_now = (new.mode, _read(f"{self._root}/{path}", new)) if new and in_new else None
                if was and is_now and stat.S_IFMT(was[0]) == stat.S_IFMT(is_now[0]):
                    if was[0] != is_now[0]:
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

    def _stages_as_before(self, baseline: Baseline, path: str) -> bool:
        old = baseline.snapshot.get(path)
        if not (old and _is_kept(path, old) and old.size <= MAX_PATCH_BYTES):
            return False
        dot_git = Path(self._root, path).parent
        return stages_the_same(self._differ, dot_git, self._old(baseline, path, old))

    def _old(self, baseline: Baseline, path: str, signature: Signature) -> bytes:
        if isinstance(place := baseline.packed.get(path), tuple):
            assert self._pack
            return posix.read_at(self._pack.fileno(), place[1], place[0])
        return _read(f"{self._template}/{path}", signature)

    def _ignored_now(self, now: Snapshot, paths: set[str]) -> set[str]:
        return self._ignored(rules_in(self._root, now), now, paths) if paths else set()

    def _ignored(self, rules: Rules, now: Snapshot, paths: Iterable[str]) -> set[str]:
        wanted = (path for path in paths if _is_file(now[path]) and not in_git(path))
        found = matched(self._differ, rules, wanted)
        return untracked(self._differ, self._root, now, found, self._around)


def _list(
    changed: Mapping[str, bool], ignored: Container[str], before: Snapshot, now: Snapshot
) -> FileChanges:
    lists: dict[str, list[str]] = {"added": [], "edited": [], "deleted": [], "mode_changed": []}
    room = _MOST_LISTED
    for path in sorted(changed):
        was, is_now = _is_file(before.get(path)), _is_file(now.get(path))
        if in_git(path):
            # Git may work in the fixture's repositories, and in a new one at the top.
            top = f"/{path}/".partition("/.git/")[0][1:]
            if not top or f"{top}/.git" in before or path != f"{top}/.git":
                continue
            is_now = f"{top}/.git" not in ignored
        if path in ignored or (changed[path] and not (was or is_now)):
            continue
        if not changed[path]:
            kind = "mode_changed"
        else:
            kind = "edited" if was and is_now else "added" if is_now else "deleted"
        if (room := room - 1) >= 0:
            lists[kind].append(storable(path))
    return FileChanges.model_validate({**lists, "partial": room < 0 or None})


def _is_file(one: Signature | None) -> bool:
    return one is not None and not stat.S_ISDIR(one.mode)


def _diffable(path: str, one: Signature | None) -> bool:
    return bool(one and (stat.S_ISREG(one.mode) or stat.S_ISLNK(one.mode))) and not in_git(path)


def _is_kept(path: str, one: Signature | None) -> bool:
    """Whether a baseline holds its content."""
    return _diffable(path, one) or bool(one and stat.S_ISREG(one.mode) and is_index(path))


def _size(*signatures: Signature | None) -> int:
    return sum(one.size for one in signatures if one and _is_file(one))


def _read(path: str, signature: Signature) -> bytes:
    return (
        os.fsencode(os.readlink(path)) if stat.S_ISLNK(signature.mode) else files.read_regular(path)
    )


def _digest(path: str) -> bytes:
    with open(files.open_regular(path), "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _is_binary(content: Content | None) -> bool:
    return content is not None and b"\0" in content[1][:8000]  # Git's own test.


def _summarise(
    left_out: list[str], patched: list[str], before: Snapshot, now: Snapshot
) -> tuple[str, ...]:
    """Name a folder once, in place of all that it holds."""
    implied = {parent for path in patched for parent in _parents(path)}
    named: dict[str, None] = {}
    for path in sorted(set(left_out) - implied):
        if in_git(path):
            named[f"/{path}/".partition("/.git/")[0][1:] + "/.git/"] = None
        elif not any(f"{parent}/" in named for parent in _parents(path)):
            named[path + "/" * (not _is_file(now.get(path) or before[path]))] = None
    names = [storable(name.removeprefix("/")) for name in named]
    return tuple(names) if len(names) <= _MOST_LEFT_OUT else (*names[:_MOST_LEFT_OUT], "./")


def _parents(path: str) -> Iterable[str]:
    while path := posixpath.dirname(path):
        yield path
