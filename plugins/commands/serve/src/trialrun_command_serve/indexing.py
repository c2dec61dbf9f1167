"""Bringing the index up to date with run folders."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Literal

from trialrun.record import (
    Line,
    RunReader,
    StoredEval,
    StoredRun,
    StoredSlot,
    find_runs,
    is_shard,
    open_run,
    read_lines,
)
from trialrun.viewer import FACTS, MANIFEST, is_being_written, run_key
from trialrun_command_serve.keeping import fingerprint, keep_the_rest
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


def _files_of(one: StoredEval) -> set[str]:
    return {slot.place[0] for slot in one.slots if slot.place}


class _Folder:
    def __init__(self, path: Path) -> None:
        self.reader = RunReader(path.resolve())
        self.path = self.reader.path
        is_variant = not (self.path / MANIFEST).exists() and bool(find_runs(self.path.parent, 0))
        self.root = self.run.path if is_variant else self.path
        """A variant's folder is read through its experiment's."""

    def refuse_a_shard(self) -> None:
        if is_shard(self.path) or is_shard(self.path.parent):
            raise TrialrunError('it is one shard; run "trialrun experiment merge" first')

    def fingerprint(self, file: str) -> str:
        """The end of a run may change no file, as when it is killed."""
        stats = fingerprint(self.root, self.name_in_run(file))
        return stats + " live" * bool(is_being_written(self.root))

    def source(self, file: str) -> str:
        return _text((self.path / file).parent)

    @cached_property
    def run(self) -> StoredRun:
        """Read only once a fingerprint shows a change."""
        return open_run(self.path)

    def name_in_run(self, file: str) -> str:
        return (self.path / file).relative_to(self.root).as_posix()

    def evals(self, file: str) -> list[StoredEval]:
        """Those whose results go to a file, whether or not any have."""
        name, run = self.name_in_run(file), self.run
        variants = {one.variant for one in run.evals if name in _files_of(one)}
        if "/" in name and run.manifest:
            planned = dict.fromkeys(one.variant for one in run.manifest.evals)
            files = zip(planned, run.manifest.result_files, strict=False)
            variants |= {variant for variant, its in files if its == name}
        return [one for one in run.evals if "/" not in name or one.variant in variants]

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
    """The run's id, as Vally forms it, and what tells it from a namesake. None if nothing does."""
    name, run, own = _text(folder.path.name), folder.run, folder.evals(file)
    if first := next((one for one in own if one.recorded), None):
        run_id, experiment_id = first.provenance.run_id, first.provenance.experiment_run_id
        variant = first.provenance.variant or first.variant
    elif run.manifest and own and not folder.damaged_lines(file):  # No trial has ended yet.
        run_id, variant = run.manifest.run_id, own[0].variant
        experiment_id = run_id if "/" in folder.name_in_run(file) else None
    else:
        return None
    if experiment_id:
        name = f"{experiment_id}::{variant}"
    elif "/" in file:
        name = f"{name}::{_text(file.partition('/')[0])}"
    return name, json.dumps([name, run_id, run.started_at if run.manifest else None])


def _known(db: sqlite3.Connection, folder: _Folder, file: str, origin: str) -> sqlite3.Row | None:
    """The run's row, if it has one."""
    name, run_id, started = json.loads(origin)
    undated = json.dumps([name, run_id, None])  # As version 1 had a variant ingested by itself.
    sql = "SELECT * FROM runs WHERE origin = ? OR (origin = ? AND source = ?)"
    found: sqlite3.Row | None = db.execute(sql, (origin, undated, folder.source(file))).fetchone()
    if found is None or run_id or started:
        return found
    # Most of Vally's runs have no id, so only their trials tell one from its namesake.
    sql = "SELECT raw FROM outcomes WHERE run_id = ? ORDER BY line LIMIT 1"
    for (raw,) in db.execute(sql, (found["id"],)).fetchall():
        before = _trajectory_id(next(read_lines(BytesIO(raw), found["id"])))
        if before and all(_trajectory_id(slot.line()) != before for slot in folder.slots(file)):
            apart = json.dumps([name, None, None, before])
            db.execute("UPDATE OR REPLACE runs SET origin = ? WHERE id = ?", (apart, found["id"]))
            return None
    return found


