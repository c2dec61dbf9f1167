"""The routes that put models or runs side by side. They test nothing: `trialrun compare` does."""

from collections.abc import Sequence
from statistics import fmean

from trialrun_command_serve import shapes
from trialrun_command_serve.asking import Ask, Refusal, not_found
from trialrun_command_serve.figures import Item, group, items_of, mean, run_items, total


def _result(item: Item | None) -> shapes.ModelResult:
    if item is None:
        return {"passed": False, "score": None, "durationMs": 0}
    return {"passed": item["passed"], "score": item["score"], "durationMs": item["durationMs"]}


def _share(flags: Sequence[bool]) -> float:
    return fmean(flags or [0])


def compare_models(ask: Ask) -> shapes.ModelComparison:
    """Two models of a run, on the first trial of each stimulus."""
    model_a, model_b = ask.query.get("modelA"), ask.query.get("modelB")
    if not (model_a and model_b):
        raise Refusal(400, "missing_params", "modelA and modelB query parameters are required")
    items = sorted(run_items(ask), key=lambda item: item["trialIndex"])[::-1]
    a, b = (
        {item["stimulusName"]: item for item in items if item["model"] == model}
        for model in (model_a, model_b)
    )
    if not (a and b):
        raise not_found(f"The run has no model {model_b if a else model_a}")
    stimuli: list[shapes.StimulusPair] = [
        {
            "stimulus": name,
            "modelA": _result(a.get(name)),
            "modelB": _result(b.get(name)),
            "divergent": name not in a or name not in b or a[name]["passed"] != b[name]["passed"],
        }
        for name in sorted({*a, *b})
    ]
    agreed = [one["modelA"]["passed"] == one["modelB"]["passed"] for one in stimuli]
    summary: shapes.Agreement = {
        "modelAPassRate": _share([item["passed"] for item in items if item["model"] == model_a]),
        "modelBPassRate": _share([item["passed"] for item in items if item["model"] == model_b]),
        "agreementRate": _share(agreed),
        "divergentCount": sum(one["divergent"] for one in stimuli),
    }
    return {
        "runId": ask.id,
        "modelA": model_a,
        "modelB": model_b,
        "stimuli": stimuli,
        "summary": summary,
    }


def _cell(items: Sequence[Item]) -> shapes.SubjectCell:
    def average(field: str) -> float | None:
        return mean(items, field) if items else None

    errored = all(item["status"] == "error" for item in items)
    passed = all(item["passed"] for item in items)
    return {
        "status": "missing" if not items else "error" if errored else "ok" if passed else "failed",
        "sampleSize": len(items),
        "passRate": average("passed"),
        "meanDurationMs": average("durationMs"),
        "meanTurns": average("turnCount"),
        "meanToolCalls": average("toolCallCount"),
        "errorCount": total(items, "errorCount") if items else None,
        "meanInputTokens": average("inputTokens"),
        "meanOutputTokens": average("outputTokens"),
        "meanCacheReadTokens": average("cacheReadTokens"),
        "meanLlmCalls": average("llmCallCount"),
    }


def _run_ids(ask: Ask) -> list[str]:
    """The id of a matrix's variant has commas of its own, so the longest known id wins."""
    known = {row[0] for row in ask.store.query("SELECT id FROM runs")}
    most = max((id.count(",") + 1 for id in known), default=1)
    parts, found = ask.query.get("runs", "").split(","), []
    if not any(part.strip() for part in parts):
        what = "runs query parameter is required (comma-separated run IDs)"
        raise Refusal(400, "missing_params", what)
    while parts:
        size = next((n for n in range(most, 1, -1) if ",".join(parts[:n]).strip() in known), 1)
        found.append(",".join(parts[:size]).strip())
        del parts[:size]
    return list(dict.fromkeys(filter(None, found)))


def compare_runs(ask: Ask) -> shapes.RunComparison:
    """Each model of several runs, by stimulus."""
    subjects: list[shapes.Subject] = []
    by_subject = {}
    for run_id in _run_ids(ask):
        ask.require_run(run_id)
        for model, own in sorted(group(items_of(ask, run_id), lambda it: it["model"]).items()):
            id, label = f"{run_id}:{model}", f"{model} ({run_id})"
            by_subject[id] = group(own, lambda item: item["stimulusName"])
            subjects.append(
                shapes.Subject(
                    subjectId=id, runId=run_id, model=model, label=label, outcomeCount=len(own)
                )
            )
    if not subjects:
        raise not_found("No outcomes found for the specified runs")
    stimuli = sorted({name for own in by_subject.values() for name in own})
    shared = sum(all(name in own for own in by_subject.values()) for name in stimuli)
    coverage: shapes.Coverage = {
        "intersectionCount": shared,
        "unionCount": len(stimuli),
        "perSubject": [
            {"subjectId": id, "matched": shared, "total": len(own)}
            for id, own in by_subject.items()
        ],
    }
    rows: list[shapes.SubjectRow] = [
        {"stimulus": name, "cells": {id: _cell(it.get(name, ())) for id, it in by_subject.items()}}
        for name in stimuli
    ]
    return {"subjects": subjects, "stimuli": stimuli, "coverage": coverage, "rows": rows}
