"""The front page's parts."""

from collections.abc import Callable, Sequence
from typing import Any

from trialrun_report_compare import wording
from trialrun_report_compare.comparison import Comparison

Node = dict[str, Any]

_TONES = {
    "better": "good",
    "worse": "bad",
    "no-difference": "info",
    "underpowered": "warning",
    "incomplete": "warning",
}


def text(words: str, tone: str | None = None) -> Node:
    return {"type": "text", "text": words, "tone": tone}


def table(rows: Sequence[Sequence[Any]], **more: str) -> Node:
    heading, *rest = rows
    cells = [dict(zip(heading, row, strict=True)) for row in rest]
    return {"type": "table", "columns": heading, "rows": cells, **more}


def verdict(comparison: Comparison) -> Node:
    return {
        "type": "callout",
        "tone": _TONES[comparison.decision.verdict],
        "title": wording.headline(comparison),
        "text": " ".join(wording.explanation(comparison)),
    }


def intervals(comparisons: Sequence[Comparison]) -> Node:
    items: list[Node] = []
    for one in comparisons:
        for label, found, tone in (
            ("these tasks", one.decision.change, _TONES[one.decision.verdict]),
            ("similar tasks", one.similar_tasks, "muted"),
        ):
            if found:
                label = f"{one.treatment.name}, on {label}"
                ends = {"low": found.low, "high": found.high}
                items.append({"label": label, "value": found.estimate, "tone": tone, **ends})
    effect = comparisons[0].min_effect
    return {
        "type": "bars",
        "shape": "dot",
        "title": "Change in pass rate",
        "description": f"Each line is a {wording.interval_name(comparisons[0])}. "
        "The one on these tasks gives the verdict.",
        "axis": {
            "label": "Treatment − baseline",
            "format": "points",
            "min": -effect,
            "max": effect,
        },
        "items": items,
    }


def details(comparison: Comparison, route_of: Callable[[str], str]) -> Node:
    children = [text(" ".join(wording.context(comparison)), "muted")]
    children += [text(one, "warning") for one in comparison.warnings]
    children.append(table(wording.measure_rows(comparison), empty="Nothing was measured."))

    moved = {task.key for task in comparison.moved}
    tasks = comparison.moved + [task for task in comparison.tasks if task.key not in moved]
    heading, *rows = wording.task_rows(tasks)
    linked: list[Sequence[Any]] = [heading]
    for task, (name, ours, theirs, change) in zip(tasks, rows, strict=True):
        size = task.stratum.change if task.stratum.usable else None
        tone = None if not size else "good" if size > 0 else "bad"
        link = {"text": name, "route": route_of(task.key.stimulus)}
        linked.append([link, ours, theirs, {"value": size, "text": change, "tone": tone}])
    about = "Those that moved most come first, noise included. Open one to see its trials."
    children.append(table(linked, title="Stimuli", description=about))
    if len(left_out := wording.left_out_rows(comparison)) > 1:
        children.append(table(left_out, title="Not counted"))
    return {"type": "section", "title": comparison.treatment.name, "children": children}
