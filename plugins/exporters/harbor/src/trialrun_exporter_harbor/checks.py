"""Graders as the checks that verify.py knows."""

import re
from typing import Any

from trialrun_core import Duration, GraderSpec, Pattern, Stimulus
from trialrun_core.export import ExportContext

__all__ = ["NotExportable", "plan_checks"]

Check = dict[str, Any]
_SEARCH = re.compile(r"(output|file|diff)-(not-)?(exists|contains|matches)")
_TEXT_KEYS = "stdout_contains", "stderr_contains", "stdout_matches", "stdout_not_matches"


class NotExportable(Exception):
    """A task made from this stimulus would not be the same test."""


def plan_checks(ctx: ExportContext, stimulus: Stimulus) -> Check:
    """The content of checks.json. Raises `NotExportable`."""
    checks, lost = [], []
    for entry in stimulus.graders:
        if check := _translate(entry):
            name = entry.name or entry.type
            checks.append({"name": name, "type": entry.type, "required": entry.required, **check})
        else:
            lost.append(entry)

    names = ", ".join(dict.fromkeys(entry.name or entry.type for entry in lost))
    if not stimulus.graders:
        raise NotExportable("it has no grader")
    if not checks:
        raise NotExportable(f"Harbor can run none of its graders ({names})")
    if required := [entry.name or entry.type for entry in lost if entry.required]:
        raise NotExportable(f"Harbor cannot run its required grader ({', '.join(required)})")
    if lost and not ctx.config.partial:
        raise NotExportable(f"Harbor cannot run all of its graders ({names}), and partial=false")
    if lost and all(map(_passes_idleness, checks)):
        raise NotExportable(f"without the graders that Harbor cannot run ({names}), idling passes")
    for entry in lost:
        why = "with turn or scope" if entry.turn is not None or entry.scope else "in Harbor"
        message = f'grader "{entry.name or entry.type}" cannot run {why}, so the task checks less'
        ctx.warn("grader-dropped", message, stimulus, entry)

    scoring = ctx.spec.scoring
    threshold = scoring.threshold if scoring else None
    if threshold == 0 or (lost and threshold is not None):
        if threshold < 1:
            message = f"every grader must pass, in place of the threshold of {threshold:g}"
            ctx.warn("threshold-dropped", message, stimulus)
        threshold = None
    weights = dict(scoring.weights) if scoring else {}
    return {"threshold": threshold, "weights": weights, "checks": checks}


def _passes_idleness(check: Check) -> bool:
    return bool(check.get("negate")) or check["kind"] == "unchanged"


def _translate(entry: GraderSpec) -> Check | None:
    config = {key: value for key, value in (entry.config or {}).items() if value is not None}
    if entry.turn is not None or entry.scope is not None:
        return None
    if entry.type == "run-command":
        return _command(config)
    if kind := {"exit-success": "answered", "diff-empty": "unchanged"}.get(entry.type):
        return {"kind": kind}
    found = _SEARCH.fullmatch(entry.type)
    if not found or entry.type.endswith(("output-exists", "diff-exists", "diff-matches")):
        return None
    kind, needle = found[1], None
    negate = entry.type == "diff-not-contains" or config.get("negate", bool(found[2]))
    if config.get("pattern"):
        needle = _regex(config["pattern"])
    elif kind == "output":
        text = config.get("value", config["substring"])
        needle = {"text": text, "fold": not config.get("case_sensitive")}
    elif "value" in config:
        needle = {"text": config["value"], "fold": False}
    return {"kind": kind, "path": config.get("path"), "needle": needle, "negate": negate}


def _regex(text: str) -> Check:
    pattern = Pattern(text)
    return {"regex": pattern.source, "flags": pattern.flags}


def _command(config: dict[str, Any]) -> Check:
    command, texts = config["command"], []
    for key in _TEXT_KEYS:
        values = config.get(key, [])
        for value in [values] if isinstance(values, str) else values:
            needle = _regex(value) if key.endswith("matches") else {"text": value, "fold": False}
            texts.append({"in": key[:6], "needle": needle, "negate": "_not_" in key})
    return {
        "kind": "command",
        "argv": [command, *config["args"]] if "args" in config else ["/bin/sh", "-c", command],
        "sub_path": config.get("sub_path", ""),
        "env": config.get("env", {}),
        "timeout": Duration(config.get("timeout", "30s")).seconds,
        "exit_code": config.get("expected_exit_code", 0),
        "texts": texts,
    }
