"""One trial's evidence as a column, to stand beside another's."""

from collections.abc import Collection

from trialrun_core.report import (
    FactRequirement,
    ReportInput,
    assertions,
    conversation,
    diff,
    exchange,
    format_value,
)
from trialrun_report_compare.links import Link
from trialrun_report_compare.nodes import Node, text, tone_of
from trialrun_report_compare.trials import Trial
from trialrun_report_compare.wording import LABELS

FACTS = (exchange, conversation, diff)


def _evidence(input: ReportInput, trial: Trial, facts: Collection[FactRequirement]) -> list[Node]:
    answer, events, change = (
        (input.read_attempt(trial.slot, fact).value if fact in facts else None) or {}
        for fact in FACTS
    )
    found: list[Node] = [{"type": "conversation", "events": events}] if events else []
    if answer and not any(event["type"] == "assistant_message" for event in events):
        found.append({"type": "code", "title": "Answer", "text": answer["output"]})
    if change.get("patch"):
        found.append({"type": "diff", "patch": change["patch"]})
    return found


def column(
    input: ReportInput,
    name: str,
    trial: Trial | None,
    link: Link | None = None,
    facts: Collection[FactRequirement] = FACTS,
) -> Node:
    """`link` leads to the trial's own page. `facts` are those of `FACTS` that may be read."""
    if trial is None:
        return {"type": "section", "title": name, "children": [text("No trial.", "muted")]}
    figures = [
        f"{label.lower()} {format_value(trial.values[measure], format)}"
        for measure, (label, format) in LABELS.items()
        if measure in trial.values
    ]
    reasons = [text(trial.why)] if trial.why else []
    callout = {
        "type": "callout",
        "tone": tone_of(trial.result),
        "title": trial.result.capitalize() + ", reused from an earlier run" * trial.reused,
        "text": " · ".join(figures),
        "children": reasons,
    }
    children: list[Node] = [callout]
    if trial.slot.state == "included":
        grade = input.read_attempt(trial.slot, assertions).value or {}
        failed = (one for one in grade.get("details", ()) if not one["passed"])
        reasons += [text(f"{one['name']}: {one['evidence']}") for one in failed]
        if link:
            children.insert(0, {"type": "link", "text": "Open this trial", **link})
        children += _evidence(input, trial, facts)
    title = f"{name} · trial {trial.slot.trial_index + 1}"
    return {"type": "section", "title": title, "children": children}
