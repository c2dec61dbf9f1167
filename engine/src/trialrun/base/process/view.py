"""What a confined process may see of this machine's files."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, slots=True)
class Mount:
    """A path that a sandboxed command can see."""

    path: Path
    """Where it appears."""
    source: Path
    """What is there on this machine. It differs from `path` if that leads through a link."""
    access: Literal["write", "read", "hide"]
    """`hide` covers a part of an earlier mount with an empty file or folder."""


@dataclass(frozen=True)
class View:
    """Each of these is left out of any folder that is shown. All are real paths."""

    private: frozenset[Path] = frozenset()
    """Home and project folders. One is shown if it is asked for by name."""
    records: frozenset[Path] = frozenset()
    """Results and other trials. Only what lies deeper can be asked for."""
    answers: frozenset[Path] = frozenset()
    """Specs, grading files and golden answers, of which the task sees no part."""

    def mounts(self, writable: Sequence[Path], shown: Iterable[Path], *, task: bool) -> list[Mount]:
        """Parents come first, and nothing is listed that a parent covers."""
        hidden, wanted = dict[Path, Mount](), dict[Path, Mount]()
        for path in (Path(os.path.abspath(one)) for one in shown):
            # The agent may have put a link there.
            if any(path.is_relative_to(folder) for folder in writable):
                continue
            real = Path(os.path.realpath(path))
            is_answer = task and not self.answers.isdisjoint([real, *real.parents])
            if is_answer or real in self.records or not os.path.exists(real):
                continue
            for place in (real, path):
                wanted[place] = Mount(place, real, "read")
                for secret in self._inside(real, task=task):
                    inner = place / secret.relative_to(real)
                    hidden[inner] = Mount(inner, secret, "hide")
        wanted = hidden | wanted | {path: Mount(path, path, "write") for path in writable}

        kept: dict[Path, Mount] = {}
        for path in sorted(wanted):
            around = next((kept[one].access for one in path.parents if one in kept), "hide")
            access = wanted[path].access
            if access == "write" or around not in (access, "write"):
                kept[path] = wanted[path]
        return list(kept.values())

    def _inside(self, folder: Path, *, task: bool) -> Iterator[Path]:
        for path in self._by_parent.get(folder, ()):
            if (task or path in self.private or path in self.records) and os.path.exists(path):
                yield path

    @cached_property
    def _by_parent(self) -> dict[Path, list[Path]]:
        found: dict[Path, list[Path]] = {}
        for path in self.private | self.records | self.answers:
            for parent in path.parents:
                found.setdefault(parent, []).append(path)
        return found
