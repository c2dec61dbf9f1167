"""Planning specs whose agent will not run."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from trialrun.base.text import shorten
from trialrun.inputs.documents.site import InvalidInput
from trialrun.inputs.documents.validation import near_miss
from trialrun.plan.designs import DesignedOptions, plan_design
from trialrun.plan.model import Plan
from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import add_eval, new_plan
from trialrun.plan.selection import select
from trialrun.plan.sources import load_specs, new_loader


def plan_without_agent(
    options: EvalOptions,
    cwd: Path,
    experiment: Path | None = None,
    *,
    asks_judges: bool = True,
    starts_containers: bool = True,
) -> tuple[Plan, Path]:
    """Also returns where plugins' paths resolve from. Any error raises `InvalidInput`."""
    if isinstance(options, DesignedOptions):
        return _checked(plan_design(options, cwd, runs_agent=False)[0]), cwd
    selection = select(options, cwd)
    base = experiment.parent if experiment else selection.plugin_base
    plan = new_plan(options, selection.project, base, cwd)
    plan = replace(plan, asks_judges=asks_judges, starts_containers=starts_containers)
    plan, loader = replace(plan, metadata=selection.metadata), new_loader(plan, base)
    if experiment is None:
        for loaded in load_specs(plan, loader, selection.paths, cwd):
            plan = add_eval(plan, loaded, runs_agent=False)
    else:
        from trialrun.inputs.experiment.definition import load_experiment
        from trialrun.inputs.experiment.variants import apply_variant

        definition = load_experiment(experiment)
        given = options.model_dump(mode="json", exclude_defaults=True)
        plan = replace(plan, invocation={**given, "file": str(experiment)})
        for name, variant in definition.variants.items():
            for loaded in load_specs(plan, loader, selection.paths, cwd):
                apply_variant(definition, variant, loaded)
                plan = add_eval(plan, loaded, name, runs_agent=False)
    return _checked(plan), base


def _checked(plan: Plan) -> Plan:
    found = {str(one): plan.redactor.model(one) for one in plan.diagnostics}.values()
    if errors := [one for one in found if one.severity == "error"]:
        raise InvalidInput(errors)
    diagnostics = *plan.project.warnings, *plan.configurer.plugins.notices, *found
    return replace(plan, diagnostics=diagnostics)


def no_such_stimulus(name: str, known: Iterable[str]) -> str:
    near = near_miss(name, known)
    hint = f'did you mean "{near}"?' if near else "check -e and --param"
    return f'the spec has no stimulus "{shorten(name, 100)}"; {hint}'
