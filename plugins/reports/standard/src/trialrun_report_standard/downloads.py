"""One row for each slot, as CSV and as JSON."""

import csv
import io
import json
from typing import Any

from trialrun_core.report import ReportInput
from trialrun_report_standard.trials import Names, load, provenance

_FIELDS = (
    *("folder", "experiment", "spec", "variant", "model", "agent", "stimulus", "trialIndex"),
    *("attemptId", "result", "blame", "why", "score", "durationMs", "totalTokens", "costUsd"),
    "reused",
)


def _rows(names: Names, input: ReportInput) -> list[tuple[Any, ...]]:
    about = provenance(input, names.runs)
    return [
        (
            *(run.folder, run.experiment, run.spec, run.variant),
            *(run.model or about[run.id].get("agentModel"), about[run.id].get("executor")),
            *(slot.stimulus, slot.trial_index, slot.attempt_id, trial.result),
            trial.reasons[0].name if trial.counts_as in ("errored", "timed out") else None,
            *(trial.why, trial.score, trial.duration, trial.tokens, trial.cost, trial.reused),
        )
        for trial in load(input, names.slots)
        for run, slot in [(trial.run, trial.slot)]
    ]


def _cell(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, and reads a blank one as zero."""
    if not isinstance(value, str):
        return "n/a" if value is None else value
    text = "".join(c if c.isprintable() else " " for c in value[:2000])
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def as_csv(names: Names, input: ReportInput) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_FIELDS)
    writer.writerows([map(_cell, row) for row in _rows(names, input)])
    return text.getvalue().encode()


def as_json(names: Names, input: ReportInput) -> bytes:
    rows = [dict(zip(_FIELDS, row, strict=True)) for row in _rows(names, input)]
    return json.dumps({"trials": rows, "issues": names.sample.issues}, indent=1).encode()
