"""Run folders, read through the report host so that the report sees the same trials."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from trialrun.reports import ReportExecution, execute_report
from trialrun_core.report import (
    FactRequirement,
    Page,
    PageContent,
    ReportInput,
    ReportPlan,
    ReportScope,
    Route,
    Sample,
    Slot,
    define_report,
    run_provenance,
)
from trialrun_report_compare.arms import Arm, split
from trialrun_report_compare.trials import FACTS, Trial, read_trial, unreadable


@dataclass(frozen=True)
class Source:
    path: Path
    arm: Arm


def for_each_slot(
    path: Path,
    choose: Callable[[Sample], Sequence[Slot]],
    facts: Sequence[FactRequirement],
    read: Callable[[ReportInput, Slot], Any],
) -> ReportExecution:
    """Each slot gets a page, under the slot's id, so that damage to one costs no other."""

    def render(slot: Slot, input: ReportInput) -> PageContent:
        return PageContent("", read(input, slot), "")

    def plan(scope: ReportScope) -> ReportPlan:
        pages = [
            Page(
                id=slot.id,
                route=Route(f"/{slot.id}"),
                title="",
                inputs=facts,
                slots=[slot],
                render=partial(render, slot),
            )
            for slot in choose(scope.sample)
        ]
        return ReportPlan(pages=pages)

    return execute_report(define_report("compare", plan), [path])


def read_arms(path: Path, only: Collection[str], *, by_model: bool) -> list[Source]:
    """One for each variant. With `by_model`, a lone variant gives one for each model."""
    trials: dict[str, Trial] = {}
    about: dict[str, Any] = {}

    def wanted(slot: Slot) -> bool:
        return not only or any(slot.stimulus == g or fnmatchcase(slot.stimulus, g) for g in only)

    def read(input: ReportInput, slot: Slot) -> None:
        trials[slot.id] = read_trial(input, slot)
        if slot.run_id not in about:
            about[slot.run_id] = input.read_run(slot.run_id, run_provenance).value

    def choose(sample: Sample) -> list[Slot]:
        return [slot for slot in sample.slots if wanted(slot)]

    with for_each_slot(path, choose, (*FACTS, run_provenance), read) as execution:
        sample = execution.sample
        slots = {slot.id: slot for slot in choose(sample)}
        for page in execution.failures:
            trials[page.id] = unreadable(slots[page.id], page.issues[0].partition(": ")[2])

    arms = split(sample) if sample.runs else []
    if len({run.variant for run in sample.runs}) == 1 and not by_model:
        arms = [Arm(sample.folders[0], sample.runs)]
    return [
        Source(
            path,
            replace(
                arm,
                trials=[trials[s.id] for run in arm.runs for s in run.slots if s.id in slots],
                about={run.id: about[run.id] for run in arm.runs if run.id in about},
                issues=sample.issues,
            ),
        )
        for arm in arms
    ]
