"""A baseline trial beside a treatment trial."""

from collections.abc import Sequence
from itertools import zip_longest

from trialrun_core.report import (
    ReportInput,
    assertions,
    conversation,
    diff,
    exchange,
    format_value,
)
from trialrun_report_compare.comparison import Comparison, Task
from trialrun_report_compare.nodes import Node, text
from trialrun_report_compare.trials import Trial
from trialrun_report_compare.wording import LABELS, task_rows

FACTS = (exchange, conversation, diff)
_MOST_PAIRS = 5


def _column(input: ReportInput, name: str, trial: Trial | None) -> Node:
    if trial is None:
        return {"type": "section", "title": name, "children": [text("No trial.", "muted")]}
    tone = {True: "good", False: "bad", None: "warning"}[trial.passed]
    figures = [
        f"{label.lower()} {format_value(trial.values[measure], format)}"
        for measure, (label, format) in LABELS.items()
        if measure in trial.values
    ]
    callout: Node = {"type": "callout", "tone": tone, "title": trial.result.capitalize()}
    reasons = [text(trial.why)] if trial.why else []
    children: list[Node] = [callout | {"text": " · ".join(figures), "children": reasons}]
    if trial.slot.state == "included":
        grade, answer, events, change = (
            input.read_attempt(trial.slot, fact).value or {} for fact in (assertions, *FACTS)
        )
        failed = (one for one in grade.get("details", ()) if not one["passed"])
        reasons += [text(f"{one['name']}: {one['evidence']}") for one in failed]
        if events:
            children.append({"type": "conversation", "events": events})
        if answer and not any(event["type"] == "assistant_message" for event in events):
            children.append({"type": "code", "title": "Answer", "text": answer["output"]})
        if change.get("patch"):
            children.append({"type": "diff", "patch": change["patch"]})
    title = f"{name} · trial {trial.slot.trial_index + 1}"
    return {"type": "section", "title": title, "children": children}


def section(input: ReportInput, comparison: Comparison, task: Task) -> Node:
    """The first pair shows the change: where the treatment did better, a failure and a pass."""
    change = task.stratum.change if task.stratum.usable else 0

    def ordered(trials: Sequence[Trial], *, passes_first: bool) -> list[Trial]:
        return sorted(trials, key=lambda trial: (not trial.ran, trial.passed is not passes_first))

    sides = (
        ordered(task.baseline, passes_first=change < 0),
        ordered(task.treatment, passes_first=change > 0),
    )
    pairs = list(zip_longest(*sides))
    names = comparison.baseline.name, comparison.treatment.name
    tabs = []
    for number, pair in enumerate(pairs[:_MOST_PAIRS], 1):
        columns = [_column(input, name, trial) for name, trial in zip(names, pair, strict=True)]
        results = " → ".join(trial.result if trial else "none" for trial in pair)
        tabs.append(
            {"title": f"{number}. {results}", "children": [{"type": "grid", "children": columns}]}
        )
    _, ours, theirs, _ = task_rows([task])[1]
    cut = f" These are {_MOST_PAIRS} of {len(pairs):,} pairs." * (len(pairs) > _MOST_PAIRS)
    order = " Trials are paired to show the change first." * bool(change)
    return {
        "type": "section",
        "title": f"{task.name}: {names[1]} against {names[0]}",
        "description": f"Passed: {ours} on the baseline, {theirs} on the treatment.{order}{cut}",
        "children": [{"type": "tabs", "tabs": tabs}],
    }
