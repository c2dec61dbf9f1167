"""Planning the oracle: one trial for each stimulus, with its golden inputs as the source."""

import tempfile
from collections.abc import Set
from dataclasses import dataclass, replace
from pathlib import Path

from trialrun.inputs.golden import has_golden, read_golden, refusal
from trialrun.inputs.spec.golden import golden_scripts
from trialrun.model.work import Golden, WorkItem
from trialrun.plan.model import Plan, Slot, id_stem
from trialrun.plan.without_agent import no_such_stimulus
from trialrun_core import Diagnostic, GraderInfo, Stimulus, TrialResult, TrialrunError


@dataclass(frozen=True, kw_only=True)
class OracleOptions:
    stimulus: str | None = None
    baseline: bool = False
    """`--no-golden-input`."""
    output: str | None = None
    workspace: Path | None = None
    keep_workspace: bool = False
    diff_output: Path | None = None


def plan_oracle(plan: Plan, options: OracleOptions) -> Plan:
    chosen = {id(work) for work in _choose(plan, options)}
    in_place = bool(options.workspace or options.keep_workspace)  # What it holds is left there.
    evals, slots = [], []
    for one in plan.evals:
        stimuli = []
        for stimulus in (each for each in one.stimuli if id(each.work) in chosen):
            trials = 1 + _gets_a_control(plan, stimulus.work.item.stimulus, options)
            item = stimulus.work.item.model_copy(update={"total_trials": trials})
            own = {"item": item, "in_place": in_place, "inline_diffs": True}
            stimuli.append(stimulus._replace(work=stimulus.work.model_copy(update=own)))
        names = tuple(each.work.item.stimulus.name for each in stimuli)
        counts = {"planned_stimulus_names": names, "planned_stimulus_count": len(names), "runs": 1}
        # Each stimulus must pass, so that one cannot make up for another.
        planned = one.planned.model_copy(update={**counts, "threshold": None})
        if stimuli:
            evals.append(owner := replace(one, planned=planned, stimuli=tuple(stimuli)))
            slots += [
                Slot(f"{id_stem(each.work.item)}-{index}", owner, each, index)
                for each in stimuli
                for index in range(each.work.item.total_trials)
            ]
    return replace(
        plan,
        kind="oracle",
        evals=tuple(evals),
        slots=tuple(_with_source(plan, slot, options) for slot in slots),
        backend=plan.backend_here,
        in_order=True,
        diagnostics=(*plan.diagnostics, *_left_out(plan, chosen, options)),
    )


def is_control(slot: Slot, options: OracleOptions) -> bool:
    return options.baseline or slot.index > 0


def _gets_a_control(plan: Plan, stimulus: Stimulus, options: OracleOptions) -> bool:
    """A script may fail and still be graded, so a pass says little unless doing nothing fails."""
    return bool(golden_scripts(stimulus)) and not (options.baseline or plan.options.skip_grade)


def _left_out(plan: Plan, chosen: Set[int], options: OracleOptions) -> list[Diagnostic]:
    """In a set of stimuli with scripts, one that lacks its script is a surprise."""
    works = [stimulus.work for one in plan.evals for stimulus in one.stimuli]
    names = [work.item.stimulus.name for work in works if id(work) not in chosen]
    if options.stimulus or not (names and any(golden_scripts(w.item.stimulus) for w in works)):
        return []
    message = f"not checked, for want of a solution: {', '.join(names)}"
    return [Diagnostic(severity="warning", code="no-golden-input", message=message)]


def infos_of(plan: Plan, stimulus: Stimulus) -> list[GraderInfo]:
    return [one.info for one in plan.configurer.graders(stimulus.graders)]


def _choose(plan: Plan, options: OracleOptions) -> list[WorkItem]:
    works = [stimulus.work for one in plan.evals for stimulus in one.stimuli]
    if options.stimulus is not None:
        chosen = [work for work in works if work.item.stimulus.name == options.stimulus]
        if not chosen:
            names = [work.item.stimulus.name for work in works]
            raise TrialrunError(f"--stimulus: {no_such_stimulus(options.stimulus, names)}")
    else:
        chosen = [work for work in works if options.baseline or has_golden(work.item.stimulus)]
    if not any(options.baseline or has_golden(work.item.stimulus) for work in chosen):
        if any(work.container for work in chosen or works):
            raise TrialrunError("there is no solution to run; add one, or pass --no-golden-input")
        who = f'"{options.stimulus}" has no' if options.stimulus else "no stimulus has a"
        raise TrialrunError(
            f"{who} golden_patch, golden_command, golden_trajectory or golden_custom_metrics; "
            "add one, or pass --no-golden-input"
        )
    if options.output == "atif" and not plan.options.skip_grade:
        raise TrialrunError("--output atif holds no grades; add --skip-grade")
    single = {
        "--workspace": options.workspace,
        "--diff-output": options.diff_output,
        "--output atif": options.output == "atif",
    }
    kept = {**single, "--keep-workspace": options.keep_workspace, "--output atif": None}
    for flag, given in kept.items():
        if given and any(work.container for work in chosen):
            raise TrialrunError(f"{flag} cannot be used where the workspace is a container")
    for flag, given in single.items():
        if given and len(chosen) > 1:
            raise TrialrunError(f"{flag} takes one stimulus; choose it with --stimulus")
    return chosen


def _with_source(plan: Plan, slot: Slot, options: OracleOptions) -> Slot:
    try:
        golden = _golden(plan, slot.stimulus.work, baseline=is_control(slot, options))
    except TrialrunError as error:
        why = plan.redactor.text(str(error))
        refused = TrialResult(
            item_id=slot.id, status="error", passed=False, error=why, blame="setup"
        )
        return replace(slot, source=refused)
    kept = options.workspace
    if options.keep_workspace and not kept:
        kept = Path(tempfile.mkdtemp(prefix="trialrun-oracle-")).resolve()
    return replace(slot, source=golden, workspace=kept)


def _golden(plan: Plan, work: WorkItem, *, baseline: bool) -> Golden:
    """Raises `TrialrunError` if the stimulus cannot be checked."""
    stimulus = work.item.stimulus
    if baseline:
        # With no file at all, a grader of metrics would error, and not fail.
        golden = Golden(metrics={} if stimulus.golden_custom_metrics else None, control=True)
    else:
        golden = read_golden(stimulus, work.spec_dir)
    if plan.options.skip_grade:
        return Golden() if baseline else golden
    if not stimulus.graders:
        raise TrialrunError("it has no graders; add some, or pass --skip-grade")
    refusals = [
        f'grader "{entry.name or entry.type}" {why}'
        for entry, info in zip(stimulus.graders, infos_of(plan, stimulus), strict=True)
        if (why := refusal(entry, info, golden, baseline=baseline))
    ]
    if refusals:
        raise TrialrunError("\n".join(refusals))
    return golden
