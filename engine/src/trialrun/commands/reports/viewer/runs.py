"""The runs that a viewer shows. Open pages ask every second, so listing them reads no results."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from trialrun.base.text import storable
from trialrun.commands.reports.selection import manifest_of, started
from trialrun.inputs.project import Project
from trialrun.record import find_runs
from trialrun.record.lock import is_being_written
from trialrun.record.manifest import AUDIT_RESULTS, MANIFEST, PARTIAL_GRADES, RESULTS
from trialrun.record.reader import is_run_folder


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """One run folder."""

    key: str
    """Names it in an address."""
    name: str
    started_at: str
    stamp: str
    """Changes whenever its pages may."""
    locate: Callable[[], Path] = field(compare=False)
    """Where to read it. A source may have to write the folder first."""
    path: Path | None = None
    """Resolved, if it is on disk."""
    specs: frozenset[str] = frozenset()
    """Empty if only its results tell."""
    apart: bool = False
    """Listed, but neither the newest run nor a part of the history."""
    notice: str | None = None
    """What each of its pages must say."""


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def run_key(name: str, run_id: str | None = None, started_at: str | None = None) -> str:
    """From its folder's name and `run.json`, so that growth, a resume or a move leaves it alone."""
    return digest(storable(name), *((run_id, started_at) if started_at else ()))


def order(entry: Entry) -> tuple[str, str]:
    return entry.started_at, entry.name


def in_order(entries: Iterable[Entry]) -> list[Entry]:
    """Oldest first. Of two that would share a key, the older keeps it."""
    found: dict[str, Entry] = {}
    for entry in sorted(entries, key=order):
        while entry.key in found:
            entry = replace(entry, key=digest(entry.key, entry.path or entry.started_at))
        found[entry.key] = entry
    return list(found.values())


def as_folder(path: Path) -> Path:
    """Two ways to name one run come to the same path."""
    return (path.parent if path.name == RESULTS else path).resolve()


def file_stats(path: Path) -> dict[str, str]:
    """Of a run's results, and of the files that say what it planned and found."""
    if path.is_file():
        files = [path]
    else:
        files = [path / name for name in os.listdir(path) if name.endswith((".json", ".jsonl"))]
        files += [] if path / RESULTS in files else path.glob(f"*/{RESULTS}")
    found = {}
    for file in sorted(map(str, files)):
        with suppress(FileNotFoundError):
            stat = os.stat(file)
            found[file.removeprefix(f"{path}/")] = f"{stat.st_size}:{stat.st_mtime_ns}"
    return found


def results_bytes(entry: Entry) -> float:
    """Infinite for a run that would first have to be written out."""
    if entry.path is None:
        return math.inf
    return sum(int(one.partition(":")[0]) for one in file_stats(entry.path).values())


class _Plan(NamedTuple):
    """What is kept of a `run.json`."""

    stat: str | None
    key: str
    started_at: str
    specs: frozenset[str]


def _read_plan(path: Path, stat: str | None) -> _Plan:
    if (manifest := manifest_of(path)) is None:
        return _Plan(stat, run_key(path.name), started(path)[0], frozenset())
    key = run_key(path.name, manifest.run_id, manifest.started_at)
    return _Plan(stat, key, started(path)[0], frozenset(one.eval_name for one in manifest.evals))


def _runs_in(root: Path) -> Iterator[Path]:
    """As `find_runs`, but a folder that cannot be listed hides no other."""
    with suppress(OSError):
        for child in [root] if is_run_folder(root) else root.iterdir():
            with suppress(OSError):
                if child is root or child.name != PARTIAL_GRADES:
                    yield from find_runs(child, 2)


class Folders:
    """Call it for the runs that are on disk now. Threads may share it."""

    def __init__(
        self, project: Project, root: Path | None = None, named: Sequence[Path] = ()
    ) -> None:
        """Those under `root`, or else wherever the project keeps them; and those `named`."""
        self._project, self._root, self._cwd = project, root, Path.cwd()
        self._named = [as_folder(path) for path in named]
        self._plans: dict[Path, _Plan] = {}

    def roots(self) -> list[Path]:
        return [self._root] if self._root else self._project.results_dirs(self._cwd)

    @property
    def can_wait(self) -> bool:
        """A missing folder is a slip of the pen, unless the project's first run will make it."""
        usual = [one.resolve() for one in self._project.results_dirs(self._cwd)]
        return not self._root or self._root.is_dir() or self._root.resolve() in usual

    @property
    def waiting(self) -> str:
        """What to say while there are none."""
        where = storable(os.path.relpath(self.roots()[0], self._cwd))
        return f'There are no runs yet in {where}. Start one with "trialrun eval", and it appears.'

    def __call__(self) -> list[Entry]:
        apart = dict.fromkeys(() if self._root else _runs_in(self._cwd / AUDIT_RESULTS), True)
        apart |= {run: False for root in self.roots() for run in _runs_in(root)}
        apart = {path.resolve(): is_apart for path, is_apart in apart.items()}
        apart |= {path: False for path in self._named if path.is_file() or is_run_folder(path)}
        found = (self._entry(path, apart=is_apart) for path, is_apart in apart.items())
        return in_order(filter(None, found))

    def _entry(self, path: Path, *, apart: bool) -> Entry | None:
        """None if it has gone."""
        try:
            stats, plan = file_stats(path), self._plans.get(path)
            if plan is None or plan.stat != stats.get(MANIFEST):
                plan = self._plans[path] = _read_plan(path, stats.get(MANIFEST))
        except OSError:
            return None
        return Entry(
            key=plan.key,
            name=storable(path.name),
            started_at=plan.started_at,
            stamp=digest(path, stats, is_being_written(path)),  # A kill changes no file.
            locate=lambda: path,
            path=path,
            specs=plan.specs,
            apart=apart,
        )


def part_of(entry: Entry, name: str) -> Entry | None:
    """A run inside a gate's or an audit's folder."""
    if not is_run_folder(path := entry.locate() / name):
        return None
    stamp = digest(file_stats(path), is_being_written(path))
    key = f"{entry.key}.{name}"
    return replace(entry, key=key, name=name, stamp=stamp, locate=lambda: path, apart=True)
