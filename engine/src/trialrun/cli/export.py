"""`trialrun export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from trialrun.cli import flags


def command(
    exporter: Annotated[
        str, Option(metavar="PLUGIN", help="The exporter, by name, package, module or path.")
    ],
    options: Annotated[
        list[str] | None, Argument(metavar="KEY=VALUE", help="The exporter's options.")
    ] = None,
    eval_spec: flags.Specs = None,
    output_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Where it goes. [default: the exporter's name]")
    ] = None,
    tag: flags.Tag = None,
    param: flags.Param = None,
    grader_plugin: flags.GraderPlugin = None,
    eval_plugin: flags.EvalPlugin = None,
    verbose: Annotated[
        bool, Option("--verbose", help="Show the resolved spec, and all that is written.")
    ] = False,
) -> None:
    """Convert evals to another tool's format.

    Several evals each get a subfolder. What cannot be carried over is a warning.

    \b
    Example:
      trialrun export -e eval.yaml --exporter harbor image=python:3.13
    """
    from trialrun.commands.export.exporting import export
    from trialrun.plan.options import EvalOptions
    from trialrun_core import TrialrunError

    if not eval_spec:
        raise TrialrunError("name the specs to export with -e")
    given = EvalOptions.of(
        eval_spec=eval_spec,
        output_dir=output_dir,
        tag=tag,
        param=param,
        grader_plugin=grader_plugin,
        eval_plugin=eval_plugin,
        verbose=verbose,
        skip_grade=True,  # No judge has to be reachable.
    )
    export(given, exporter, options or (), Path.cwd())
