"""Running an experiment that a command plugin designs."""

import uuid
from dataclasses import replace
from pathlib import Path

from trialrun.commands.experiment.files import Described, ExperimentFiles
from trialrun.commands.experiment.hashes import EvalHasher
from trialrun.commands.experiment.shards import Shard
from trialrun.inputs.documents.document import Document
from trialrun.inputs.documents.site import Site
from trialrun.inputs.experiment.definition import Experiment, Variant
from trialrun.inputs.experiment.variants import eval_file
from trialrun.plan.designs import Conclusion, Design, DesignedOptions, plan_design
from trialrun.plan.model import Plan
from trialrun.plan.planner import add_reporters, finish_plan, keep_changed
from trialrun.plan.selection import folder_of
from trialrun.run.result import RunResult
from trialrun_core import TrialrunError


class DesignedFiles(ExperimentFiles):
    def __init__(self, design: Design, plan: Plan, folder: Path) -> None:
        site = Site(Document(folder / design.name))
        variants = {name: Variant(name, {}, {}, site) for name in design.variants}
        experiment = Experiment(site, design.name, (), None, variants, (), design.variants[0])
        hasher = EvalHasher([folder, plan.project.root], [plan.output_root])
        described = {
            one: Described(one, eval_file(experiment, one.loaded.path), hasher.of(one))
            for one in plan.evals
        }
        super().__init__(experiment, plan, described, plan.slots, Shard(), None)
        self._design = design

    def conclude(self, result: RunResult) -> int:
        ending = Conclusion(
            run_dir=result.run_dir,
            status=result.status,
            summary=result.summary,
            diagnostics=self._plan.diagnostics,
            redact=self._plan.redactor.value,
        )
        return self._design.conclude(ending) or int(result.status != "completed")


def plan_designed(options: DesignedOptions, cwd: Path) -> tuple[Plan, DesignedFiles]:
    options = options.model_copy(update={"run_id": options.run_id or str(uuid.uuid4())})
    plan, design = plan_design(options, cwd, runs_agent=True)
    folder = folder_of(options.request.path)
    evals = [one for one in plan.evals if one.stimuli or one.planned.failure]
    if not evals:
        why = "check --tag and --stimulus" if plan.evals else "no stimulus has a check to compare"
        raise TrialrunError(f"there is nothing to run; {why}")
    plan = replace(plan, evals=tuple(evals), kind="experiment", by_variant=True)
    if options.changed_since:
        plan = keep_changed(plan, options.changed_since, folder)
    plan = finish_plan(add_reporters(plan, cwd))
    files = DesignedFiles(design, plan, folder)
    # The sides take turns, so that a slow spell or a budget's stop falls on both alike.
    in_turns = sorted(plan.slots, key=lambda one: (one.index, one.stimulus.work.item.stimulus.name))
    slots = tuple(replace(one, fields=files.fields(one)) for one in in_turns)
    return replace(plan, slots=slots), files
