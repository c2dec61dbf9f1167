"""Lint results for scripts."""

import json

from trialrun_core import Registry
from trialrun_core.lint import LintContext, LintReporter

__all__ = ["register_lint_reporters"]


class JsonReporter:
    name = "json"

    def format(self, ctx: LintContext) -> str:
        errors = sum(one.severity == "error" for one in ctx.diagnostics)
        document = {
            "passed": ctx.passed,
            "errors": errors,
            "warnings": len(ctx.diagnostics) - errors,
            "specs": ctx.specs,
            "skills": ctx.skills,
            "diagnostics": [one.to_dict() for one in ctx.diagnostics],
        }
        return json.dumps(document, indent=2)


def register_lint_reporters(registry: Registry[LintReporter]) -> None:
    registry.register(JsonReporter())
