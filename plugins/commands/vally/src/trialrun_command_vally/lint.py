"""Lint's findings with Vally's marks. Scripts count the emoji, so each skill has exactly one."""

import os
import re
import sys
from collections.abc import Iterator, Sequence

from trialrun_command_vally import NAME
from trialrun_core import Diagnostic, Registry
from trialrun_core.lint import LintContext, LintReporter
from trialrun_reporting.streams import write_text
from trialrun_reporting.text import one_line

__all__ = ["register_lint_reporters"]

_COUNTED = re.compile("[✅❌⚠ℹ]")
# Vally's lint takes no executor plugin, and so it says nothing of executors.
_EXCUSED = {"no-skills", "prompt-with-turns", "executor-not-installed", "executor-unsupported"}


def is_excused(found: Diagnostic) -> bool:
    """Whether it is about something that Vally's `--strict` accepts."""
    old_spelling = found.code == "deprecated-key" and found.path.split(".")[-1] == "environment"
    return found.severity == "warning" and (old_spelling or found.code in _EXCUSED)


def _plain(text: object) -> str:
    return _COUNTED.sub(lambda mark: ascii(mark[0])[1:-1], one_line(str(text), 4000))


def _check_of(found: Diagnostic) -> str:
    if found.code.startswith("valid-ref"):
        return "valid-refs"
    # The scans that flags ask for have codes in capitals.
    is_scan = found.code.isupper() and found.code != "FILE-READ-ERROR"
    return "scans" if is_scan else "spec-compliance"


def _skill(name: str, found: Sequence[Diagnostic], verbose: bool) -> Iterator[str]:
    checks: dict[str, list[Diagnostic]] = {"spec-compliance": [], "valid-refs": []}
    for one in found:
        checks.setdefault(_check_of(one), []).append(one)
    bad = sum(map(_has_errors, checks.values()))
    counts = f"{len(checks) - bad}/{len(checks)} checks passed" + f", {bad} failed" * bool(bad)
    yield f"{'❌' if bad else '✅'} {_plain(name)} ({counts})"
    for check, own in checks.items():
        for one in own:
            yield f"    {'✗' if one.severity == 'error' else '⚠'} {check}: {_plain(one)}"
        if verbose and not own:
            yield f"    ✓ {check}"


def _has_errors(found: Sequence[Diagnostic]) -> bool:
    return any(one.severity == "error" for one in found)


def _file_of(found: Diagnostic) -> str:
    return found.location.file if found.location else ""


class VallyLintReporter:
    name = NAME

    def format(self, ctx: LintContext) -> str:
        folders = {os.path.dirname(ctx.cwd / file): list[Diagnostic]() for file in ctx.skills}
        specs, others = set(ctx.specs), []
        for one in ctx.diagnostics:
            file = _file_of(one)
            parents = map(str, (ctx.cwd / file).parents) if file and file not in specs else ()
            if is_excused(one):
                write_text(sys.stderr, _plain(one) + "\n")
            elif folder := next((parent for parent in parents if parent in folders), None):
                folders[folder].append(one)
            else:
                others.append(one)

        lines: list[str] = []
        for folder, found in folders.items():
            lines += _skill(os.path.basename(folder), found, ctx.verbose)
        if folders or not specs:
            bad = sum(map(_has_errors, folders.values()))
            counts = f", {len(folders) - bad} passed" + f", {bad} failed" * bool(bad)
            lines += ["", f"{len(folders)} skill(s) linted" + counts * bool(folders), ""]
        faulty = set(map(_file_of, others))
        lines += [f"✔ {_plain(file)} is valid" for file in ctx.specs if file not in faulty]
        lines += [f"{'✘' if one.severity == 'error' else '⚠'} {_plain(one)}" for one in others]
        if others:
            errors = sum(one.severity == "error" for one in others)
            lines += ["", f"  {errors} error(s), {len(others) - errors} warning(s)"]
        return "\n".join(lines).strip("\n")


def register_lint_reporters(registry: Registry[LintReporter]) -> None:
    registry.register(VallyLintReporter())
