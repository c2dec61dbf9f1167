"""`trialrun lint`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from trialrun.cli import flags
from trialrun.model import defaults


def command(
    path: Annotated[
        Path | None,
        Argument(help="A skill, or a folder of skills. [default: the current folder, without -e]"),
    ] = None,
    eval_spec: flags.Specs = None,
    strict: Annotated[bool, Option("--strict", help="Fail on warnings too.")] = False,
    param: flags.Param = None,
    known_domains: Annotated[
        Path | None, Option(metavar="FILE", help="Fail on a skill's URL that is not listed here.")
    ] = None,
    allowed_external_deps: Annotated[
        Path | None, Option(metavar="FILE", help="Warn of scripts and tools not listed here.")
    ] = None,
    format: Annotated[
        str, Option(metavar="NAME", help="text, json, sarif, or a lint reporter plugin's name.")
    ] = defaults.LINT_REPORTER,
    grader_plugin: flags.GraderPlugin = None,
    executor_plugin: flags.ExecutorPlugin = None,
    lint_reporter_plugin: Annotated[
        list[str] | None,
        Option(metavar="PLUGIN", help="Add formats, by name, package, module or path. Repeatable."),
    ] = None,
    eval_plugin: flags.EvalPlugin = None,
    via: flags.Via = None,
    verbose: flags.Verbose = False,
) -> None:
    """Check specs and skills without running them.

    Exits 1 on an error, or with --strict on a warning.

    \b
    Example:
      trialrun lint skills/ -e evals/ --strict
    """
    from trialrun.base.text import storable
    from trialrun.commands.lint.linter import LintOptions, lint
    from trialrun.inputs.documents.params import parse_flags
    from trialrun_core.loader import kinds

    specs = list(eval_spec or ())
    if path and path.suffix in (".yaml", ".yml") and not path.is_dir():
        specs, path = [*specs, path], None
    if path is None and (known_domains or allowed_external_deps or not specs):
        path = Path()
    options = LintOptions(
        specs=[Path(os.path.abspath(spec)) for spec in specs],
        skills=path and Path(os.path.abspath(path)),
        params=parse_flags(tuple(param or ())),
        plugins={
            kinds.GRADER: grader_plugin or (),
            kinds.EXECUTOR: executor_plugin or (),
            kinds.LINT_REPORTER: lint_reporter_plugin or (),
        },
        eval_plugin=eval_plugin,
        via=via,
        known_domains=known_domains,
        allowed_external_deps=allowed_external_deps,
        format=format,
        strict=strict,
        verbose=verbose,
    )
    text, passed = lint(options, Path.cwd())
    if text:
        print(storable(text).removesuffix("\n"))
    raise Exit(int(not passed))
