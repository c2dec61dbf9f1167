"""`trialrun oracle`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from trialrun.cli import flags


def command(
    eval_spec: flags.Specs = None,
    stimulus: Annotated[
        str | None, Option(metavar="NAME", help="[default: each that has a golden input]")
    ] = None,
    no_golden_input: Annotated[
        bool, Option("--no-golden-input", help="Check that the graders fail when nothing is done.")
    ] = False,
    param: flags.Param = None,
    skip_grade: Annotated[
        bool, Option("--skip-grade", help="Apply the golden inputs, and do not grade.")
    ] = False,
    workspace: Annotated[
        Path | None, Option(metavar="DIR", help="Work in this folder, and keep it.")
    ] = None,
    keep_workspace: Annotated[
        bool, Option("--keep-workspace", help="Keep each workspace, and print its path.")
    ] = False,
    diff_output: Annotated[
        Path | None, Option(metavar="FILE", help="Write what the golden inputs changed here.")
    ] = None,
    judge_model: flags.JudgeModel = None,
    judge_reasoning_effort: flags.JudgeEffort = None,
    workers: flags.Workers = None,
    max_cost: flags.MaxCost = None,
    max_total_tokens: flags.MaxTotalTokens = None,
    backend: flags.Backend = None,
    backend_args: flags.BackendArgs = None,
    output: Annotated[
        str | None,
        Option(metavar="jsonl|atif", help="Print records, or the trajectory, on stdout."),
    ] = None,
    output_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Keep a run folder here.")
    ] = None,
    run_id: flags.RunId = None,
    grader_plugin: flags.GraderPlugin = None,
    reporter_plugin: flags.ReporterPlugin = None,
    eval_plugin: flags.EvalPlugin = None,
    via: flags.Via = None,
    verbose: flags.Verbose = False,
) -> None:
    """Check that graders pass the golden answer, and fail without it.

    No agent runs. Exits 1 on a failure or an error.

    \b
    Example:
      trialrun oracle -e eval.yaml && trialrun oracle -e eval.yaml --no-golden-input
    """
    from trialrun.commands.oracle.planning import OracleOptions
    from trialrun.commands.oracle.start import run_oracle
    from trialrun.plan.options import EvalOptions
    from trialrun.run.reporting.output import check_format
    from trialrun_core import TrialrunError

    check_format(output)
    if not eval_spec:
        raise TrialrunError("name the spec to check with -e")
    options = EvalOptions.of(
        eval_spec=eval_spec,
        param=param,
        skip_grade=skip_grade,
        judge_model=judge_model,
        judge_reasoning_effort=judge_reasoning_effort,
        workers=workers,
        backend=backend,
        backend_args=backend_args,
        run_id=run_id,
        output_dir=output_dir,
        max_cost=max_cost,
        max_total_tokens=max_total_tokens,
        reporter_plugin=reporter_plugin,
        grader_plugin=grader_plugin,
        eval_plugin=eval_plugin,
        via=via,
        verbose=verbose,
    )
    own = OracleOptions(
        stimulus=stimulus,
        baseline=no_golden_input,
        output=output,
        workspace=workspace and Path(os.path.abspath(workspace)),
        keep_workspace=keep_workspace,
        diff_output=diff_output,
    )
    raise Exit(run_oracle(options, own, Path.cwd()))
