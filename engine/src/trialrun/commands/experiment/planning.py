"""Planning an experiment: each eval once for each variant."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from trialrun.commands.experiment.files import Described, ExperimentFiles, shard_key
from trialrun.commands.experiment.hashes import EvalHasher
from trialrun.commands.experiment.shards import Shard, select_shard
from trialrun.inputs.documents.site import InvalidInput, distinct
from trialrun.inputs.experiment.definition import Experiment, load_experiment
from trialrun.inputs.experiment.variants import apply_variant, check_drift, eval_file
from trialrun.inputs.project import find_project
from trialrun.inputs.project.discovery import match_specs
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun.inputs.spec.providing import SpecLoader
from trialrun.model import defaults
from trialrun.plan.model import Plan, Slot
from trialrun.plan.options import AbsolutePath, EvalOptions, Strings
from trialrun.plan.planner import add_eval, add_reporters, finish_plan, new_plan
from trialrun.plan.sources import load_specs, new_loader
from trialrun_core import TrialrunError
from trialrun_core.shards import ShardItem


class ExperimentOptions(EvalOptions):
    file: AbsolutePath
    variant: str | None = None
    eval_filter: Strings = ()
    shard: str | None = None
    shard_strategy: str | None = None
    require_pass: bool = False  # A baseline is meant to fail.


@dataclass(frozen=True)
class ExperimentPlan:
    experiment: Experiment
    plan: Plan
    described: Sequence[Described]
    files: ExperimentFiles
    run_dir: Path | None
    """Fixed for a shard."""


def plan_experiment(options: ExperimentOptions, cwd: Path) -> ExperimentPlan:
    experiment, folder = load_experiment(options.file), options.file.parent
    _check_options(options, experiment)
    project = find_project(folder)
    settled = {
        "run_id": options.run_id or str(uuid.uuid4()),
        "workers": options.workers or experiment.workers,
        "output_dir": options.output_dir or project.results_dir_for("experiment-results", cwd),
    }
    options = options.model_copy(update=settled)
    plan = replace(
        new_plan(options, project, folder, cwd),
        kind="experiment",
        by_variant=True,
        metadata=project.config.metadata,
        inputs=(options.file,),
    )
    loader = new_loader(plan, folder)

    # Every variant is checked, even if only one is to run.
    paths = _eval_paths(experiment, options.eval_filter, loader)
    specs: dict[str, list[LoadedSpec]] = {}
    for name, variant in experiment.variants.items():
        specs[name] = load_specs(plan, loader, paths, cwd)
        for loaded in specs[name]:
            apply_variant(experiment, variant, loaded)
            plan.redactor.learn(variant.environment)
    if len({loaded.path for loaded in specs[experiment.baseline]}) < len(
        specs[experiment.baseline]
    ):
        raise TrialrunError("in an experiment, each provided eval needs a filePath of its own")
    for same_eval in zip(*specs.values(), strict=True):
        check_drift(experiment, dict(zip(specs, same_eval, strict=True)))
    if experiment.site.has_errors():
        raise InvalidInput(distinct(experiment.site.found))
    for name, own in specs.items():
        for loaded in own if options.variant in (None, name) else ():
            plan = add_eval(plan, loaded, name)

    hasher = EvalHasher([folder, project.root], [plan.output_root])
    described = [
        Described(one, eval_file(experiment, one.loaded.path), hasher.of(one)) for one in plan.evals
    ]
    _warn_of_idle_variants(experiment, described)
    unique = {str(one): one for one in [*experiment.site.found, *plan.diagnostics]}
    plan = finish_plan(add_reporters(replace(plan, diagnostics=tuple(unique.values())), folder))

    by_eval, everything, shard = {one.plan: one for one in described}, plan.slots, Shard()
    if options.shard:
        items = [_shard_item(slot, by_eval[slot.eval].file) for slot in everything]
        strategy = options.shard_strategy or defaults.SHARD_STRATEGY
        shard, keys = select_shard(options.shard, strategy, items, plan.configurer.plugins, folder)
        own_slots = (
            slot for slot, item in zip(everything, items, strict=True) if item.shard_key in keys
        )
        plan = replace(plan, slots=tuple(own_slots), is_shard=True)
    files = ExperimentFiles(experiment, plan, by_eval, everything, shard, options.variant)
    plan = replace(plan, slots=tuple(replace(one, fields=files.fields(one)) for one in plan.slots))
    run_dir = plan.output_root / str(options.run_id) / shard.folder_name if options.shard else None
    return ExperimentPlan(experiment, plan, described, files, run_dir)


def _shard_item(slot: Slot, file: str) -> ShardItem:
    item = slot.stimulus.work.item
    return ShardItem(
        shard_key=shard_key(slot, file),
        variant=item.variant,
        eval_file=file,
        model=item.model,
        stimulus=item.stimulus.name,
        trial_index=slot.index,
        total_trials=item.total_trials,
    )


def _check_options(options: ExperimentOptions, experiment: Experiment) -> None:
    if options.variant is not None and options.variant not in experiment.variants:
        names = ", ".join(experiment.variants)
        raise TrialrunError(f'--variant "{options.variant}": the experiment has {names}')
    if options.shard and not options.run_id:
        raise TrialrunError(
            "--shard needs --run-id, the same for all shards, so that they can be merged"
        )
    if options.shard_strategy and not options.shard:
        raise TrialrunError("--shard-strategy needs --shard")


def _eval_paths(experiment: Experiment, filters: Sequence[str], loader: SpecLoader) -> list[Path]:
    folder = experiment.path.parent

    def matching(pattern: str) -> list[Path]:
        whole = Path(os.path.normpath(folder / pattern))
        return [whole] if loader.may_take(whole) else match_specs(folder, pattern)

    matches = list(map(matching, experiment.evals))
    paths = {path for found in matches for path in found}
    for index, found in enumerate(matches):
        here = experiment.site.at("evals", index)
        if not found:
            (here.warn if paths else here.error)(
                "discovery-error", f"matches no file under {folder}"
            )
    kept: set[Path] = set()
    for pattern in filters:
        if not (own := paths.intersection(matching(pattern))):
            raise TrialrunError(
                f'--eval-filter "{pattern}" matches none of the evals, from {folder}'
            )
        kept |= own
    return sorted(kept or paths)


def _warn_of_idle_variants(experiment: Experiment, described: Sequence[Described]) -> None:
    by_variant: dict[str, list[Described]] = {}
    for one in described:
        by_variant.setdefault(one.plan.planned.variant, []).append(one)

    def root_skills(own: Sequence[Described]) -> bool:
        environments = (one.plan.loaded.spec.environment for one in own)
        return any(environment and environment.skills for environment in environments)

    first_with: dict[tuple[str, ...], str] = {}
    for name in sorted(by_variant, key=lambda name: name != experiment.baseline):
        own, site = by_variant[name], experiment.variants[name].site
        twin = first_with.setdefault(tuple(one.hashes.config for one in own), name)
        if twin != name:
            message = f'"{name}" changes nothing against "{twin}", so any difference is noise'
            site.warn("variant-changes-nothing", message)
        if not root_skills(own) and any(map(root_skills, by_variant.values())):
            works = [stimulus.work for one in own for stimulus in one.plan.stimuli]
            if names := [work.item.stimulus.name for work in works if work.skills]:
                message = f'"{name}" has no skills, yet {", ".join(names[:5])} still gets its own'
                site.warn("variant-still-has-skills", message, "name them at the spec's root")