def _trajectory_id(line: Line) -> object:
    trajectory = (line.document or {}).get("trajectory")
    return trajectory.get("id") if isinstance(trajectory, dict) else None


def _fill(db: sqlite3.Connection, id: str, folder: _Folder, file: str) -> tuple[int, list[str]]:
    outcomes, problems, facts = 0, folder.damaged_lines(file), []
    if summary := folder.run.summary_line(folder.name_in_run(file)):
        db.execute("UPDATE runs SET summary_line = ? WHERE id = ?", (summary.raw, id))
    for slot in (slot for slot in folder.slots(file) if not slot.problem):
        try:
            line = slot.line()
            facts += [f"{home}/{FACTS}"] if (home := (line.document or {}).get("trialDir")) else []
            insert_trial(db, id, line, slot.result)
            outcomes += 1
        except TrialrunError as error:
            problems.append(folder.placed(error))
        except ValueError as error:
            problems.append(folder.placed(f"{line.where}: {error}"))
    keep_the_rest(db, id, folder.run, folder.name_in_run(file), facts)
    problems = [f"{problem}; the line is left out" for problem in problems]
    if (more := len(problems) - _MOST_PROBLEMS) > 0:
        problems[_MOST_PROBLEMS:] = [f"{id}: {more:,} more lines are left out"]
    return outcomes, problems


def _columns(folder: _Folder, file: str) -> dict[str, object]:
    run, stat = folder.run, (folder.path / file).stat()
    changed = datetime.fromtimestamp(stat.st_mtime, UTC).isoformat(timespec="milliseconds")
    slots = [slot for one in folder.evals(file) for slot in one.slots]
    whole = run.manifest if run.path == folder.path else None
    return {
        "source": folder.source(file),
        "folder": _text(folder.path),
        "file": _text(folder.name_in_run(file)),
        "key": run_key(folder.path.name, *((whole.run_id, whole.started_at) if whole else ())),
        "bytes": stat.st_size,
        "started_at": run.started_at or changed.replace("+00:00", "Z"),
        "status": run.status,
        "label": run.label,
        "state": run.progress.state,
        "recorded": len(folder.slots(file)),
        "planned": None if run.progress.planned is None else len(slots),
    }


def _index(store: Store, folder: _Folder, file: str) -> Indexed | None:
    source, fingerprint = folder.source(file), folder.fingerprint(file)
    # A row of version 1 has no key, and a variant by itself is a part of its experiment.
    same = "SELECT id FROM runs WHERE source = ? AND fingerprint = ? AND key NOT NULL"
    places = _text(folder.path), _text(folder.root)
    if rows := store.query(f"{same} AND folder IN (?, ?)", source, fingerprint, *places):
        return Indexed(rows[0]["id"], "unchanged")
    if (identity := _identify(folder, file)) is None:
        problems = folder.damaged_lines(file)[:1]
        return Indexed(source, "refused", 0, problems) if problems else None
    (name, origin), row = identity, _columns(folder, file)

    with store.transaction() as db:
        known = _known(db, folder, file, origin)
        copy = known and known["source"] != source and known["fingerprint"] and known["key"]
        if known and copy and Path(known["source"]).exists() and row["bytes"] <= known["bytes"]:
            return Indexed(known["id"], "unchanged")
        id = known["id"] if known else None
        db.execute("DELETE FROM runs WHERE id = ? OR (source = ? AND recorded = 0)", (id, source))
        names = (name if number == 1 else f"{name}-{number}" for number in count(1))
        id = id or next(n for n in names if not store.query("SELECT 1 FROM runs WHERE id = ?", n))
        # An earlier run that this folder held now lives only in the index.
        db.execute("UPDATE runs SET fingerprint = NULL WHERE source = ?", (source,))
        row |= {"id": id, "origin": origin, "fingerprint": fingerprint}
        db.execute(f"INSERT INTO runs ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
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
