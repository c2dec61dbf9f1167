"""Bringing the index up to date with run folders."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Literal

from trialrun.record import Line, RunReader, find_runs, is_shard, read_lines
from trialrun.reports import execute_report
from trialrun_command_serve.rows import insert_trial
from trialrun_command_serve.store import Store
from trialrun_core import TrialrunError
from trialrun_core.report import (
    Page,
    PageContent,
    ReportInput,
    ReportPlan,
    Route,
    define_report,
    run_provenance,
)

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
        self.problems: list[str] = []

    def refuse_a_shard(self) -> None:
        if is_shard(self.path) or is_shard(self.path.parent):
            raise TrialrunError('it is one shard; run "trialrun experiment merge" first')

    def fingerprint(self, file: str) -> str:
        """A run grows by appending, and a resume rewrites it; both show here."""
        paths = (self.path / file, self.path / "run.json")
        stats = (path.stat() for path in paths if path.exists())
        return " ".join(f"{one.st_size}:{one.st_mtime_ns}" for one in stats)

    def lines(self, file: str) -> Iterator[Line]:
        with (self.path / file).open("rb") as stream:
            yield from read_lines(stream, _text(self.path / file))

    @cached_property
    def provenance(self) -> Mapping[tuple[str, str, str | None], Mapping[str, Any]]:
        """By eval, variant and model. The report host knows each place that Vally keeps it."""
        found = {}

        def render(input: ReportInput) -> PageContent:
            for run in input.report.sample.runs:
                about = input.read_run(run.id, run_provenance).value
                found[run.spec, run.variant, run.model] = about
            return PageContent("", None, "")

        page = Page(id="runs", route=Route("/"), title="", inputs=[run_provenance], render=render)
        report = define_report("index", lambda scope: ReportPlan(pages=[page]))
        with execute_report(report, [self.path]) as execution:
            self.problems += [f"{self.path}: {one.issues[0]}" for one in execution.failures]
        return found

    def says(self, key: str) -> Any:
        return next((one[key] for one in self.provenance.values() if key in one), None)


def _identify(folder: _Folder, file: str) -> tuple[str, str] | None:
    """The run's id, as Vally forms it, and what tells it from a namesake. None if it is empty."""
    first = next((line.document for line in folder.lines(file) if line.is_trial), None)
    if first is None:
        return None
    experiment, name = first.get("experiment"), _text(folder.path.name)
    if isinstance(experiment, dict) and "runId" in experiment:
        name = f"{experiment['runId']}::{experiment.get('variant', first.get('variant'))}"
    elif "/" in file:
        name = f"{name}::{_text(file.partition('/')[0])}"
    started = None
    with suppress(TrialrunError):
        started = folder.reader.manifest and folder.reader.manifest.started_at
    return name, json.dumps([name, first.get("runId"), started])


def _fill(db: sqlite3.Connection, id: str, folder: _Folder, file: str) -> tuple[int, list[str]]:
    outcomes, problems = 0, []
    for line in folder.lines(file):
        if line.document and line.document.get("type") == "run-summary":
            db.execute("UPDATE runs SET summary_line = ? WHERE id = ?", (line.raw, id))
        elif line.document is None or line.is_trial:
            try:
                trial = line.trial()
                about = folder.provenance.get((trial.eval_name or "", trial.variant, trial.model))
                insert_trial(db, id, line, trial, (about or {}).get("threshold"))
                outcomes += 1
            except TrialrunError as error:
                problems.append(f"{error}; the line is left out")
            except ValueError as error:
                problems.append(f"{line.where}: {error}; the line is left out")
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
        for line in folder.lines(file):
            if line.problem:
                return Indexed(source, "refused", 0, [f"{line.where}: {line.problem}"])
        return None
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
        started = folder.says("startedAt") or changed.replace("+00:00", "Z")
        place = source, _text(folder.path), fingerprint, stat.st_size
        db.execute(
            "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)",
            (id, origin, *place, started, folder.says("status") or "unknown"),
        )
        outcomes, problems = _fill(db, id, folder, file)
    return Indexed(id, "updated" if known else "added", outcomes, folder.problems + problems)


def index_runs(store: Store, roots: Sequence[Path]) -> Iterator[Indexed]:
    """A result for each run, or variant of an experiment. A bad folder stops no other."""
    for path in (path for root in roots for path in find_runs(root)):
        try:
            folder = _Folder(path)
            folder.refuse_a_shard()
            yield from filter(None, (_index(store, folder, f) for f in folder.reader.result_files))
        except (TrialrunError, OSError) as error:
            yield Indexed(path.name, "refused", problems=[f"{path}: {error}"])
