"""Workflow commands that put a message on a line of a spec."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from trialrun_core import Diagnostic, Location, RunStatus, RunSummary, TrialEvent
from trialrun_reporting.findings import findings, rows_text, trial_name
from trialrun_reporting.tally import outcome
from trialrun_reporting.text import ScopeKey, cut_middle, plural, printable, scope_key, scope_name
from trialrun_reporting.verdict import eval_verdict, run_verdict

Level = Literal["error", "warning"]

# GitHub shows this many of each level for a step, and drops the rest without a word.
_SHOWN = 10
_DATA = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _DATA | str.maketrans({":": "%3A", ",": "%2C"})


@dataclass(slots=True)
class _Note:
    title: str
    message: str
    location: Location | None
    trials: int = 1


def _in_workspace(file: str) -> str | None:
    workspace, path = Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve(), Path(file).resolve()
    return path.relative_to(workspace).as_posix() if path.is_relative_to(workspace) else None


def _command(level: Level, note: _Note) -> str:
    where = {}
    if note.location and (file := _in_workspace(note.location.file)):
        where = {"file": file, "line": str(note.location.line or 1)}
    fields = where | {"title": note.title}
    listed = ",".join(f"{key}={value.translate(_PROPERTY)}" for key, value in fields.items())
    message = cut_middle(note.message, 3500)
    if note.trials > 1:
        message += f"\nAlso in {plural(note.trials - 1, 'other trial')}."
    return f"::{level} {listed}::{printable(message).translate(_DATA)}\n"


class Annotations:
    """One for each failing line. Whether it is an error waits for its eval's verdict."""

    def __init__(self) -> None:
        self._failures: dict[ScopeKey, dict[tuple[Location | None, str], _Note]] = {}
        self._diagnostics: dict[Level, dict[str, _Note]] = {"error": {}, "warning": {}}
        self._diagnosed: set[ScopeKey] = set()

    def add_diagnostics(self, diagnostics: Iterable[Diagnostic]) -> None:
        for one in diagnostics:
            notes = self._diagnostics[one.severity]
            if one.location and len(notes) <= _SHOWN:
                message = "; ".join(filter(None, (one.message, one.suggestion)))
                message = f"{one.path}: {message}" if one.path else message
                notes[str(one)] = _Note(printable(one.code), message, one.location)
            if one.location and one.scope and one.severity == "error":
                self._diagnosed.add(scope_key(one.scope))

    def add_trial(self, event: TrialEvent) -> None:
        if outcome(event.result) not in ("failed", "error"):
            return
        item = event.item
        notes = self._failures.setdefault(scope_key(item), {})
        for one in findings(item, event.result, 1000):
            location = one.location or Location(file=item.eval_file_path)
            if (key := (location, one.title)) in notes:
                notes[key].trials += 1
            elif len(notes) <= _SHOWN:
                title = f"{trial_name(item)}: {one.title}"
                notes[key] = _Note(title, rows_text(one.rows) or one.title, location)

    def commands(self, summary: RunSummary, status: RunStatus) -> Iterator[str]:
        errors, warnings = list(self._diagnostics["error"].values()), []
        for one in summary.evals:
            notes = list(self._failures.get(scope_key(one), {}).values())
            if one.passed:  # These trials failed, but the eval met its threshold.
                warnings += notes
            elif notes or scope_key(one) in self._diagnosed or one.trials_unrun:
                errors += notes
            else:
                reason = one.error or eval_verdict(one).reason
                errors.append(_Note(scope_name(one), reason, Location(file=one.eval_file_path)))
        warnings += self._diagnostics["warning"].values()
        verdict = run_verdict(summary, status)
        if not verdict.passed and (status != "completed" or not errors):
            errors.insert(0, _Note("Trialrun", verdict.reason, None))

        yield from (_command("error", note) for note in errors[:_SHOWN])
        yield from (_command("warning", note) for note in warnings[:_SHOWN])
        if max(len(errors), len(warnings)) > _SHOWN:
            yield f"::notice title=Trialrun::GitHub shows {_SHOWN} annotations of a kind. "
            yield "See the job summary for more.\n"
