"""Grading some of a run's trials again, by one of their graders."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trialrun.base import ownership
from trialrun.base.text import printable, storable
from trialrun.commands.grade.entries import Entry
from trialrun.commands.grade.folder import grade_into_folder
from trialrun.commands.grade.job import GradeJob
from trialrun.commands.grade.planning import experiment_of, with_defaults
from trialrun.commands.grade.replays import GivenPaths, ReplayMaker
from trialrun.commands.grade.targets import Targets
from trialrun.plan.model import Plan, StimulusPlan
from trialrun.plan.without_agent import plan_without_agent
from trialrun.record.manifest import PARTIAL_GRADES, GradedFrom
from trialrun.record.run import StoredRun, StoredSlot
from trialrun.run.result import RunResult
from trialrun.stages.grade.graders import grader_name
from trialrun_core import Spend, TrialrunError


def grade_part(
    run: StoredRun,
    slots: Iterable[StoredSlot],
    grader: str | None,
    spent: Spend | None,
    flags: Mapping[str, Any],
    cwd: Path,
) -> RunResult:
    first, places, slots = run.manifest, GivenPaths(run_dir=run.path), list(slots)
    options = with_defaults(flags, first, places)
    plan, _ = plan_without_agent(options, cwd, experiment_of(first), starts_containers=False)
    for diagnostic in plan.diagnostics if spent is None else ():
        print(printable(str(diagnostic)), file=sys.stderr)

    names, model = {slot.stimulus for slot in slots}, flags.get("judge_model")
    evals = tuple(
        replace(one, stimuli=[_narrowed(plan, each, grader, names, model) for each in one.stimuli])
        for one in plan.evals
    )
    if not any(each.work.item.stimulus.graders for one in evals for each in one.stimuli):
        what = f'a grader "{grader}"' if grader else "a judge"
        raise TrialrunError(f"the spec has no stimulus of these trials with {what}; check -e")
    root = plan.output_root / PARTIAL_GRADES
    source = GradedFrom(folder=storable(run.path.name), run_id=run.run_id, partial=True)
    plan = replace(plan, evals=evals, output_root=root, spent_elsewhere=spent, graded_from=source)

    replays = ReplayMaker(places, cwd, plan.redactor, first.inputs if first else {})
    entries = (Entry(line.where, line.raw) for line in map(StoredSlot.line, slots))
    job = GradeJob(plan, Targets(evals, None), replays, entries, str(run.path), None)
    if first:  # The rest of the run is not owed a result.
        ran = tuple(one for one in first.evals if not one.failure)
        first = first.model_copy(update={"slots": (), "evals": ran})
    return grade_into_folder(job, first, cwd, None, owns_process=ownership.process_is_ours)


def _narrowed(
    plan: Plan, planned: StimulusPlan, name: str | None, stimuli: set[str], model: str | None
) -> StimulusPlan:
    """With only the grader that has this name or type, or by default only its judge."""
    work, stimulus = planned.work, planned.work.item.stimulus
    entries = stimulus.graders if stimulus.name in stimuli else ()
    graders = plan.configurer.graders(entries)
    if name is None:
        kept = [n for n, one in enumerate(graders) if one.info.judge_calls]
    else:
        kept = [n for n, one in enumerate(entries) if grader_name(one, graders[n]) == name]
        kept = kept or [n for n, one in enumerate(entries) if one.type == name]
    if len(kept) > 1:
        found = ", ".join(grader_name(entries[n], graders[n]) for n in kept)
        advice = "give each a `name`, and choose one with --grader"
        raise TrialrunError(f'"{stimulus.name}" has several graders that fit ({found}); {advice}')
    judges = tuple(one for n in kept for one in graders[n].info.judge_models)
    if model and judges and None not in judges:
        raise TrialrunError(
            f'the judge of "{stimulus.name}" names its own model, so --judge-model would change '
            "nothing; change the model in a copy of the spec, and name that with -e"
        )

    def only(values: tuple[Any, ...]) -> tuple[Any, ...]:
        return values and tuple(values[n] for n in kept)

    stimulus = stimulus.model_copy(update={"graders": only(entries)})
    changes = {
        "item": work.item.model_copy(update={"stimulus": stimulus}),
        "grader_locations": only(work.grader_locations),
        "grader_fingerprints": only(work.grader_fingerprints),
    }
    calls = sum(graders[n].info.judge_calls for n in kept)
    return StimulusPlan(work.model_copy(update=changes), planned.skip_reason, calls, judges)
