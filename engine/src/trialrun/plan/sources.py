"""Loading the specs of a run, from files or from an eval provider."""

from collections.abc import Sequence
from pathlib import Path

from trialrun.inputs.documents.params import parse_flags
from trialrun.inputs.documents.site import InvalidInput
from trialrun.inputs.project import Project, find_project
from trialrun.inputs.spec.checks import check_spec
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun.inputs.spec.providing import SpecLoader
from trialrun.plan.model import Plan
from trialrun.plan.selection import folder_of


def new_loader(plan: Plan, plugin_base: Path) -> SpecLoader:
    """It asks an eval provider once, however often the specs are loaded."""
    plugins, provider = plan.configurer.plugins, plan.options.eval_plugin
    return SpecLoader(plugins, plan.project, provider, plugin_base, plan.tags)


def load_specs(
    plan: Plan, loader: SpecLoader, paths: Sequence[Path], cwd: Path
) -> list[LoadedSpec]:
    """Raises `InvalidInput` if any has an error that stops the whole run."""
    params, projects, specs = parse_flags(plan.options.param), dict[Path, Project](), []
    for path in loader.expand(paths, plan.project, params):
        if (folder := folder_of(path)) not in projects:
            projects[folder] = find_project(folder)
        # A spec that is named outright takes params and environments from its own project.
        near = [projects[folder]] if plan.options.eval_spec else []
        project = next((one for one in (*near, plan.project) if one.file), None)
        specs += loader.load(path, project or find_project(cwd), params)
    refuse_fatal(plan, specs)
    return specs


def refuse_fatal(plan: Plan, specs: Sequence[LoadedSpec]) -> None:
    if any(loaded.fatal for loaded in specs):
        for loaded in specs:  # So that one attempt shows all that is wrong.
            check_spec(loaded, plan.configurer)
        found = {str(one): one for loaded in specs for one in loaded.diagnostics}
        raise InvalidInput([one for one in found.values() if one.severity == "error"])
