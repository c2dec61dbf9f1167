"""`trialrun lint`."""

from pathlib import Path
from typing import Annotated

import typer

from trialrun.cli import flags


def command(
    eval_spec: flags.Specs = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    param: flags.Param = None,
    grader_plugin: flags.GraderPlugin = None,
    executor_plugin: flags.ExecutorPlugin = None,
) -> None:
    """Check specs without running them."""
    from trialrun.plan.selection import folder_of
    from trialrun.plugins import Configurer, new_plugins
    from trialrun.plugins.loading import load_listed
    from trialrun.project import find_project
    from trialrun.project.discovery import expand_paths
    from trialrun.spec.checks import check_executor, check_spec, executor_of
    from trialrun.spec.loading import load_spec
    from trialrun.spec.params import parse_flags
    from trialrun_core.loader import kinds

    paths = [Path(path).absolute() for path in eval_spec or ()]
    base = folder_of(paths[0])
    project, configurer, failed = find_project(base), Configurer(new_plugins()), False
    given = {kinds.GRADER: grader_plugin or (), kinds.EXECUTOR: executor_plugin or ()}
    load_listed(configurer.plugins, project, given, base)
    for path in expand_paths(paths, project):
        loaded = load_spec(path, find_project(path.parent), parse_flags(tuple(param or ())))
        check_spec(loaded, configurer)
        if executor := executor_of(loaded.spec):
            check_executor(
                executor, loaded.site.at("defaults", "executor"), configurer, will_run=False
            )
        print("\n".join(map(str, loaded.diagnostics)) or f"{path} is valid")
        failed |= any(strict or one.severity == "error" for one in loaded.diagnostics)
    raise typer.Exit(int(failed))
