"""The routes that sum up one run."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import fmean
from typing import Any, TypeVar

from trialrun_command_serve import shapes
from trialrun_command_serve.asking import Ask, Refusal, not_found

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Item = dict[str, Any]
"""A `shapes.Outcome`, whose fields are looked up by name."""

_UP, _DOWN = "higher_is_better", "lower_is_better"
_METRICS = {
    "pass_rate": ("passed", "Pass Rate", "ratio", _UP, "rate"),
    "mean_duration_ms": ("durationMs", "Wall-Clock Duration", "ms", _DOWN, "mean"),
    "mean_turns": ("turnCount", "Agent Turns", "count", _DOWN, "mean"),
    "mean_tool_calls": ("toolCallCount", "Tool Calls", "count", "neutral", "mean"),
    "error_count": ("errorCount", "Runtime Errors", "count", _DOWN, "sum"),
    "sum_input_tokens": ("inputTokens", "Input Tokens", "tokens", _DOWN, "sum"),
    "sum_output_tokens": ("outputTokens", "Output Tokens", "tokens", _DOWN, "sum"),
    "cache_read_tokens": ("cacheReadTokens", "Cache Read Tokens", "tokens", _UP, "sum"),
    "cache_write_tokens": ("cacheWriteTokens", "Cache Write Tokens", "tokens", "neutral", "sum"),
    "llm_call_count": ("llmCallCount", "LLM API Calls", "count", _DOWN, "sum"),
}
_SAMPLES = 3


def group(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def mean(items: Sequence[Item], field: str) -> float:
    return fmean(item[field] for item in items) if items else 0.0


def total(items: Sequence[Item], field: str) -> int:
    return sum(item[field] for item in items)


def items_of(ask: Ask, run_id: str) -> list[Item]:
    rows = ask.store.query("SELECT item FROM outcomes WHERE run_id = ? ORDER BY line", run_id)
    return [json.loads(row[0]) for row in rows]


def run_items(ask: Ask) -> list[Item]:
    if items := items_of(ask, ask.id):
        return items
    raise not_found("Run not found or has no outcomes")


def _metric(id: str) -> shapes.Metric:
    field, label, unit, direction, aggregation = _METRICS[id]
    return {
        "id": id,
        "label": label,
        "unit": unit,
        "direction": direction,
        "aggregation": aggregation,
        "description": f'The {aggregation} of "{field}" over the trials',
    }


def metrics(ask: Ask) -> shapes.Metrics:
    """The metrics that the matrix can show."""
    return {"metrics": [_metric(id) for id in _METRICS]}


def matrix(ask: Ask) -> shapes.Matrix:
    """One metric for each stimulus and model."""
    id = ask.query.get("metric") or "pass_rate"
    if id not in _METRICS:
        raise Refusal(400, "invalid_metric", f"Unknown metric: {id}", availableMetrics=[*_METRICS])
    metric, field = _metric(id), _METRICS[id][0]
    aggregate = total if metric["aggregation"] == "sum" else mean
    groups = group(run_items(ask), lambda item: (item["stimulusName"], item["model"]))
    rows, columns = (sorted(set(names)) for names in zip(*groups, strict=True))
    cells = []
    for row in rows:
        for column in columns:
            own = groups.get((row, column), [])
            cell: shapes.MatrixCell = {
                "row": row,
                "column": column,
                "value": aggregate(own, field) if own else None,
                "outcomeCount": len(own),
            }
            if any(item["status"] == "error" for item in own):
                cell["flags"] = ["error"]
            cells.append(cell)
    return {"runId": ask.id, "metric": metric, "rows": rows, "columns": columns, "cells": cells}


def ranking(ask: Ask) -> shapes.Ranking:
    """The models, by pass rate and then by speed."""
    groups = sorted(
        group(run_items(ask), lambda item: item["model"]).items(),
        key=lambda one: (-mean(one[1], "passed"), mean(one[1], "durationMs"), one[0]),
    )
    models: list[shapes.RankedModel] = [
        {
            "model": model,
            "rank": rank,
            "passRate": mean(own, "passed"),
            "meanDurationMs": mean(own, "durationMs"),
            "meanTurns": mean(own, "turnCount"),
            "meanToolCalls": mean(own, "toolCallCount"),
            "totalInputTokens": total(own, "inputTokens"),
            "totalOutputTokens": total(own, "outputTokens"),
            "totalCacheReadTokens": total(own, "cacheReadTokens"),
            "totalCacheWriteTokens": total(own, "cacheWriteTokens"),
            "totalLlmCalls": total(own, "llmCallCount"),
            "outcomeCount": len(own),
        }
        for rank, (model, own) in enumerate(groups, 1)
    ]
    return {"runId": ask.id, "models": models}


def _parts(ask: Ask, table: str) -> list[Item]:
    """A run's rows of that table, each with its trial's model and verdict."""
    ask.require_run(ask.id)
    sql = f"""SELECT part.*, model, outcomes.passed AS trial_passed
        FROM outcomes JOIN {table} AS part ON outcome_id = id
        WHERE run_id = ? ORDER BY line, part.rowid"""
    return [dict(row) for row in ask.store.query(sql, ask.id)]


def _grader_figures(name: str, results: Sequence[Item]) -> shapes.GraderFigures:
    errors = [one for one in results if one["status"] == "error"]
    scored = [one for one in results if one["status"] != "error"]
    failures = [one for one in scored if not one["passed"]]
    return {
        "name": name,
        "totalCount": len(results),
        "passCount": len(scored) - len(failures),
        "failCount": len(failures),
        "errorCount": len(errors),
        "passRate": (len(scored) - len(failures)) / len(results),
        "meanScore": mean(scored, "score"),
        "sampleFailureEvidence": [one["evidence"] for one in failures[:_SAMPLES]],
        "sampleErrorEvidence": [one["evidence"] for one in errors[:_SAMPLES]],
    }


def graders(ask: Ask) -> shapes.Graders:
    """Each type of grader, worst first."""
    groups = group(_parts(ask, "grader_results"), lambda one: one["grader_type"] or one["name"])
    found = [_grader_figures(name, results) for name, results in groups.items()]
    return {"runId": ask.id, "graders": sorted(found, key=lambda it: (it["passRate"], it["name"]))}


def _tool_figures(name: str, calls: Sequence[Item]) -> shapes.ToolFigures:
    trials = list({call["outcome_id"]: call for call in calls}.values())
    return {
        "toolName": name,
        "callCount": len(calls),
        "successCount": total(calls, "success"),
        "failureCount": len(calls) - total(calls, "success"),
        "successRate": mean(calls, "success"),
        "outcomePassRate": mean(trials, "trial_passed"),
        "outcomeCount": len(trials),
        "models": sorted({call["model"] for call in calls}),
    }


def tools(ask: Ask) -> shapes.Tools:
    """Each tool, most called first."""
    groups = group(_parts(ask, "tool_calls"), lambda call: call["tool_name"])
    ordered = sorted(groups.items(), key=lambda one: (-len(one[1]), one[0]))
    return {"runId": ask.id, "tools": [_tool_figures(*one) for one in ordered]}
