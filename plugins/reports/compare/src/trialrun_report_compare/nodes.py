"""Small body nodes, which the history report uses too."""

from collections.abc import Mapping, Sequence
from typing import Any

from trialrun_core.verdicts import Result

Node = dict[str, Any]
_TONES = {"passed": "good", "failed": "bad", "timed out": "bad", "errored": "warning"}


def tone_of(result: Result) -> str:
    return _TONES.get(result, "muted")


def text(words: str, tone: str | None = None) -> Node:
    return {"type": "text", "text": words, "tone": tone}


def link(words: str, **target: Any) -> Node:
    return {"type": "link", "text": words, **target}


def row_of(*children: Node) -> Node:
    return {"type": "grid", "children": list(children)}


def table(rows: Sequence[Sequence[Any]], **more: str) -> Node:
    heading, *rest = rows
    cells = [dict(zip(heading, row, strict=True)) for row in rest]
    return {"type": "table", "columns": heading, "rows": cells, **more}


def commit_of(about: Mapping[str, Any]) -> str:
    """From a run's provenance. Empty if it is not known."""
    return str(about.get("commit", ""))[:7]


def unfinished(about: Mapping[str, Any]) -> str:
    """From a run's provenance, such as `incomplete, 3 of 8`. Empty if it finished."""
    progress = about.get("progress")
    return progress["text"] if progress and progress["state"] != "finished" else ""
