"""One trial, as the rows of the index."""

import sqlite3
from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json

from trialrun.record import Line, StoredTrial
from trialrun_command_serve.shapes import GraderSummary
from trialrun_core import Metrics, ToolCall, ToolResult
from trialrun_core.verdicts import Result

_ERROR_CHARS = 500


def encode(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null")


def _grader_summary(trial: StoredTrial) -> Iterator[GraderSummary]:
    for one in trial.grade.details if trial.grade else ():
        summary: GraderSummary = {
            "name": one.name,
            "status": "error" if one.errored else "success",
            "passed": one.passed,
            "score": one.score,
        }
        if one.grader_type:
            summary["graderType"] = one.grader_type
        yield summary


def _item(run_id: str, line: Line, trial: StoredTrial, result: Result) -> dict[str, Any]:
    """A `shapes.Outcome`."""
    trajectory, experiment = trial.trajectory, trial.experiment or {}
    metrics = trajectory.metrics if trajectory else Metrics()
    used, reused = metrics.token_usage, trial.reused_from
    verdict = "errored" if result == "timed out" else result  # As the API was released.
    if_known = {
        "evalName": trial.eval_name,
        "allGradersPassed": trial.grade and trial.grade.passed,
        "cost": None if reused else used.cost and used.cost.to_dict(),
        "costUsd": None if reused else used.cost_usd,
        "reusedFrom": reused and reused.to_dict(),
        "stimulusTurns": trajectory and trajectory.stimulus.turns,
        "endReason": trajectory and trajectory.end_reason,
        "shardKey": trial.shard_key,
    }
    names = {"name": "experimentName", "runId": "experimentRunId"}
    for key in (*names, "baseline", "evalFile", "evalHash", "configHash"):
        if isinstance(experiment.get(key), str):
            if_known[names.get(key, key)] = experiment[key]
    return {
        "id": f"{run_id}:{line.number - 1}",
        "runId": run_id,
        "stimulusName": trial.stimulus or "unknown",
        "model": trial.model or (trajectory.metadata.model if trajectory else "unknown"),
        "variant": trial.variant,
        "trialIndex": trial.trial_index,
        "status": trial.status,
        "verdict": verdict,
        "passed": verdict == "passed",
        "score": trial.grade.score if trial.grade else None,
        "durationMs": metrics.wall_time_ms if trajectory else trial.duration_ms,
        "turnCount": metrics.turn_count,
        "toolCallCount": metrics.tool_call_count,
        "errorCount": metrics.error_count,
        "inputTokens": used.input_tokens,
        "outputTokens": used.output_tokens,
        "cacheReadTokens": used.cache_read_tokens,
        "cacheWriteTokens": used.cache_write_tokens,
        "llmCallCount": used.call_count,
        "graderSummary": list(_grader_summary(trial)),
        **{key: value for key, value in if_known.items() if value is not None},
    }


def _bytes(value: Any) -> bytes:
    return b"" if value is None else value.encode() if isinstance(value, str) else encode(value)


def _tool_calls(trial: StoredTrial) -> Iterator[tuple[Any, ...]]:
    """Those that have a result."""
    calls: dict[tuple[str | None, str], ToolCall] = {}
    for event in trial.trajectory.events if trial.trajectory else ():
        if isinstance(data := event.data, ToolCall):
            calls[event.agent_id, data.tool_call_id] = data
        elif isinstance(data, ToolResult):
            call, result = calls.get((event.agent_id, data.tool_call_id)), _bytes(data.result)
            name = data.tool_name or (call.tool_name if call else "unknown")
            error = None if data.success else result.decode()[:_ERROR_CHARS]
            sizes = len(_bytes(call.arguments if call else None)), len(result)
            yield name, data.tool_call_id, data.success, *sizes, error


def insert_trial(db: sqlite3.Connection, run_id: str, line: Line, result: Result) -> None:
    """Writes nothing if it raises: `TrialrunError` on damage, ValueError on a bad amount."""
    trial = line.trial()
    item = _item(run_id, line, trial, result)
    for key, value in item.items():
        if isinstance(value, int | float) and not abs(value) < 1e15:
            raise ValueError(f"{key} is out of range")
    id = item["id"]
    db.execute(
        """INSERT INTO outcomes VALUES (
            :id, :runId, :line, :evalName, :stimulusName, :model, :variant, :experimentName,
            :status, :verdict, :passed, :score, :durationMs, :costUsd, :item, :raw)""",
        dict.fromkeys(("evalName", "experimentName", "costUsd"))
        | item
        | {"line": line.number - 1, "item": encode(item).decode(), "raw": line.raw},
    )
    graders = zip(trial.grade.details if trial.grade else (), item["graderSummary"], strict=True)
    db.executemany(
        "INSERT INTO grader_results VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            (id, one.name, one.grader_type, brief["status"], one.passed, one.score, one.evidence)
            for one, brief in graders
        ],
    )
    db.executemany(
        "INSERT INTO tool_calls VALUES (?, ?, ?, ?, ?, ?, ?)",
        [(id, *call) for call in _tool_calls(trial)],
    )
