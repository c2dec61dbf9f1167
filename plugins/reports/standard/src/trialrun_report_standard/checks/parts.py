"""What the pages of a gate, an audit and a skill test share."""

import shlex
from collections.abc import Sequence
from textwrap import indent
from typing import Any

from trialrun_report_standard.nodes import one_line, section, table, table_text
from trialrun_report_standard.trials import Node, Trial, group, tone_of

_MOST_IN_TEXT = 50


class Folder:
    """The trials behind a result: the folder's own, and those in the run folders inside it."""

    def __init__(self, name: str, trials: Sequence[Trial], found: Node) -> None:
        self.name = name
        self._own = group(trials, lambda trial: (trial.run.spec, trial.slot.stimulus))
        self._nested = group(found.get("trials", ()), _place)

    def own(self, about: Node, **run: Any) -> list[Trial]:
        """Those of the stimulus that `about` names, whose runs have these attributes."""
        trials = self._own.get(_place(about), ())
        return [t for t in trials if all(getattr(t.run, key) == run[key] for key in run)]

    def nested(self, about: Node, **wanted: Any) -> list[Node]:
        trials = self._nested.get(_place(about), ())
        return [one for one in trials if all(one.get(key) == wanted[key] for key in wanted)]

    def to(self, trial: Node) -> Node:
        return {"runs": [f"{self.name}/{trial['part']}"], "page": trial["locator"]}

    def marks(self, trials: Sequence[Node]) -> list[Node]:
        return [
            {
                "tone": tone_of(one["result"]),
                "text": f"{one['part']} · trial {one['trialIndex'] + 1}: {one['result']}",
                "to": self.to(one),
            }
            for one in trials
        ]

    def command(self, part: str) -> str:
        return f"trialrun show --run {shlex.quote(f'{self.name}/{part}')} --page @LOCATOR"


def _place(about: Node) -> tuple[str, str]:
    return about["evalName"], about["stimulus"]


def listing(title: str, heading: str, lines: Sequence[str]) -> Node | None:
    rows = [[one_line(line, 2000)] for line in lines]
    return section(title, table([heading], rows)) if rows else None


def as_text(node: Node) -> str:
    """For the terminal. Quoted text is indented, so that none can pass for a line of ours."""
    kind = node.get("type")
    if kind is None:
        return "\n".join(f"{key}: {one_line(value, 600)}" for key, value in node.items())
    inside = [one_line(node["description"], 600)] if "description" in node else []
    if kind == "table":
        inside.append(table_text(node, _MOST_IN_TEXT, longest=200))
    elif kind == "code":
        inside.append(node["text"])
    elif "text" in node:
        inside.append(one_line(node["text"], 1200))
    inside += map(as_text, node.get("children", ()))
    text = "\n".join(filter(None, inside))
    return f"{one_line(node['title'], 400)}\n{indent(text, '  ')}" if "title" in node else text
