"""The routes that list runs and trials. Each docstring is its summary in the API's description."""

import json
import sqlite3
from io import BytesIO
from typing import Any, cast

from trialrun.record import read_lines
from trialrun.viewer import is_being_written
from trialrun_command_serve import shapes
from trialrun_command_serve.asking import Ask, Refusal, not_found
from trialrun_command_serve.keeping import place_of
from trialrun_reporting.text import progress_text

_GRADER = "SELECT 1 FROM grader_results WHERE outcome_id = outcomes.id AND ? IN (name, grader_type)"
FILTERS = {
    "runId": "run_id = ?",
    "model": "model = ?",
    "stimulus": "stimulus = ?",
    "status": "status = ?",
    "passed": "passed = (? = 'true')",
    "grader": f"EXISTS ({_GRADER})",
    "experimentName": "experiment_name = ?",
    "variant": "variant = ?",
}
_STATES_OF_VERSION_1 = {"completed": "finished", "unknown": "unknown"}
CHOICES = {"passed": ("true", "false"), "status": ("success", "error", "skipped")}


def health(ask: Ask) -> shapes.Health:
    """Whether the server is up."""
    return {"status": "ok"}


def _distinct(ask: Ask, column: str, run_id: str) -> list[str]:
    sql = f"SELECT DISTINCT {column} FROM outcomes WHERE run_id = ? ORDER BY 1"
    return [row[0] for row in ask.store.query(sql, run_id)]


def _progress(row: sqlite3.Row, outcomes: int) -> shapes.Progress:
    state = row["state"] or _STATES_OF_VERSION_1.get(row["status"], "incomplete")
    if state == "running" and not (row["fingerprint"] and is_being_written(place_of(row)[0])):
        state = "incomplete"
    recorded, planned = outcomes if row["recorded"] is None else row["recorded"], row["planned"]
    text = progress_text(state, recorded, planned)
    found = {"state": state, "recorded": recorded, "planned": planned, "text": text}
    return cast(shapes.Progress, {key: one for key, one in found.items() if one is not None})


def _run(ask: Ask, row: sqlite3.Row) -> shapes.Run:
    stimuli, outcomes, rate = ask.store.query(
        "SELECT count(DISTINCT stimulus), count(*), avg(passed) FROM outcomes WHERE run_id = ?",
        row["id"],
    )[0]
    found: shapes.Run = {
        "id": row["id"],
        "source": row["source"],
        "startedAt": row["started_at"],
        "status": row["status"],
        "models": _distinct(ask, "model", row["id"]),
        "stimulusCount": stimuli,
        "outcomeCount": outcomes,
        "passRate": rate or 0.0,
        "progress": _progress(row, outcomes),
    }
    if row["label"]:
        found["label"] = row["label"]
    return found


def runs(ask: Ask) -> shapes.Runs:
    """The runs, newest first. Each variant of an experiment is a run."""
    sql = "SELECT * FROM runs ORDER BY started_at DESC, id DESC LIMIT ? OFFSET ?"
    items = [_run(ask, row) for row in ask.store.query(sql, *ask.window)]
    return {"items": items, "page": ask.paging(ask.store.query("SELECT count(*) FROM runs")[0][0])}


def run(ask: Ask) -> shapes.RunDetail:
    """One run, with the names of its stimuli."""
    for row in ask.store.query("SELECT * FROM runs WHERE id = ?", ask.id):
        return {**_run(ask, row), "stimuli": _distinct(ask, "stimulus", ask.id)}
    raise not_found("Run not found")


def _outcomes(ask: Ask, filters: dict[str, str]) -> shapes.Outcomes:
    where = " AND ".join(FILTERS[name] for name in filters) or "1"
    total = ask.store.query(f"SELECT count(*) FROM outcomes WHERE {where}", *filters.values())
    rows = ask.store.query(
        f"SELECT item FROM outcomes WHERE {where} ORDER BY run_id, line LIMIT ? OFFSET ?",
        *filters.values(),
        *ask.window,
    )
    return {"items": [json.loads(row[0]) for row in rows], "page": ask.paging(total[0][0])}


def outcomes(ask: Ask) -> shapes.Outcomes:
    """The trials of every run that match all the filters."""
    for name, choices in CHOICES.items():
        if ask.query.get(name) not in (None, "", *choices):
            raise Refusal(400, "invalid_params", f"{name} must be one of {', '.join(choices)}")
    return _outcomes(ask, {name: ask.query[name] for name in FILTERS if ask.query.get(name)})


def run_outcomes(ask: Ask) -> shapes.Outcomes:
    """The trials of one run."""
    ask.require_run(ask.id)
    return _outcomes(ask, {"runId": ask.id})


def _stored(ask: Ask, column: str, what: str = "Outcome") -> dict[str, Any]:
    for row in ask.store.query(f"SELECT CAST({column} AS BLOB) FROM outcomes WHERE id = ?", ask.id):
        # The run folder's own reader, which copes with half a surrogate pair.
        return next(read_lines(BytesIO(row[0]), ask.id)).document or {}
    raise not_found(f"{what} not found")


def outcome(ask: Ask) -> shapes.OutcomeDetail:
    """One trial, with each grader's whole result."""
    found, line = cast(shapes.OutcomeDetail, _stored(ask, "item")), _stored(ask, "raw")
    found["graderResults"] = (line.get("gradeResult") or line.get("grade") or {}).get("details", [])
    if line.get("error"):
        found["error"] = line["error"]
    return found


def trajectory(ask: Ask) -> dict[str, Any]:
    """A trial's trajectory, as in results.jsonl."""
    if found := _stored(ask, "raw", "Trajectory").get("trajectory"):
        return cast(dict[str, Any], found)
    raise not_found("Trajectory not found")


def tool_calls(ask: Ask) -> shapes.ToolCalls:
    """A trial's tool calls that have a result."""
    _stored(ask, "item")
    items = []
    for row in ask.store.query(
        "SELECT * FROM tool_calls WHERE outcome_id = ? ORDER BY rowid", ask.id
    ):
        call: shapes.ToolCall = {
            "outcomeId": ask.id,
            "toolName": row["tool_name"],
            "toolCallId": row["tool_call_id"],
            "success": bool(row["success"]),
            "argsSizeBytes": row["args_bytes"],
            "resultSizeBytes": row["result_bytes"],
        }
        if row["error"]:
            call["error"] = row["error"]
        items.append(call)
    return {"items": items, "total": len(items)}
