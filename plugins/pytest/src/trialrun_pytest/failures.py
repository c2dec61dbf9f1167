"""The text of a failure."""

import shlex
from pathlib import Path
from textwrap import indent

from trialrun_core import TrialItem, TrialResult
from trialrun_reporting.findings import findings, rows_text
from trialrun_reporting.text import place, short_path

_LONGEST_ROW = 2000


def explain(item: TrialItem, result: TrialResult, label: str = "", *, places: bool = True) -> str:
    parts = []
    for one in findings(item, result, _LONGEST_ROW):
        where = f"  {place(one.location)}" if places and one.location else ""
        parts += [label + one.title + where, indent(rows_text(one.rows), "  ")]
    return "\n".join(parts)


def where_kept(run_dir: Path) -> str:
    return f"The whole record: trialrun view --run {shlex.quote(short_path(run_dir))}"
