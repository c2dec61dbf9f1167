"""What the index keeps of a folder beside its trials, and the folder that it makes from that."""

import heapq
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from trialrun.record import StoredRun
from trialrun.viewer import FROM_INDEX, MANIFEST, NESTED_RUNS, RESULTS, file_stats
from trialrun_command_serve.store import Store
from trialrun_core import TrialrunError


def fingerprint(root: Path, file: str) -> str:
    """A run grows by appending, and a resume rewrites it; both show here.

    Version 1 of the index stopped after `run.json`.
    """
    stats = file_stats(root)
    names = dict.fromkeys([file, MANIFEST, *(name for name in stats if name.endswith(".json"))])
    return " ".join(stats[name] for name in names if name in stats)


def _small_files(run: StoredRun) -> Iterator[str]:
    for part in ("", *(f"{name}/" for name in NESTED_RUNS)):
        for pattern in ("*.json", "sources/*", *[RESULTS] * bool(part)):
            yield from (f.relative_to(run.path).as_posix() for f in run.path.glob(part + pattern))


def keep_the_rest(
    db: sqlite3.Connection, id: str, run: StoredRun, file: str, facts: Sequence[str]
) -> None:
    """The plan, the verdicts, the specs and the `facts` files; and each line that is no outcome."""
    for name in dict.fromkeys([*_small_files(run), *facts]):
        with suppress(OSError, TrialrunError, ValueError):  # Reports read these as absent too.
            content = run.files.file(name).read_bytes()
            db.execute("INSERT INTO files VALUES (?, ?, ?)", (id, name, content))
    held = {row[0] for row in db.execute("SELECT line FROM outcomes WHERE run_id = ?", (id,))}
    with (run.path / file).open("rb") as lines:
        rest = ((id, number, raw) for number, raw in enumerate(lines) if number not in held)
        db.executemany("INSERT INTO other_lines VALUES (?, ?, ?)", rest)


def place_of(row: sqlite3.Row) -> tuple[Path, str]:
    """The folder that a run's paths were relative to, and its results file there."""
    source, folder = Path(row["source"]), Path(row["folder"])
    file = row["file"] or (RESULTS if source == folder else f"{source.name}/{RESULTS}")
    return source.parent if "/" in file else source, file


def _create(root: Path, name: str) -> Path:
    if not (path := (root / name).resolve()).is_relative_to(root.resolve()):
        raise TrialrunError(f"the index is damaged: {name} is outside its run's folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def restore(store: Store, rows: Sequence[sqlite3.Row], scratch: Path) -> Path:
    """A folder that reads as the ingested one did, under the same name."""
    was, _ = place_of(rows[0])
    root = _create(scratch, f"{was.name}/{FROM_INDEX}").parent
    for row in rows:
        with _create(root, place_of(row)[1]).open("wb") as file:
            file.writelines(_lines(store, row) if row["key"] else _lines_of_version_1(store, row))
        for (name,) in store.query("SELECT path FROM files WHERE run_id = ?", row["id"]):
            sql = "SELECT content FROM files WHERE run_id = ? AND path = ?"
            for (content,) in store.query(sql, row["id"], name):
                _create(root, name).write_bytes(content)
    _, run_id, started_at = json.loads(rows[0]["origin"])[:3]
    if started_at and not (root / MANIFEST).exists():  # All that version 1 kept of it.
        known = {"runId": run_id or "", "startedAt": started_at, "status": rows[0]["status"]}
        blank = {"trialrunVersion": "unknown", "invocation": {}}
        (root / MANIFEST).write_text(json.dumps(known | blank))
    for folder in filter(Path.is_dir, (root / name for name in ("", *NESTED_RUNS))):
        (folder / FROM_INDEX).touch()
    return root / Path(rows[0]["folder"]).relative_to(was)


def _outcomes(store: Store, run_id: str) -> Iterator[sqlite3.Row]:
    """One at a time, since a run's lines need not fit in memory."""
    for (id,) in store.query("SELECT id FROM outcomes WHERE run_id = ? ORDER BY line", run_id):
        yield from store.query("SELECT line, raw, verdict FROM outcomes WHERE id = ?", id)


def _lines(store: Store, run: sqlite3.Row) -> Iterator[bytes]:
    others = store.query("SELECT line, raw FROM other_lines WHERE run_id = ? ORDER BY 1", run["id"])
    for row in heapq.merge(others, _outcomes(store, run["id"]), key=lambda row: row["line"]):
        yield row["raw"].removesuffix(b"\n") + b"\n"


def _lines_of_version_1(store: Store, run: sqlite3.Row) -> Iterator[bytes]:
    """Each with its verdict, since the threshold may not have been kept."""
    for row in _outcomes(store, run["id"]):
        judged = row["verdict"] in ("passed", "failed")
        verdict = {"passed": row["verdict"] == "passed"} if judged else {}
        yield json.dumps(json.loads(row["raw"]) | verdict).encode() + b"\n"
    yield run["summary_line"] or b""
