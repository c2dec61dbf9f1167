"""The report's pages: the verdicts, and for each stimulus its trials side by side."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from trialrun_core.report import (
    Page,
    PageContent,
    ReportInput,
    ReportPlan,
    ReportScope,
    Route,
    Slot,
    run_provenance,
)
from trialrun_report_compare import nodes, side_by_side, wording
from trialrun_report_compare.arms import Arm, recorded_baseline, split
from trialrun_report_compare.comparison import Comparison
from trialrun_report_compare.nodes import Node
from trialrun_report_compare.trials import FACTS, read_trial
from trialrun_reporting.text import one_line

_TOO_FEW = (
    "There is nothing to compare. Select an experiment, a run with several models, or two runs: "
    "--run BASELINE --run TREATMENT."
)


def _stimulus_route(stimulus: str) -> str:
    return f"/stimuli/{hashlib.sha256(ascii(stimulus).encode()).hexdigest()[:16]}"


def plan(scope: ReportScope) -> ReportPlan:
    arms = split(scope.sample)
    slots = [slot for slot in scope.sample.slots if slot.state != "excluded"]
    by_stimulus = defaultdict(list)
    for slot in slots if len(arms) > 1 else ():
        by_stimulus[slot.stimulus].append(slot)
    front = Page(
        id="comparison",
        route=Route("/"),
        title="Comparison",
        inputs=(*FACTS, run_provenance),
        slots=slots,
        render=partial(_overview, arms, slots),
    )
    others = [
        Page(
            id=f"stimulus:{name}" if name.isprintable() else _stimulus_route(name),
            route=Route(_stimulus_route(name)),
            title=name,
            inputs=(*FACTS, *side_by_side.FACTS, run_provenance),
            slots=own,
            render=partial(_stimulus, arms, own),
        )
        for name, own in sorted(by_stimulus.items())
    ]
    return ReportPlan(pages=[front, *others])


def _comparisons(
    arms: Sequence[Arm], slots: Sequence[Slot], input: ReportInput
) -> list[Comparison]:
    loaded = []
    for arm in arms:
        ids, folder = {run.id for run in arm.runs}, arm.runs[0].folder
        own = [slot for slot in slots if slot.run_id in ids]
        about = {id: input.read_run(id, run_provenance).value for id in {s.run_id for s in own}}
        issues = [one for one in input.report.sample.issues if one.startswith(f"{folder}: ")]
        trials = [read_trial(input, slot) for slot in own]
        loaded.append(replace(arm, trials=trials, about=about, issues=issues))
    baseline = recorded_baseline(loaded) or loaded[0]
    others = [arm for arm in loaded if arm is not baseline]
    return [Comparison(baseline, arm, treatments=len(others)) for arm in others]


def _overview(arms: Sequence[Arm], slots: Sequence[Slot], input: ReportInput) -> PageContent:
    if len(arms) < 2:
        return PageContent("Comparison", [{"type": "callout", "text": _TOO_FEW}], _TOO_FEW)
    comparisons = _comparisons(arms, slots, input)
    body = [*map(nodes.verdict, comparisons), nodes.intervals(comparisons)]
    body += [nodes.details(one, _stimulus_route) for one in comparisons]
    title = f"Compared with {one_line(comparisons[0].baseline.name)}"
    return PageContent(title, body, "\n\n".join(map(wording.text, comparisons)))


def _stimulus(arms: Sequence[Arm], slots: Sequence[Slot], input: ReportInput) -> PageContent:
    body: list[Node] = [{"type": "link", "text": "Back to the comparison", "route": "/"}]
    texts = []
    for comparison in _comparisons(arms, slots, input):
        for task in comparison.tasks:
            body.append(side_by_side.section(input, comparison, task))
        title = f"{one_line(comparison.treatment.name)} against the baseline"
        texts.append(wording.table_text(wording.task_rows(comparison.tasks), title))
    return PageContent(slots[0].stimulus, body, "\n\n".join(texts))
