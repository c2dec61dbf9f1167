"""`trialrun grade`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

from trialrun.cli import flags

_PLACES = ("run_dir", "workspace", "artifact_dir", "assets_dir", "diff_file")


def command(
    context: Context,
    eval_spec: flags.Specs = None,
    run_dir: Annotated[
        Path | None,
        Option(metavar="DIR", help="A run folder: its patches, and without stdin its records."),
    ] = None,
    stimulus: Annotated[
        str | None, Option(metavar="NAME", help="The stimulus that ATIF or a session log answers.")
    ] = None,
    param: flags.Param = None,
    workspace: Annotated[
        Path | None, Option(metavar="DIR", help="Grade every trial's files in this folder.")
    ] = None,
    diff_file: Annotated[
        Path | None, Option(metavar="FILE", help="Take this as every trial's diff.")
    ] = None,
    artifact_dir: Annotated[
        Path | None, Option(metavar="DIR", help="The only place to look for executors' artifacts.")
    ] = None,
    assets_dir: Annotated[
        Path | None, Option(metavar="DIR", help="The value of EVALUATE_ASSETS for graders.")
    ] = None,
    judge_model: flags.JudgeModel = None,
    judge_reasoning_effort: flags.JudgeEffort = None,
    threshold: Annotated[
        float | None, Option(metavar="0..1", help="The score that passes.")
    ] = None,
    ignore_limits: flags.IgnoreLimits = False,
    require_pass: flags.RequirePass = True,
    skip_grade: Annotated[
        bool, Option("--skip-grade", help="Only convert, to the form that --output names.")
    ] = False,
    workers: flags.Workers = None,
    max_cost: flags.MaxCost = None,
    max_total_tokens: flags.MaxTotalTokens = None,
    backend: flags.Backend = None,
    backend_args: flags.BackendArgs = None,
    output: Annotated[
        str | None, Option(metavar="jsonl|atif", help="Print records, or trajectories, on stdout.")
    ] = None,
    output_dir: flags.OutputDir = None,
    run_id: Annotated[
        str | None, Option(metavar="ID", help="[default: the input's; a UUID for a new folder]")
    ] = None,
    junit: Annotated[
        bool, Option("--junit", help="Write a JUnit report in the new run folder.")
    ] = False,
    grader_plugin: flags.GraderPlugin = None,
    executor_plugin: flags.ExecutorPlugin = None,
    reporter_plugin: flags.ReporterPlugin = None,
    eval_plugin: flags.EvalPlugin = None,
    via: flags.Via = None,
    verbose: flags.Verbose = False,
) -> None:
    """Grade saved trajectories again, without the agent.

    Reads records, ATIF or session logs from stdin, or the records of --run-dir. With --run-dir
    or --output-dir, it writes a new run folder. The verdict and exit code are those of eval.

    \b
    Example:
      trialrun grade -e eval.yaml --run-dir trialrun-results/RUN
    """
    from trialrun.cli.ending import announce
    from trialrun.commands.grade.replays import GivenPaths
    from trialrun.commands.grade.start import regrade
    from trialrun.run.reporting.output import check_format

    check_format(output)
    given = {k: v for k, v in context.params.items() if k not in ("stimulus", "output")}
    paths = {name: Path(os.path.abspath(path)) for name in _PLACES if (path := given.pop(name))}
    raise Exit(regrade(given, GivenPaths(**paths), stimulus, output, Path.cwd(), announce))
