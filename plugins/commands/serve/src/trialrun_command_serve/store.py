"""The SQLite index: opening it, and bringing its tables up to date."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

from trialrun_core import TrialrunError

APPLICATION_ID = 0x54524C52  # "TRLR"

MIGRATIONS = [
    """
    CREATE TABLE runs (
        id TEXT PRIMARY KEY,
        origin TEXT NOT NULL UNIQUE,
        source TEXT NOT NULL,
        folder TEXT NOT NULL,
        fingerprint TEXT,
        bytes INTEGER NOT NULL,
        started_at TEXT NOT NULL,
        status TEXT NOT NULL,
        summary_line BLOB
    );
    CREATE TABLE outcomes (
        id TEXT PRIMARY KEY,
        run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
        line INTEGER NOT NULL,
        eval_name TEXT,
        stimulus TEXT NOT NULL,
        model TEXT NOT NULL,
        variant TEXT NOT NULL,
        experiment_name TEXT,
        status TEXT NOT NULL,
        verdict TEXT NOT NULL,
        passed INTEGER NOT NULL,
        score REAL,
        duration_ms REAL,
        cost_usd REAL,
        item TEXT NOT NULL,
        raw BLOB NOT NULL
    );
    CREATE TABLE grader_results (
        outcome_id TEXT NOT NULL REFERENCES outcomes ON DELETE CASCADE,
        name TEXT NOT NULL,
        grader_type TEXT,
        status TEXT NOT NULL,
        passed INTEGER NOT NULL,
        score REAL NOT NULL,
        evidence TEXT NOT NULL
    );
    CREATE TABLE tool_calls (
        outcome_id TEXT NOT NULL REFERENCES outcomes ON DELETE CASCADE,
        tool_name TEXT NOT NULL,
        tool_call_id TEXT NOT NULL,
        success INTEGER NOT NULL,
        args_bytes INTEGER NOT NULL,
        result_bytes INTEGER NOT NULL,
        error TEXT
    );
    CREATE INDEX runs_by_source ON runs (source);
    CREATE INDEX outcomes_by_run ON outcomes (run_id, line);
    CREATE INDEX graders_by_outcome ON grader_results (outcome_id);
    CREATE INDEX calls_by_outcome ON tool_calls (outcome_id)
    """,
    """
    ALTER TABLE runs ADD COLUMN key TEXT;
    ALTER TABLE runs ADD COLUMN file TEXT;
    ALTER TABLE runs ADD COLUMN label TEXT;
    ALTER TABLE runs ADD COLUMN state TEXT;
    ALTER TABLE runs ADD COLUMN recorded INTEGER;
    ALTER TABLE runs ADD COLUMN planned INTEGER;
    CREATE TABLE files (
        run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
        path TEXT NOT NULL,
        content BLOB NOT NULL,
        PRIMARY KEY (run_id, path)
    );
    CREATE TABLE other_lines (
        run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
        line INTEGER NOT NULL,
        raw BLOB NOT NULL,
        PRIMARY KEY (run_id, line)
    )
    """,
]
"""Step N takes an index from version N to N + 1. Add steps at the end, and never change one
that was released. Semicolons separate the statements."""


class Store:
    """Threads may share it. Without a path it is a temporary file, which goes on closing."""

    def __init__(self, path: Path | None = None) -> None:
        self._name = str(path or "the temporary index")
        self._lock = threading.RLock()
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        self._db = self._connect(path or "")
        try:
            if self._version() < len(MIGRATIONS):
                if path and not all(os.access(one, os.W_OK) for one in (path, path.parent)):
                    self._migrate_a_copy()
                else:
                    self._migrate()
        except BaseException:
            self._db.close()
            raise

    def _connect(self, path: Path | str) -> sqlite3.Connection:
        with self._errors():
            db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
            db.execute("PRAGMA foreign_keys = ON")
        db.row_factory = sqlite3.Row
        return db

    def _migrate_a_copy(self) -> None:
        """So that a read-only index can still be served. The copy takes no writes either."""
        with closing(self._db) as original, self._errors():
            self._db = self._connect("")
            original.backup(self._db)
        self._migrate()
        self.query("PRAGMA query_only = ON")

    def _version(self) -> int:
        ours, version, tables = self.query(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        )[0]
        if tables and ours != APPLICATION_ID:
            raise TrialrunError(
                f"{self._name} is not a Trialrun index (it may be Vally's), so it is left alone; "
                "name another file with --store"
            )
        if version > len(MIGRATIONS):
            raise TrialrunError(f"{self._name} has version {version}; upgrade Trialrun to read it")
        return int(version)

    def _migrate(self) -> None:
        with self.transaction() as db:
            for step in MIGRATIONS[self._version() :]:  # Another process may have got here first.
                for statement in step.split(";"):
                    db.execute(statement)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise TrialrunError(f"cannot use {self._name} as an index: {error}") from None

    def query(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        with self._errors():
            return self._db.execute(sql, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Other threads and processes see all of it or none."""
        with self._errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._db.close()
