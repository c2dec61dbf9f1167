"""The page that lists the runs."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from trialrun.commands.reports.viewer.addresses import COMPARE
from trialrun.commands.reports.viewer.runs import Entry, order
from trialrun.commands.reports.viewer.summaries import Summaries, Summary, title_of, when
from trialrun_core.report import format_value

_PATIENCE = 1.5
"""Seconds. Runs that are not read by then are listed bare, and the page asks again."""
_MOST_SPECS = 3
Node = dict[str, Any]


def previous(entry: Entry, entries: Sequence[Entry]) -> Entry | None:
    """The last run before it that may share a spec with it."""
    place = 0 if entry.apart else bisect_left(entries, order(entry), key=order)
    for one in reversed(entries[:place]):
        if not one.apart and (one.specs & entry.specs or not (one.specs and entry.specs)):
            return one
    return None


def comparison(entry: Entry, summary: Summary, entries: Sequence[Entry]) -> tuple[str, ...]:
    """The keys of the comparison that suits a run: of its variants, or with the run before."""
    if len(summary.sides) > 1:
        return (entry.key,)
    before = previous(entry, entries)
    return (before.key, entry.key) if before else ()


def _rate(summary: Summary) -> Node:
    if not summary.sides:
        return {"text": ""}
    if len(summary.sides) > 1:
        rates = (f"{name} {format_value(one.pass_rate, 'percent')}" for name, one in summary.sides)
        return {"text": ", ".join(rates), "note": None if summary.finished else "partial"}
    [(_, tally)] = summary.sides
    notes = [f"{tally.passed:,} of {tally.judged:,}"]
    notes += [f"{tally.errors:,} errored"] * bool(tally.errors)
    notes += ["partial"] * (not summary.finished)
    return {"value": tally.pass_rate, "note": ", ".join(notes)}


def _row(entry: Entry, summary: Summary | None, entries: Sequence[Entry]) -> Node:
    title, date = title_of(entry), when(entry)
    run = {"text": title, "to": {"runs": [entry.key]}, "search": entry.name}
    row: Node = {"run": run | {"note": None if title == date else date}}
    if summary is None:
        return row | {"result": {"text": "not read yet", "tone": "muted"}}
    more = len(summary.specs) - _MOST_SPECS
    trials = None if summary.planned is None else f"{summary.recorded:,} of {summary.planned:,}"
    sides = comparison(entry, summary, entries)
    return row | {
        "result": {"text": summary.result, "tone": summary.tone, "note": summary.reason},
        "rate": _rate(summary),
        "trials": {"value": summary.recorded, "text": trials},
        "kind": summary.kind,
        "specs": {
            "text": ", ".join(summary.specs[:_MOST_SPECS]) or None,
            "note": f"and {more:,} more" if more > 0 else None,
            "search": " ".join(summary.specs),
        },
        "commit": {
            "text": summary.commit and summary.commit[:8],
            "note": summary.branch,
            "search": summary.commit,
        },
        "compare": {
            "text": {0: "", 1: "its variants", 2: "with the one before"}[len(sides)],
            "to": {"runs": sides, "report": COMPARE} if sides else None,
        },
    }


def runs_table(
    entries: Sequence[Entry], summaries: Summaries, *, can_compare: bool
) -> tuple[Node, bool]:
    """Newest first, and whether every run was read."""
    deadline, rows, whole = time.monotonic() + _PATIENCE, [], True
    for entry in reversed(entries):
        summary = (summaries.of if time.monotonic() < deadline else summaries.known)(entry)
        whole = whole and summary is not None
        rows.append(_row(entry, summary, entries))
    columns = [
        {"key": "run", "label": "Run (UTC)"},
        {"key": "result", "label": "Result", "filter": True},
        {"key": "rate", "label": "Pass rate", "format": "percent"},
        {"key": "trials", "label": "Trials", "format": "number"},
        {"key": "kind", "label": "Kind", "filter": True},
        {"key": "specs", "label": "Specs", "filter": True},
        {"key": "commit", "label": "Commit"},
        *[{"key": "compare", "label": "Compare"}] * can_compare,
    ]
    return {"type": "table", "columns": columns, "rows": rows}, whole
