"""The runs that the pages show: those on disk, and those that only the index still has."""

import hashlib
import json
import shutil
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from trialrun.viewer import Entry, digest, in_order, is_being_written, run_key
from trialrun_command_serve.figures import group
from trialrun_command_serve.keeping import fingerprint, place_of, restore
from trialrun_command_serve.store import Store

_VERSION_1 = (
    "Version 1 of the index kept only this run's trials. It does not know of trials that never "
    "ran, nor whether the run was a gate, a skill test or a re-grade, nor what those found. "
    "Ingest the folder again, if you still have it."
)
_RUNS = """SELECT id, origin, source, folder, fingerprint, started_at, status,
    summary_line, key, file, label FROM runs ORDER BY started_at, id"""
Rows = Sequence[sqlite3.Row]
"""One folder's. An experiment has a row for each variant."""


def _identity(row: sqlite3.Row) -> str:
    """A folder may have held other runs before, so its path alone does not tell them apart."""
    _, run_id, started_at, *rest = json.loads(row["origin"])
    return json.dumps([row["folder"], started_at or run_id, rest])


def _key(row: sqlite3.Row) -> str:
    return row["key"] or run_key(Path(row["folder"]).name, *json.loads(row["origin"])[1:3])


def _is_on_disk(row: sqlite3.Row) -> bool:
    """Whether its folder is still the one that was ingested, and not another at the same path."""
    with suppress(OSError):
        now, then = fingerprint(*place_of(row)), row["fingerprint"]
        if row["key"] and then:
            return bool(now == then.removesuffix(" live"))
        return f"{now} ".startswith(f"{then} ")
    return False


class Catalogue:
    """Call it for the runs, oldest first. Threads may share it."""

    def __init__(
        self,
        store: Store,
        folders: Callable[[], list[Entry]],
        scratch: Path,
        keep: Callable[[], bool],
    ) -> None:
        """`keep` is called when the folders have changed, until it says that it indexed them."""
        self._store, self._folders, self._scratch, self._keep = store, folders, scratch, keep
        self._kept: list[Entry] = []
        self._lock = threading.Lock()
        self._restored: dict[str, tuple[str, Path]] = {}

    def __call__(self) -> list[Entry]:
        present = self._folders()
        if present != self._kept and self._keep():
            self._kept = present
        keys, stored = {entry.key for entry in present}, []
        for rows in group(self._store.query(_RUNS), _identity).values():
            if (key := _key(rows[0])) not in keys:
                stored.append(self._entry(key, rows))
            elif not rows[0]["fingerprint"]:  # A namesake with the same key took its place.
                stored.append(self._entry(digest(key, rows[0]["id"]), rows))
        return in_order([*present, *stored])

    def _entry(self, key: str, rows: Rows) -> Entry:
        folder, on_disk = Path(rows[0]["folder"]), all(map(_is_on_disk, rows))
        held = [(row["id"], row["fingerprint"]) for row in rows]
        stamp = digest(held, on_disk, on_disk and is_being_written(folder))
        return Entry(
            key=key,
            name=folder.name,
            started_at=rows[0]["started_at"],
            stamp=stamp,
            locate=(lambda: folder) if on_disk else partial(self._restore, rows, stamp),
            apart=rows[0]["label"] == "audit",
            notice=None if on_disk or rows[0]["key"] else _VERSION_1,
        )

    def _restore(self, rows: Rows, stamp: str) -> Path:
        home = self._scratch / digest(rows[0]["id"])
        with self._lock:
            if self._restored.get(home.name, ("",))[0] != stamp:
                shutil.rmtree(home, ignore_errors=True)
                self._restored[home.name] = stamp, restore(self._store, rows, home)
            return self._restored[home.name][1]


def renamed(store: Store, released: str) -> str | None:
    """Today's key for one that release 0.1 put in an address."""
    for row in store.query(_RUNS):
        identity = json.dumps([row["folder"], *json.loads(row["origin"])[1:3]])
        if hashlib.sha256(identity.encode()).hexdigest()[:16] == released:
            return _key(row)
    return None
