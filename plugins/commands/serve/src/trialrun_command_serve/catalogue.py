"""The run folders that the index knows, as the report host needs them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from trialrun.record import find_runs
from trialrun_command_serve.figures import group
from trialrun_command_serve.store import Store


@dataclass(frozen=True, slots=True)
class Entry:
    """One run folder. An experiment's has a run for each variant."""

    key: str
    """Fit for a route, and the same for as long as the index lasts."""
    folder: Path
    run_ids: tuple[str, ...]
    fingerprints: tuple[str | None, ...]
    started_at: str
    status: str
    evals: str
    trials: int
    passed: int

    @property
    def on_disk(self) -> bool:
        return all(self.fingerprints) and bool(find_runs(self.folder, 0))


def entries(store: Store) -> list[Entry]:
    """Oldest first."""
    rows = store.query(
        """SELECT runs.id, folder, fingerprint, started_at, runs.status, origin,
            count(line) AS trials, total(passed) AS passed,
            json_group_array(DISTINCT eval_name) AS evals
        FROM runs LEFT JOIN outcomes ON run_id = runs.id
        GROUP BY runs.id ORDER BY started_at, runs.id"""
    )
    # A folder may have held other runs before, so the path alone does not tell them apart.
    folders = group(rows, lambda row: json.dumps([row["folder"], *json.loads(row["origin"])[1:]]))
    return [
        Entry(
            key=hashlib.sha256(identity.encode()).hexdigest()[:16],
            folder=Path(own[0]["folder"]),
            run_ids=tuple(row["id"] for row in own),
            fingerprints=tuple(row["fingerprint"] for row in own),
            started_at=own[0]["started_at"],
            status=own[0]["status"],
            evals=", ".join(sorted({n for row in own for n in json.loads(row["evals"]) if n})),
            trials=sum(row["trials"] for row in own),
            passed=int(sum(row["passed"] for row in own)),
        )
        for identity, own in folders.items()
    ]


def folder_for(entry: Entry, store: Store, scratch: Path) -> Path:
    """The run's own folder or, if that is gone, one made from the lines in the index."""
    if entry.on_disk:
        return entry.folder
    folder = scratch / entry.key / entry.folder.name
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "results.jsonl").open("wb") as file:
        for run_id in entry.run_ids:
            for (id,) in store.query("SELECT id FROM outcomes WHERE run_id = ?", run_id):
                for row in store.query("SELECT raw, verdict FROM outcomes WHERE id = ?", id):
                    file.write(_standing_alone(json.loads(row["raw"]), row["verdict"]))
            for (summary,) in store.query("SELECT summary_line FROM runs WHERE id = ?", run_id):
                file.write(summary.rstrip() + b"\n" if summary else b"")
    return folder


def _standing_alone(line: dict[str, object], verdict: str) -> bytes:
    """With its verdict, and no mention of the files that stood beside it."""
    line.pop("trialDir", None)
    if isinstance(trajectory := line.get("trajectory"), dict):
        trajectory.pop("diffPath", None)
    if verdict in ("passed", "failed"):
        line["passed"] = verdict == "passed"
    return json.dumps(line).encode() + b"\n"
