"""The front page's parts."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from trialrun_report_compare import wording
from trialrun_report_compare.comparison import Comparison, Task
from trialrun_report_compare.links import stimulus_route, to_run
from trialrun_report_compare.nodes import Node, commit_of, table, text, unfinished
from trialrun_report_compare.pairing import still_fails
from trialrun_report_compare.trials import Trial
from trialrun_reporting.text import when

_TONES = {
    "better": "good",
    "worse": "bad",
    "no-difference": "info",
    "underpowered": "warning",
    "incomplete": "warning",
}


def verdict(comparison: Comparison) -> Node:
    names = comparison.treatment.name, comparison.baseline.name
    apart = f"{' and '.join(names)} cannot be compared"
    return {
        "type": "callout",
        "tone": _TONES[comparison.decision.verdict],
        "title": wording.headline(comparison) if comparison.overlaps else apart,
        "text": " ".join(wording.explanation(comparison)),
    }


def _intervals(comparisons: Sequence[Comparison]) -> Node:
    items: list[Node] = []
    for one in comparisons:
        for label, found, tone in (
            ("these tasks", one.decision.change, _TONES[one.decision.verdict]),
            ("similar tasks", one.similar_tasks, "muted"),
        ):
            if found:
                who = f"{one.treatment.name}, on" if len(comparisons) > 1 else "On"
                label = f"{who} {label}"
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


def _sides(comparisons: Sequence[Comparison]) -> Node:
    arms = {one.baseline.name: ("baseline", one.baseline) for one in comparisons}
    arms |= {one.treatment.name: ("treatment", one.treatment) for one in comparisons}
    rows: list[Sequence[Any]] = [["Run", "Side", "Started", "Commit", "State"]]
    for name, (role, arm) in arms.items():
        about = next(iter(arm.about.values()), {})
        state = {"text": unfinished(about) or "finished", "note": about.get("label")}
        state["tone"] = "warning" if unfinished(about) else None
        run = {"text": name, **to_run(arm.runs[0].folder)}
        rows.append([run, role, when(about.get("startedAt")), commit_of(about) or None, state])
    return table(rows, title="Runs")


def _count(words: str, trials: Sequence[Trial]) -> Node:
    apart = Counter(trial.result for trial in trials if trial.passed is None)
    notes = [f"{count:,} {result}" for result, count in apart.items()]
    notes += [f"{reused:,} reused"] if (reused := sum(trial.reused for trial in trials)) else []
    return {"text": words, "note": ", ".join(notes) or None}


def _stimuli(comparison: Comparison) -> Node:
    def failing(task: Task) -> int:
        return sum(map(still_fails, (*task.treatment, *task.reused)))

    def urgency(task: Task) -> tuple[bool, float]:
        """Without a rate, one that fails is among the worst."""
        change = task.stratum.change if task.stratum.usable else -1 if failing(task) else 0
        return not failing(task), change if failing(task) else -abs(change)

    tasks = sorted(comparison.tasks, key=urgency)
    heading, *rows = wording.task_rows(tasks)
    linked: list[Sequence[Any]] = [[*heading, "Still failing"]]
    for task, (name, ours, theirs, change) in zip(tasks, rows, strict=True):
        size = task.stratum.change if task.stratum.usable else None
        tone = None if not size else "good" if size > 0 else "bad"
        counts = _count(ours, task.baseline), _count(theirs, (*task.treatment, *task.reused))
        page = {"text": name, "route": stimulus_route(task.key.stimulus)}
        linked.append([page, *counts, {"value": size, "text": change, "tone": tone}, failing(task)])
    about = "Trials passed. Those that still fail come first. One stimulus's change may be noise."
    return table(linked, title="Stimuli", description=about)


def _details(comparison: Comparison, *, named: bool) -> Node:
    children = [text(" ".join(wording.context(comparison)), "muted")] * bool(comparison.usable)
    children.append(_stimuli(comparison))
    if len(measures := wording.measure_rows(comparison)) > 1:
        children.append(table(measures, title="Measures"))
    if comparison.overlaps and len(left_out := wording.left_out_rows(comparison)) > 1:
        children.append(table(left_out, title="Not counted"))
    title = comparison.treatment.name if named else None
    return {"type": "section", "title": title, "children": children}


def body(comparisons: Sequence[Comparison]) -> list[Node]:
    warnings = dict.fromkeys(warning for one in comparisons for warning in one.warnings)
    measured = any(one.decision.change for one in comparisons)
    return [
        *map(verdict, comparisons),
        *(text(warning, "warning") for warning in warnings),
        *([_intervals(comparisons)] if measured else []),
        *(_details(one, named=len(comparisons) > 1) for one in comparisons),
        _sides(comparisons),
    ]
