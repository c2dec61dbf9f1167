"""`trialrun experiment`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Context, Option

from trialrun.cli import flags

if TYPE_CHECKING:
    from trialrun.commands.experiment.planning import ExperimentPlan

app = typer.Typer(no_args_is_help=True)
RequirePass = Annotated[bool, Option(help="Exit 1 if any variant fails, the baseline too.")]


@app.callback()
def _group() -> None:
    """Run variants of evals side by side, and merge shards.

    \b
    Example:
      trialrun experiment run experiment.yaml --compare
    """


@app.command()
def run(
    context: Context,
    file: Annotated[Path, Argument(metavar="FILE", help="The experiment file.")],
    variant: Annotated[str | None, Option(metavar="NAME", help="Run only this variant.")] = None,
    eval_filter: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Run only these of its evals. Repeatable.")
    ] = None,
    param: flags.Param = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the plan and the change that it can detect.")
    ] = False,
    compare: Annotated[
        bool, Option("--compare", help="Compare with the baseline afterwards.")
    ] = False,
    judge: Annotated[
        bool, Option("--judge", help="With --compare, also have the evals' judge rate pairs.")
    ] = False,
    judge_model: Annotated[
        str | None, Option(metavar="NAME", help="With --compare, also judge the trials in pairs.")
    ] = None,
    judge_reasoning_effort: flags.JudgeEffort = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Run one share of the trials.")] = None,
    shard_strategy: Annotated[
        str | None,
        Option(metavar="NAME", help="round-robin (the default), by-stimulus, or a plugin."),
    ] = None,
    workers: flags.Workers = None,
    max_retries: flags.MaxRetries = None,
    ignore_limits: flags.IgnoreLimits = False,
    max_cost: flags.MaxCost = None,
    max_total_tokens: flags.MaxTotalTokens = None,
    fail_fast: flags.FailFast = False,
    reuse: flags.Reuse = None,
    reuse_max_age: flags.ReuseMaxAge = None,
    require_pass: RequirePass = False,
    run_id: flags.RunId = None,
    output_dir: flags.OutputDir = None,
    workspace: flags.Workspace = None,
    backend: flags.Backend = None,
    backend_args: flags.BackendArgs = None,
    shutdown_timeout: flags.ShutdownTimeout = None,
    grader_plugin: flags.GraderPlugin = None,
    executor_plugin: flags.ExecutorPlugin = None,
    reporter_plugin: flags.ReporterPlugin = None,
    eval_plugin: flags.EvalPlugin = None,
    via: flags.Via = None,
    view: flags.View = False,
    verbose: flags.Verbose = False,
) -> None:
    """Run each eval under each variant.

    Errors exit 1. A failed verdict does not, since a baseline is meant to fail.

    \b
    Example:
      trialrun experiment run experiment.yaml --shard 1/4 --run-id nightly
    """
    from trialrun.cli.ending import announce, leave, show_plan
    from trialrun.cli.viewing import viewing
    from trialrun.commands.experiment.comparing import comparison, size_warning
    from trialrun.commands.experiment.planning import ExperimentOptions, plan_experiment
    from trialrun.run.start import start_run
    from trialrun_core import TrialrunError

    if (judge_model or judge_reasoning_effort) and not compare:
        raise TrialrunError("--judge-model and --judge-reasoning-effort are for --compare; add it")
    if judge and not compare:
        raise TrialrunError("--judge is for --compare; add it")
    own = ("dry_run", "view", "compare", "judge", "judge_model", "judge_reasoning_effort")
    given, cwd = (
        {name: value for name, value in context.params.items() if name not in own},
        Path.cwd(),
    )
    planned = plan_experiment(ExperimentOptions.of(**given), cwd)
    if compare and (shard or variant):
        print("warning: --compare needs every trial, so it is skipped here", file=sys.stderr)
        compare = False
    compare_in = None
    if compare:
        compare_in = comparison(planned.plan, judge_model, judge_reasoning_effort, judged=judge)
    if dry_run:
        show_plan(planned.plan, _notes(planned))
    if planned.run_dir and planned.run_dir.is_dir() and any(planned.run_dir.iterdir()):
        raise TrialrunError(f"{planned.run_dir} is not empty; resume it, or use another --run-id")
    if warning := size_warning(planned):
        print(f"warning: {warning}", file=sys.stderr)

    with viewing(view) as show:
        result = start_run(
            planned.plan,
            cwd,
            owns_process=True,
            run_dir=planned.run_dir,
            sidecars=planned.files,
            on_start=partial(announce, show=show),
        )
        if shard and result.status == "completed":
            print("These are one shard's results. `trialrun experiment merge` gives the verdict.")
        if compare_in and result.status == "completed":
            print()
            raise typer.Exit(compare_in(result.run_dir) or result.exit_code)
        leave(result)


def _notes(planned: "ExperimentPlan") -> list[str]:
    from trialrun.commands.experiment.comparing import power_note

    lines = [f"Baseline: {planned.experiment.baseline}"]
    for one in planned.described:
        hashes = f"eval hash {one.hashes.eval}, config hash {one.hashes.config}"
        lines.append(f"{one.plan.planned.variant}, {one.file}: {hashes}")
    return [*lines, power_note(planned)]


@app.command()
def merge(
    folders: Annotated[list[Path], Argument(metavar="DIR", help="Every shard's folder.")],
    output_dir: Annotated[Path, Option("--output-dir", "-o", metavar="DIR", help="A new folder.")],
    require_pass: RequirePass = False,
    via: flags.Via = None,
) -> None:
    """Merge an experiment's shards into one run folder, and give its verdict.

    \b
    Example:
      trialrun experiment merge trialrun-experiment-results/nightly/shard-* -o merged
    """
    from trialrun.commands.experiment.merging import merge_shards

    result = merge_shards(folders, output_dir, require_pass=require_pass, via=via)
    if result.summary.stop_reason:
        print(f"error: {result.summary.stop_reason}; merge again", file=sys.stderr)
    raise typer.Exit(result.exit_code)
