"""Planning an experiment that a command plugin designs, in place of an experiment file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from trialrun.inputs.project import Project, find_project
from trialrun.inputs.project.defaults import how_to_name_an_agent
from trialrun.inputs.project.tags import TagFilter
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun.plan.model import Plan
from trialrun.plan.options import AbsolutePath, EvalOptions
from trialrun.plan.planner import add_eval, new_plan
from trialrun.plan.selection import folder_of
from trialrun.plan.sources import load_specs, new_loader
from trialrun_core import Diagnostic, EvalSpec, PluginError, RunStatus, RunSummary, TrialrunError
from trialrun_core.loader import kinds
from trialrun_core.models import JsonMap, SpecModel


class Request(SpecModel):
    """What a command was asked for. It is stored, so that `resume` and `grade` can ask again."""

    path: AbsolutePath
    """The project file is the one at or above it."""
    settings: JsonMap


class DesignedOptions(EvalOptions):
    request: Request


@dataclass(frozen=True, kw_only=True)
class DesignContext:
    """What a command's `design` is given."""

    request: Request
    options: Mapping[str, Any]
    """The flags of `eval`, named as in `EvalKeywords`. Paths are absolute."""
    project: Project
    output_root: Path
    """The folder that holds the run's folder. It is never staged."""


@dataclass(frozen=True, kw_only=True)
class Conclusion:
    """What a design's `conclude` is given, once the run's folder is closed."""

    run_dir: Path
    status: RunStatus
    summary: RunSummary
    diagnostics: Sequence[Diagnostic]
    """The warnings of planning."""
    redact: Callable[[Any], Any]
    """Takes the secrets out of a JSON value."""


class Design(Protocol):
    """An experiment that a command makes up. The same request must give the same design."""

    @property
    def name(self) -> str: ...

    @property
    def variants(self) -> Sequence[str]:
        """The baseline comes first."""

    @property
    def evals(self) -> Sequence[Path]:
        """Each as `-e` takes it."""

    def adapt(self, variant: str, spec: EvalSpec, path: Path) -> EvalSpec | None:
        """The spec as the variant runs it, or None to leave it out."""

    def conclude(self, ending: Conclusion) -> int:
        """Say what the run found, also after a resume or a budget's stop. Returns the exit code."""


def plan_design(options: DesignedOptions, cwd: Path, *, runs_agent: bool) -> tuple[Plan, Design]:
    folder = folder_of(options.request.path)
    project = find_project(folder)
    project = project if project.file else find_project(cwd)
    plan = replace(new_plan(options, project, cwd, cwd), tags=TagFilter.parse(options.tag))
    plan = replace(plan, metadata=project.config.metadata)
    plugins = plan.configurer.plugins
    method = kinds.COMMAND.method(plugins.get(kinds.COMMAND, options.via or ""), "design")
    if method is None:
        raise PluginError(f'command "{options.via}" lacks design(ctx)')
    design: Design = method(
        DesignContext(
            request=options.request,
            options=dict(options),
            project=project,
            output_root=plan.output_root,
        )
    )
    loader = new_loader(plan, cwd)
    for variant in design.variants:
        for loaded in load_specs(plan, loader, design.evals, cwd):
            if spec := design.adapt(variant, loaded.spec, loaded.path):
                _replace_spec(loaded, spec)
            elif not loaded.site.has_errors():
                continue
            if runs_agent and not (options.executor or loaded.spec.defaults.executor):
                hint = how_to_name_an_agent(plugins.names(kinds.EXECUTOR))
                raise TrialrunError(f"no agent is set; {hint}")
            plan = add_eval(plan, loaded, variant, runs_agent=runs_agent)
    unique = {str(one): one for one in plan.diagnostics}
    return replace(plan, diagnostics=tuple(unique.values())), design


def _replace_spec(loaded: LoadedSpec, spec: EvalSpec) -> None:
    """A problem is still reported where its stimulus is written."""
    before = {one.name: one for one in loaded.spec.stimuli}
    pairs: list[tuple[Any, Any]] = [(loaded.spec, spec)]
    pairs += [(before[one.name], one) for one in spec.stimuli if one.name in before]
    for old, new in pairs:
        loaded.remember(new, loaded.site_of(old))
        if old.environment and new.environment:
            loaded.remember(new.environment, loaded.site_of(old.environment))
    loaded.spec = spec
