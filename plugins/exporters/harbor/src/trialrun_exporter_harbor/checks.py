"""Graders as the checks that verify.py knows."""

import re
from typing import Any

from trialrun_core import Duration, GraderSpec, Pattern, Stimulus
from trialrun_core.export import ExportContext

__all__ = ["NotExportable", "plan_checks"]

Check = dict[str, Any]
_SEARCH = re.compile(
    r"(output|file)-(not-)?(contains|matches)|file-(not-)?exists|diff-(not-)?contains"
)
_TEXT_KEYS = "stdout_contains", "stderr_contains", "stdout_matches", "stdout_not_matches"


class NotExportable(Exception):
    """A task made from this stimulus would not be the same test."""


def plan_checks(ctx: ExportContext, stimulus: Stimulus) -> Check:
    """The content of checks.json. Raises `NotExportable`."""
    if not stimulus.graders:
        raise NotExportable("it has no grader")
    checks, lost = [], []
    for entry in stimulus.graders:
        name = entry.name or entry.type
        if entry.turn is not None or entry.scope is not None:
            lost.append(f"{name} (with turn or scope)")
        elif check := _translate(entry):
            checks.append({"name": name, "type": entry.type, "required": entry.required, **check})
        else:
            lost.append(name)
    if lost:  # Without them, the task would pass work that the eval fails.
        raise NotExportable(f"Harbor cannot run these graders: {', '.join(dict.fromkeys(lost))}")

    scoring = ctx.spec.scoring
    threshold = scoring.threshold if scoring else None
    if threshold == 0:
        message = "every grader must pass, since a threshold of 0 would reward anything"
        ctx.warn("threshold-dropped", message, stimulus)
    weights = dict(scoring.weights) if scoring else {}
    return {"threshold": threshold or None, "weights": weights, "checks": checks}


def _translate(entry: GraderSpec) -> Check | None:
    config = {key: value for key, value in (entry.config or {}).items() if value is not None}
    if entry.type == "run-command":
        return _command(config)
    if kind := {"exit-success": "answered", "diff-empty": "unchanged"}.get(entry.type):
        return {"kind": kind}
    if not _SEARCH.fullmatch(entry.type):
        return None
    kind, needle = entry.type.partition("-")[0], None
    negate = entry.type == "diff-not-contains" or config.get("negate", "-not-" in entry.type)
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
