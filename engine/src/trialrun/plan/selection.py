"""Which specs a run is about: `-e`, `--suite` or `--tag`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from trialrun.inputs.documents.site import InvalidInput
from trialrun.inputs.documents.validation import near_miss
from trialrun.inputs.project import Project, find_project
from trialrun.inputs.project.discovery import discover, match_specs
from trialrun.inputs.project.tags import TagFilter
from trialrun.plan.options import EvalOptions
from trialrun_core import TrialrunError
from trialrun_core.models import freeze


class Selection(NamedTuple):
    project: Project
    paths: list[Path]
    tags: TagFilter
    plugin_base: Path
    """Where a relative path in a `--*-plugin` flag resolves from."""
    metadata: Mapping[str, Any]


def folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def select(options: EvalOptions, cwd: Path) -> Selection:
    tags = TagFilter.parse(options.tag)
    if options.suite and (options.eval_spec or options.tag):
        raise TrialrunError("--suite chooses the specs and tags itself; drop -e and --tag")
    if options.eval_plugin and not options.eval_spec:
        raise TrialrunError(
            "--eval-plugin needs -e, to name what the provider reads; it cannot go with --suite"
        )
    if options.eval_spec:
        base = folder_of(options.eval_spec[0])
        project = find_project(base)
        return Selection(project, list(options.eval_spec), tags, base, project.config.metadata)
    if not (options.suite or options.tag or options.changed_since):
        raise TrialrunError("say what to run: -e SPEC_OR_FOLDER, --suite NAME or --tag KEY=VALUE")

    project = find_project(options.work_dir or cwd)
    base = options.skill_dir or options.work_dir or cwd
    metadata, patterns = project.config.metadata, None
    if options.suite:
        if options.suite in project.faulty_suites:
            raise InvalidInput(project.faulty_suites[options.suite])
        suite = project.config.suites.get(options.suite)
        if suite is None:
            near, names = (
                near_miss(options.suite, project.config.suites),
                ", ".join(project.config.suites),
            )
            hint = f'did you mean "{near}"?' if near else f"it has: {names or 'none'}"
            where = project.file or f"a .trialrun.yaml at or above {project.root}"
            raise TrialrunError(f'no suite "{options.suite}" in {where}; {hint}')
        tags, patterns = TagFilter(suite.filter or {}), suite.evals
        metadata = freeze({**metadata, **suite.metadata})

    if patterns:
        matches = {pattern: match_specs(project.root, pattern) for pattern in patterns}
        paths = sorted({path for found in matches.values() for path in found})
        missing = [one for one, found in matches.items() if not found and not one.startswith("!")]
        for pattern in missing if paths and project.site else ():
            assert project.site
            here = project.site.at("suites", options.suite or "", "evals", patterns.index(pattern))
            here.warn("discovery-error", f'"{pattern}" matches no file')
    else:
        paths = discover(project)
    if not paths:
        looked = ", ".join(patterns or project.config.paths.evals)
        raise TrialrunError(f"found no specs in {looked} under {project.root}; see paths.evals")
    return Selection(project, paths, tags, base, metadata)
