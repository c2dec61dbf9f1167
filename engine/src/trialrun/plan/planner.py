"""Building a plan, one eval at a time."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from trialrun.base.redaction import Redactor
from trialrun.inputs.documents.params import parse_flags, sidecar_of
from trialrun.inputs.plugins import Configurer, new_plugins
from trialrun.inputs.plugins.loading import load_listed
from trialrun.inputs.project import Project
from trialrun.inputs.project.defaults import how_to_name_an_agent
from trialrun.inputs.spec.checks import check_executor, check_spec, executor_of
from trialrun.inputs.spec.dependencies import dependencies_of
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun.model import defaults
from trialrun.plan.backends import check_backend, choose_backend
from trialrun.plan.containers import check_containers
from trialrun.plan.inputs import inputs_of
from trialrun.plan.model import EvalPlan, NothingChanged, Plan, Slot, StimulusPlan, id_stem
from trialrun.plan.options import EvalOptions
from trialrun.plan.reporters import choose_reporters
from trialrun.plan.selection import select
from trialrun.plan.services import check_services
from trialrun.plan.sources import load_specs, new_loader
from trialrun.plan.stimuli import StimulusPlanner
from trialrun.plan.workspaces import assign_workspaces, check_in_place
from trialrun.record.names import RESERVED_EVAL_NAMES, sanitise
from trialrun_core import EvalScope, PlannedEval, Stimulus, TrialrunError
from trialrun_core.loader import kinds
from trialrun_core.spec import ExecutorSpec


def plan_eval(options: EvalOptions, cwd: Path) -> Plan:
    """Raises `TrialrunError` for what stops the whole run. Other problems fail their own eval."""
    if options.only_failed:
        from trialrun.plan.failed import with_earlier_flags

        options = with_earlier_flags(options, cwd)
    selection = select(options, cwd)
    plan = new_plan(options, selection.project, selection.plugin_base, cwd)
    plan = replace(plan, tags=selection.tags, metadata=selection.metadata)
    specs = load_specs(plan, new_loader(plan, selection.plugin_base), selection.paths, cwd)
    if options.only_failed:
        from trialrun.plan.failed import keep_failed

        plan = keep_failed(plan, specs)
    for loaded in specs:
        if (options.eval_spec and not options.only_failed) or any(
            _selected(plan, loaded, loaded.resolve(one)) for one in loaded.spec.stimuli
        ):
            plan = add_eval(plan, loaded)
    if not any(one.stimuli or one.planned.failure for one in plan.evals):
        raise TrialrunError(
            "no stimulus matches the filter; check --tag, --stimulus or the suite's filter"
        )
    if options.changed_since:
        plan = keep_changed(plan, options.changed_since, selection.plugin_base)
    return finish_plan(add_reporters(plan, selection.plugin_base))


def add_reporters(plan: Plan, plugin_base: Path) -> Plan:
    chosen = choose_reporters(plan.configurer.plugins, plan.project, plan.options, plugin_base)
    return replace(plan, reporters=tuple(chosen))


def keep_changed(plan: Plan, ref: str, folder: Path) -> Plan:
    """An eval that cannot be planned stays, since the change may be what broke it."""
    from trialrun.plan.changed import Changes

    changes, shared = Changes(ref, folder), _shared_inputs(plan)
    evals = [
        one
        for one in plan.evals
        if one.planned.failure
        or changes.touch([*one.inputs, *shared, sidecar_of(one.loaded.path)], plan.output_root)
        or changes.touch_any(dependencies_of(one.loaded), plan.output_root)
    ]
    if not evals:
        raise NothingChanged(f"No eval's spec, fixtures or skills changed since {ref}.")
    paths = {one.planned.eval_file_path for one in evals}
    evals = [one for one in plan.evals if one.planned.eval_file_path in paths]  # In each variant.
    kept = (one for one in plan.diagnostics if one.scope and one.scope.eval_file_path in paths)
    return replace(plan, evals=tuple(evals), diagnostics=tuple(kept))


def _shared_inputs(plan: Plan) -> list[Path]:
    # A reporter has no say in the results.
    given = [one for one in plan.configurer.plugins.given if one.kind is not kinds.REPORTER]
    local = [path for one in given for path in (one.path, *one.files)]
    return [path for path in (plan.project.file, *local) if path]


def new_plan(options: EvalOptions, project: Project, plugin_base: Path, cwd: Path) -> Plan:
    plugins = new_plugins(options.via)
    flags = {kinds.EXECUTOR: options.executor_plugin, kinds.GRADER: options.grader_plugin}
    load_listed(plugins, project, {**flags, kinds.PROVIDER: ()}, plugin_base)
    redactor = Redactor(project.config.secrets.names, project.config.secrets.allow)
    redactor.learn_variables(parse_flags(options.param))
    redactor.learn(project.config.environments)
    plan = Plan(
        options=options,
        project=project,
        configurer=Configurer(plugins),
        redactor=redactor,
        output_root=options.output_dir or project.results_dir_for("results", cwd),
    )
    return replace(plan, backend=choose_backend(plan, plugin_base, cwd))


def _selected(plan: Plan, loaded: LoadedSpec, stimulus: Stimulus) -> bool:
    if plan.only is not None and (loaded.spec.name, stimulus.name) not in plan.only:
        return False
    name, globs = stimulus.name, plan.options.stimulus
    named = not globs or any(name == glob or fnmatchcase(name, glob) for glob in globs)
    return named and plan.tags.keeps(stimulus.tags)


def add_eval(
    plan: Plan, loaded: LoadedSpec, variant: str = "main", *, runs_agent: bool = True
) -> Plan:
    """Add one `EvalPlan` for each model. `runs_agent` is false where evidence is replayed."""
    options, spec, configurer = plan.options, loaded.spec, plan.configurer
    checked = check_spec(
        loaded, configurer, will_run=runs_agent, threshold_given=options.threshold is not None
    )
    chosen = [one for one in checked if _selected(plan, loaded, one.stimulus)]
    if sanitise(spec.name).lower() in RESERVED_EVAL_NAMES:
        loaded.site.at("name").error(
            "reserved-eval-name", "a result file has this name", "rename it"
        )
    executor = _executor(plan, loaded, warn=runs_agent)
    agent = None
    if runs_agent and chosen:
        agent = check_executor(
            executor, loaded.site_of_default("executor"), configurer, will_run=True
        )
    planner = StimulusPlanner(plan, loaded, executor, variant)
    _learn_secrets(plan, loaded, executor)

    models: Sequence[str | None] = options.model or (spec.defaults.model,)
    by_model = {
        model: [planner.plan(one, model, agent and agent.item) for one in chosen]
        for model in models
    }
    _check_run(plan, loaded, by_model[models[0]])
    check_backend(plan, loaded, agent and agent.item, by_model[models[0]])
    check_containers(plan, loaded, agent and agent.item, by_model[models[0]])
    for stimuli in by_model.values():
        check_services(plan, loaded.site, agent, stimuli)
    # An eval that is filtered out whole is not judged.
    diagnostics = loaded.diagnostics if chosen or not checked else []
    diagnostics = [*diagnostics, *loaded.problems_of(one.stimulus for one in chosen)]
    errors = [one for one in diagnostics if one.severity == "error"]
    evals, found = list(plan.evals), list(plan.diagnostics)
    for model, stimuli in by_model.items():
        scope = EvalScope(
            eval_name=spec.name, eval_file_path=str(loaded.path), variant=variant, model=model
        )
        if model == models[0]:
            shown = errors if options.skip_validate else diagnostics
            found += [one.model_copy(update={"scope": scope}) for one in shown]
        stimuli = [] if errors else stimuli
        running = [one.work.item.stimulus.name for one in stimuli if not one.skip_reason]
        skipped = [one.work.item.stimulus.name for one in stimuli if one.skip_reason]
        planned = PlannedEval(
            **dict(scope),
            planned_stimulus_count=len(running),
            input_stimulus_count=loaded.stimulus_count,
            planned_stimulus_names=tuple(running),
            skipped_stimulus_count=len(skipped),
            skipped_stimulus_names=tuple(skipped),
            runs=options.runs or spec.defaults.runs or 1,
            threshold=planner.threshold,
            failure="\n".join(map(str, errors)) or None,
            eval_description=spec.description,
            judge_model=options.judge_model or spec.defaults.judge_model,
            environment=spec.environment,
            executor_name=executor.name,
        )
        inputs = tuple(inputs_of(loaded, stimuli))
        evals.append(EvalPlan(plan.redactor.model(planned), loaded, tuple(stimuli), inputs))
    runs_agents = plan.runs_agents or runs_agent
    return replace(plan, evals=tuple(evals), diagnostics=tuple(found), runs_agents=runs_agents)


def _executor(plan: Plan, loaded: LoadedSpec, *, warn: bool) -> ExecutorSpec:
    own, given = executor_of(loaded.spec), plan.options.executor
    if given and not (own and own.name == given):
        return ExecutorSpec(name=given)
    if own is None and warn and not loaded.site.has_errors():
        message = f"no executor is named, so it is {defaults.EXECUTOR}"
        hint = how_to_name_an_agent(plan.configurer.plugins.names(kinds.EXECUTOR))
        loaded.site.at("defaults").warn("executor-default", message, hint)
    return own or ExecutorSpec(name=defaults.EXECUTOR)


def _learn_secrets(plan: Plan, loaded: LoadedSpec, executor: ExecutorSpec) -> None:
    for name, values in loaded.params.items():
        for value in values:
            plan.redactor.learn_variables({name: value})
    spec = loaded.spec
    for owner in loaded.levels:
        settings: list[Any] = [entry.config for entry in owner.graders]
        plan.redactor.learn([*settings, owner.environment and owner.environment.to_dict()])
    plan.redactor.learn([executor.config, spec.defaults.to_dict()])


def _check_run(plan: Plan, loaded: LoadedSpec, stimuli: Sequence[StimulusPlan]) -> None:
    """What lint cannot know, since it depends on the flags or this machine."""
    running = [one for one in stimuli if not one.skip_reason]
    for one in running if plan.options.in_place else ():
        check_in_place(one.work, loaded.site_of(one.work.item.stimulus))
    judged = next((one.work for one in running if one.judge_calls or one.user_models), None)
    # A remote worker checks its own keys, when it joins.
    if judged and not (plan.backend and plan.backend.info.remote):
        from trialrun.stages import judging
        from trialrun.stages.judging.settings import settings_of

        if problem := judging.check(settings_of(judged), plan.configurer.plugins):
            if not any(one.judge_calls for one in running):
                why = problem.removeprefix("cannot judge: ")
                problem = f"user.persona is played through the judge's provider: {why}"
            loaded.site_of_default("judge_provider").error("judge-unavailable", problem)
    if stimuli and not running:
        loaded.site.warn(
            "executor-skip-all", f"every stimulus is skipped: {stimuli[0].skip_reason}"
        )


def finish_plan(plan: Plan) -> Plan:
    """List the trials, in the order of their ids."""
    slots = []
    for one in plan.evals:
        for stimulus in one.stimuli:
            item = stimulus.work.item
            stem, width = id_stem(item), len(str(item.total_trials - 1))
            indexes = range(item.total_trials)
            slots += [Slot(f"{stem}-{n:0{width}}", one, stimulus, n) for n in indexes]
    plan = replace(plan, slots=tuple(sorted(slots, key=lambda slot: slot.id)))
    return replace(
        plan,
        slots=tuple(assign_workspaces(plan)),
        diagnostics=(*plan.project.warnings, *plan.configurer.plugins.notices, *plan.diagnostics),
        inputs=(*plan.inputs, *_shared_inputs(plan)),
    )
