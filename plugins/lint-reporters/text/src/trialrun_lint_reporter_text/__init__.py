"""Lint results for people."""

import os
import re
import sys

from trialrun_core import Diagnostic, Registry
from trialrun_core.lint import LintContext, LintReporter

__all__ = ["register_lint_reporters"]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_COLOURS = {"error": 31, "warning": 33}


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _plain(text: object) -> str:
    """On one line, and with nothing that a terminal would act on."""
    return _CONTROL.sub(lambda found: " " if found[0].isspace() else "\ufffd", str(text))


def _line(diagnostic: Diagnostic, colour: bool) -> str:
    text, word = _plain(diagnostic), diagnostic.severity
    painted = f"\x1b[{_COLOURS[word]}m{word}\x1b[0m:"
    return text.replace(f"{word}:", painted, 1) if colour else text


class TextReporter:
    """One line for each problem, in the `file:line:column:` form that editors follow."""

    name = "text"

    def format(self, ctx: LintContext) -> str:
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        lines = [_line(one, colour) for one in ctx.diagnostics]
        if ctx.verbose:
            faulty = {one.location.file for one in ctx.diagnostics if one.location}
            lines += [f"{_plain(f)}: ok" for f in ctx.specs + ctx.skills if f not in faulty]

        errors = sum(one.severity == "error" for one in ctx.diagnostics)
        checked = _counts(spec=len(ctx.specs), skill=len(ctx.skills))
        found = _counts(error=errors, warning=len(ctx.diagnostics) - errors)
        strictly = ", which --strict refuses" if not (ctx.passed or errors) else ""
        lines.append(f"Checked {checked or 'nothing'}: {found or 'no problems'}{strictly}.")
        return "\n".join(lines)


def _counts(**numbers: int) -> str:
    return " and ".join(_count(number, noun) for noun, number in numbers.items() if number)


def register_lint_reporters(registry: Registry[LintReporter]) -> None:
    registry.register(TextReporter())
