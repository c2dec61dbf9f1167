"""Lint results as SARIF 2.1.0, for code scanning."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

from trialrun_core import Diagnostic, Location, Registry
from trialrun_core.lint import LintContext, LintReporter

__all__ = ["register_lint_reporters"]

_ROOT = "%SRCROOT%"


def _place(location: Location) -> dict[str, Any]:
    path = Path(location.file)
    artifact = (
        {"uri": path.as_uri()}
        if path.is_absolute()
        else {"uri": quote(path.as_posix()), "uriBaseId": _ROOT}
    )
    # GitHub shows no result that lacks a line.
    region = {"startLine": location.line or 1, "startColumn": location.column or 1}
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}


def _result(one: Diagnostic, rule: int, ctx: LintContext) -> dict[str, Any]:
    text = "; ".join(filter(None, (one.message, one.suggestion)))
    text = f"{one.path}: {text}" if one.path else text
    # GitHub refuses a whole upload for one result without a place.
    first = next(iter(ctx.specs + ctx.skills), ".")
    return {
        "ruleId": one.code,
        "ruleIndex": rule,
        "level": "error" if ctx.strict else one.severity,
        # In SARIF, [text](target) is a link.
        "message": {"text": text.replace("](", "\\](")},
        "locations": [_place(one.location or Location(file=first))],
    }


class SarifReporter:
    name = "sarif"

    def format(self, ctx: LintContext) -> str:
        codes = sorted({one.code for one in ctx.diagnostics})
        driver = {"name": "trialrun", "version": ctx.version, "rules": [{"id": c} for c in codes]}
        run = {
            "tool": {"driver": driver},
            "originalUriBaseIds": {_ROOT: {"uri": ctx.cwd.as_uri().removesuffix("/") + "/"}},
            "columnKind": "unicodeCodePoints",
            "results": [_result(one, codes.index(one.code), ctx) for one in ctx.diagnostics],
        }
        schema = "https://json.schemastore.org/sarif-2.1.0.json"
        return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def register_lint_reporters(registry: Registry[LintReporter]) -> None:
    registry.register(SarifReporter())
