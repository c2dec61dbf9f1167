"""The plans that follow the first: the baseline under today's graders, and confirming trials.

Each has a run folder of its own inside the gate's, so that it stays out of the pass rate.
"""

import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from trialrun.commands.gate.cases import Case
from trialrun.commands.gate.planning import Gate
from trialrun.plan.fingerprints import FIELD
from trialrun.plan.inputs import hash_inputs
from trialrun.plan.model import Plan, Slot, Stored, id_stem
from trialrun.plan.reporters import ChosenReporter
from trialrun.plan.reuse import stored_work
from trialrun.plan.workspaces import assign_workspaces
from trialrun.record.errors import writing
from trialrun.record.ledger import Ledger
from trialrun.record.lock import FolderLock
from trialrun.record.manifest import GATE_BASELINE, GATE_CONFIRMING, MANIFEST
from trialrun.record.run import StoredRun, StoredSlot, open_run
from trialrun.run.budget import Budget
from trialrun.run.driver import Pacer
from trialrun.run.earlier import sort_out, take_up
from trialrun.run.folder import RunFolder
from trialrun.run.reporting.console import Console
from trialrun.run.result import RunResult
from trialrun.run.start import Prepared, carry_out, invocation_of
from trialrun_core import Spend, TrialEvent

FOLDERS = (GATE_BASELINE, GATE_CONFIRMING)
Trials = Mapping[str, Sequence[StoredSlot]]
"""Those that were recorded, by their `stem_of`."""
Sources = Mapping[Case, Mapping[int, Stored | None]]
"""For each stimulus, the numbers of its trials and where their evidence comes from."""


def spent_in(folders: Sequence[Path]) -> Spend:
    total = Budget(None, None)
    for paid in (Ledger(folder).total() for folder in folders):
        total.add(paid.total_tokens, paid.cost_usd)
    return total.spend()


def plan_regrading(gate: Gate, baseline: StoredRun, cases: Sequence[Case]) -> Plan:
    """Leaves out a stimulus if any of its trials with a verdict cannot be graded again."""
    plan, sources = replace(gate.plan, runs_agents=False), {}
    for case in cases:
        kept = (one for one in case.before if one.result not in ("errored", "not run", "damaged"))
        own = {one.trial_index: stored_work(baseline, one, case.slot, plan) for one in kept}
        if own and all(own.values()):
            sources[case] = own
    return _plan_of(plan, GATE_BASELINE, sources)


def plan_confirming(gate: Gate, cases: Sequence[Case]) -> Plan:
    """All that may be needed. The pacer starts only those that are."""
    runs = gate.options.confirm_runs
    sources = {one: dict.fromkeys(range(n := len(one.planned), n + runs)) for one in cases}
    plan = _plan_of(gate.plan, GATE_CONFIRMING, sources)
    if root := plan.options.workspace:
        options = plan.options.model_copy(update={"workspace": root / GATE_CONFIRMING})
        plan = replace(plan, slots=tuple(assign_workspaces(replace(plan, options=options))))
    return plan


def _plan_of(plan: Plan, kind: str, sources: Sources) -> Plan:
    """It keeps every eval and stimulus, which a sandbox hides and folders are named by."""
    cases = {id(case.slot.stimulus): case for case in sources}
    evals, slots = [], []
    for one in plan.evals:
        stimuli, chosen = [], []
        for stimulus in one.stimuli:
            if case := cases.get(id(stimulus)):
                item = stimulus.work.item.model_copy(
                    update={"total_trials": max(sources[case]) + 1}
                )
                stimulus = stimulus._replace(work=stimulus.work.model_copy(update={"item": item}))
                chosen.append((case, stimulus))
            stimuli.append(stimulus)
        names = tuple(case.name for case, _ in chosen)
        counts = {"planned_stimulus_names": names, "planned_stimulus_count": len(names)}
        counts |= {"skipped_stimulus_names": (), "skipped_stimulus_count": 0}
        evals.append(
            own := replace(one, planned=one.planned.model_copy(update=counts), stimuli=stimuli)
        )
        slots += [
            # Without a fingerprint, no later run takes them for trials that it planned.
            Slot(_id(case, number), own, stimulus, number, None, source, {FIELD: None})
            for case, stimulus in chosen
            for number, source in sources[case].items()
        ]
    reporters = () if plan.options.quiet else (ChosenReporter(kind, _Printer(plan), {}),)
    return replace(
        plan,
        kind=kind,
        evals=tuple(evals),
        slots=tuple(slots),
        diagnostics=(),
        reporters=reporters,
        reuse_notes={},
    )


def _id(case: Case, number: int) -> str:
    return f"{id_stem(case.slot.stimulus.work.item)}-{number}"


def stem_of(item_id: str | None) -> str:
    """What the ids of a stimulus's trials have in common, in each of the gate's folders."""
    return (item_id or "").rpartition("-")[0]


class _Printer:
    name = "gate"

    def __init__(self, plan: Plan) -> None:
        self._console = Console(plan, stdout_taken=True)

    def on_trial_result(self, event: TrialEvent) -> None:
        if not event.replayed:
            name = f"{event.item.stimulus.name} #{event.item.trial_index + 1}"
            self._console.trial(name, event.result, amiss=())


def run_further(
    plan: Plan,
    first: RunResult,
    cwd: Path,
    *,
    errors: bool,
    owns_process: bool,
    pacer: Pacer | None = None,
) -> tuple[RunResult, Trials]:
    """Starts it, or takes it up."""
    path = first.run_dir / plan.kind
    others = [first.run_dir, *(first.run_dir / name for name in FOLDERS if name != plan.kind)]
    unpriced = {"unpriced_models": first.summary.spend.unpriced_models}
    plan = replace(plan, spent_elsewhere=spent_in(others).model_copy(update=unpriced))

    def prepare() -> Prepared:
        with writing(path):
            path.mkdir(exist_ok=True)
        folder = RunFolder(path, plan, FolderLock(path))
        # Always anew: once errors are redone, other stimuli may need it.
        folder.begin(str(uuid.uuid4()), invocation_of(plan, cwd), hash_inputs(plan))
        if not (path / MANIFEST).exists():
            return Prepared(folder, plan.slots)
        sort_out(open_run(path), plan, errors=errors)
        return take_up(folder, plan)

    result = carry_out(plan, prepare, owns_process=owns_process, pacer=pacer)
    trials = defaultdict(list)
    for stored in (one for one in open_run(path).slots if one.result != "not run"):
        trials[stem_of(stored.item_id)].append(stored)
    return result, trials
