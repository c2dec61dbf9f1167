"""Short ways to write body nodes, and the same tables as text."""

import re
from collections.abc import Sequence
from typing import Any

from trialrun_core.report import format_value
from trialrun_report_standard.trials import TONES, Node, Trial, stimulus_route, trial_route

_COLOUR = re.compile(r"\x1b\[[\d;:]*[mK]")
_SIGNS = {"good": "✓", "bad": "✕", "warning": "!", "info": "i", "muted": "–"}


def node(type: str, **fields: Any) -> Node:
    return {"type": type} | {key: value for key, value in fields.items() if value is not None}


def section(title: str, *children: Node | None, **more: Any) -> Node | None:
    """None if there is nothing to put in it."""
    kept = present(*children)
    return node("section", title=title, children=kept, **more) if kept else None


def grid(*children: Node | None) -> Node | None:
    return node("grid", children=kept) if (kept := present(*children)) else None


def present(*children: Node | None) -> list[Node]:
    return [child for child in children if child]


def note(text: str) -> Node:
    return node("text", text=text, tone="muted")


def link(text: str, route: str | None) -> Node:
    return node("link", text=text, route=route)


def table(columns: Sequence[str | Node], rows: Sequence[Sequence[Any]], **more: Any) -> Node:
    """Each row has a cell for each column, in order. A column named "" is left out."""
    described = [{"key": one} if isinstance(one, str) else one for one in columns]
    keys = [column["key"] for column in described]
    return node(
        "table",
        columns=[column for column in described if column["key"]],
        rows=[{key: cell for key, cell in zip(keys, row, strict=True) if key} for row in rows],
        **more,
    )


def column(key: str, format: str | None = None, *, filter: bool = False) -> Node:
    return {"key": key, "format": format, "filter": filter}


def marks(trials: Sequence[Trial], limit: int | None = None) -> list[Node]:
    """A link to each trial; or, past the limit, to the worst."""
    if limit is not None and len(trials) > limit:
        trials = sorted(trials, key=lambda trial: trial.rank)[:limit]
    return [
        {
            "tone": TONES[trial.result],
            "text": f"{trial.name} of {trial.run.experiment}: {trial.result}"
            + ", reused" * trial.reused,
            "route": trial_route(trial.slot),
        }
        | ({"outlined": True} if trial.reused else {})
        for trial in trials
    ]


def marks_cell(trials: Sequence[Trial], limit: int | None, text: str | None) -> Node:
    reused = sum(trial.reused for trial in trials)
    said = reused and ("reused" if reused == len(trials) else f"{reused:,} reused")
    return {"marks": marks(trials, limit), "text": text, "note": said or None}


def result_cell(trial: Trial) -> Node:
    cell = {"value": trial.result, "tone": TONES[trial.result]}
    more = {"route": trial_route(trial.slot), "note": trial.reused and "reused"}
    return cell | {key: value for key, value in more.items() if value}


def stimulus_cell(stimulus: str) -> Node:
    return {"value": stimulus, "route": stimulus_route(stimulus)}


def stimuli_cell(stimuli: Sequence[str]) -> Node:
    if len(stimuli) == 1:
        return stimulus_cell(stimuli[0])
    if len(stimuli) > 3:
        return {"value": f"{len(stimuli):,} stimuli"}
    return {"value": [link(name, stimulus_route(name)) for name in stimuli]}


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def one_line(text: str, limit: int = 200) -> str:
    text = " ".join(_COLOUR.sub("", text[: limit * 8]).split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _cell_text(cell: Any, format: Any, longest: int) -> str:
    if not isinstance(cell, dict):
        return one_line(format_value(cell, format or "number"), longest)
    if isinstance(links := cell.get("value"), list):
        return one_line(", ".join(one["text"] for one in links), longest)
    signs = "".join(_SIGNS[mark["tone"]] for mark in cell.get("marks", ()))
    text = cell.get("text") or ("" if signs else _cell_text(cell.get("value"), format, longest))
    reused = f" ({cell['note']})" if (cell.get("note") or "").endswith("reused") else ""
    return f"{signs} {one_line(text, longest)}".strip() + reused


def table_text(
    table: Node, limit: int | None = None, without: Sequence[str] = (), longest: int = 90
) -> str:
    columns = [one for one in table["columns"] if one["key"] not in without]
    lines = [[one_line(one.get("label", one["key"]), 40) for one in columns]]
    lines += [
        [_cell_text(row.get(one["key"]), one.get("format"), longest) for one in columns]
        for row in table["rows"][:limit]
    ]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    text = ["  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    if rest := len(table["rows"]) - len(lines) + 1:
        text.append(f"  and {rest:,} more")
    return "\n".join(text)


def titled_text(table: Node | None, without: Sequence[str] = ()) -> str | None:
    return f"{one_line(table['title'])}\n{table_text(table, without=without)}" if table else None


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))
