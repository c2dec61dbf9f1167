"""Bringing the index up to date with run folders."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Literal

from trialrun.record import RunReader, StoredRun, StoredSlot, find_runs, is_shard, open_run
from trialrun_command_serve.rows import insert_trial
from trialrun_command_serve.store import Store
from trialrun_core import TrialrunError

_MOST_PROBLEMS = 10


@dataclass(frozen=True, slots=True)
class Indexed:
    name: str
    state: Literal["added", "updated", "unchanged", "refused"]
    outcomes: int = 0
    problems: Sequence[str] = ()


def _text(path: Path | str) -> str:
    """A file's name need not be UTF-8, but SQLite's text must."""
    return str(path).encode(errors="replace").decode()


class _Folder:
    def __init__(self, path: Path) -> None:
        self.reader = RunReader(path.resolve())
        self.path = self.reader.path

    def refuse_a_shard(self) -> None:
        if is_shard(self.path) or is_shard(self.path.parent):
            raise TrialrunError('it is one shard; run "trialrun experiment merge" first')

    def fingerprint(self, file: str) -> str:
        """A run grows by appending, and a resume rewrites it; both show here."""
        paths = (self.path / file, self.path / "run.json")
        stats = (path.stat() for path in paths if path.exists())
        return " ".join(f"{one.st_size}:{one.st_mtime_ns}" for one in stats)

    @cached_property
    def run(self) -> StoredRun:
        """Read only once a fingerprint shows a change."""
        return open_run(self.path)

    def name_in_run(self, file: str) -> str:
        """A variant's folder is read through its experiment's."""
        return (self.path / file).relative_to(self.run.path).as_posix()

    def slots(self, file: str) -> list[StoredSlot]:
        name = self.name_in_run(file)
        return [slot for slot in self.run.recorded if slot.place and slot.place[0] == name]

    def placed(self, problem: object) -> str:
        """A problem starts with its file's name within the run."""
        return _text(f"{self.run.path}/{problem}")

    def damaged_lines(self, file: str) -> list[str]:
        start = f"{self.name_in_run(file)}:"
        return [self.placed(one) for one in self.run.damaged_lines if one.startswith(start)]


def _identify(folder: _Folder, file: str) -> tuple[str, str] | None:
    """The run's id, as Vally forms it, and what tells it from a namesake. None if it is empty."""
    first = next(iter(folder.slots(file)), None)
    if first is None:
        return None
    own = next(one for one in folder.run.evals if first in one.slots)
    name, run = _text(folder.path.name), folder.run
    if own.provenance.experiment_run_id:
        name = f"{own.provenance.experiment_run_id}::{own.provenance.variant or own.variant}"
    elif "/" in file:
        name = f"{name}::{_text(file.partition('/')[0])}"
    started = run.started_at if run.manifest and run.path == folder.path else None
    return name, json.dumps([name, own.provenance.run_id, started])


def _fill(db: sqlite3.Connection, id: str, folder: _Folder, file: str) -> tuple[int, list[str]]:
    outcomes, problems = 0, folder.damaged_lines(file)
    if summary := folder.run.summary_line(folder.name_in_run(file)):
        db.execute("UPDATE runs SET summary_line = ? WHERE id = ?", (summary.raw, id))
    for slot in (slot for slot in folder.slots(file) if not slot.problem):
        try:
            line = slot.line()
            insert_trial(db, id, line, slot.result)
            outcomes += 1
        except TrialrunError as error:
            problems.append(folder.placed(error))
        except ValueError as error:
            problems.append(folder.placed(f"{line.where}: {error}"))
    problems = [f"{problem}; the line is left out" for problem in problems]
    if (more := len(problems) - _MOST_PROBLEMS) > 0:
        problems[_MOST_PROBLEMS:] = [f"{id}: {more:,} more lines are left out"]
    return outcomes, problems


def _index(store: Store, folder: _Folder, file: str) -> Indexed | None:
    path, fingerprint = folder.path / file, folder.fingerprint(file)
    source, stat = _text(path.parent), path.stat()
    same = "SELECT id FROM runs WHERE source = ? AND fingerprint = ?"
    if rows := store.query(same, source, fingerprint):
        return Indexed(rows[0]["id"], "unchanged")
    if (identity := _identify(folder, file)) is None:
        problems = folder.damaged_lines(file)[:1]
        return Indexed(source, "refused", 0, problems) if problems else None
    name, origin = identity

    with store.transaction() as db:
        known = db.execute("SELECT * FROM runs WHERE origin = ?", (origin,)).fetchone()
        copy = known and known["source"] != source and known["fingerprint"]
        if copy and Path(known["source"]).exists() and stat.st_size <= known["bytes"]:
            return Indexed(known["id"], "unchanged")
        names = (name if number == 1 else f"{name}-{number}" for number in count(1))
        taken = "SELECT 1 FROM runs WHERE id = ? AND origin != ?"
        free = (one for one in names if not store.query(taken, one, origin))
        id = known["id"] if known else next(free)
        db.execute("DELETE FROM runs WHERE id = ?", (id,))
        # An earlier run that this folder held now lives only in the index.
        db.execute("UPDATE runs SET fingerprint = NULL WHERE source = ?", (source,))
        changed = datetime.fromtimestamp(stat.st_mtime, UTC).isoformat(timespec="milliseconds")
        started = folder.run.started_at or changed.replace("+00:00", "Z")
        place = source, _text(folder.path), fingerprint, stat.st_size
        db.execute(
            "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)",
            (id, origin, *place, started, folder.run.status),
        )
        outcomes, problems = _fill(db, id, folder, file)
    if folder.run.damage:
        problems.insert(0, folder.placed(folder.run.damage))
    return Indexed(id, "updated" if known else "added", outcomes, problems)


def index_runs(store: Store, roots: Sequence[Path]) -> Iterator[Indexed]:
    """A result for each run, or variant of an experiment. A bad folder stops no other."""
    for path in (path for root in roots for path in find_runs(root)):
        try:
            folder = _Folder(path)
            folder.refuse_a_shard()
            yield from filter(None, (_index(store, folder, f) for f in folder.reader.result_files))
        except (TrialrunError, OSError) as error:
            yield Indexed(path.name, "refused", problems=[f"{path}: {error}"])
