"""`trialrun eval`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from trialrun.cli import flags

if TYPE_CHECKING:
    from trialrun.plan.options import EvalOptions


def command(
    context: Context,
    eval_spec: flags.Specs = None,
    suite: Annotated[
        str | None, Option(metavar="NAME", help="A suite of the project file.")
    ] = None,
    tag: flags.Tag = None,
    stimulus: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Keep stimuli by name. Repeatable.")
    ] = None,
    changed_since: Annotated[
        str | None, Option(metavar="REF", help="Keep evals whose files differ from a git ref's.")
    ] = None,
    only_failed: Annotated[
        str | None,
        Option(metavar="[RUN]", help="Keep stimuli that failed in a run. [default: the latest]"),
    ] = None,
    param: flags.Param = None,
    skill_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Skills for the stimuli that name none.")
    ] = None,
    stage_skill_evals: Annotated[
        bool, Option("--stage-skill-evals", help="Let the agent see each skill's evals/ folder.")
    ] = False,
    work_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Where to look for the project file.")
    ] = None,
    executor: Annotated[
        str | None, Option("--executor", "--agent", metavar="NAME", help="The agent to evaluate.")
    ] = None,
    model: Annotated[str | None, Option(metavar="A,B", help="Run once with each model.")] = None,
    reasoning_effort: Annotated[
        str | None, Option(metavar="LEVEL", help="The effort, such as low, high or max.")
    ] = None,
    runs: Annotated[int | None, Option(metavar="N", help="Trials of each stimulus.")] = None,
    workers: flags.Workers = None,
    max_retries: flags.MaxRetries = None,
    timeout: Annotated[
        str | None, Option(metavar="DURATION", help="The agent's time for a trial. [default: 2m]")
    ] = None,
    ignore_limits: flags.IgnoreLimits = False,
    max_cost: flags.MaxCost = None,
    max_total_tokens: flags.MaxTotalTokens = None,
    fail_fast: flags.FailFast = False,
    reuse: flags.Reuse = None,
    reuse_max_age: flags.ReuseMaxAge = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the trials and judge calls, and run nothing.")
    ] = False,
    workspace: flags.Workspace = None,
    in_place: Annotated[
        bool, Option("--in-place", help="Let the agent work in --workspace itself.")
    ] = False,
    backend: flags.Backend = None,
    backend_args: flags.BackendArgs = None,
    judge_model: flags.JudgeModel = None,
    judge_reasoning_effort: flags.JudgeEffort = None,
    threshold: Annotated[
        float | None, Option(metavar="0..1", help="The score that passes.")
    ] = None,
    require_pass: flags.RequirePass = True,
    skip_grade: Annotated[bool, Option("--skip-grade", help="Record, and do not grade.")] = False,
    skip_validate: Annotated[
        bool, Option("--skip-validate", help="Do not show the spec's warnings.")
    ] = False,
    output_dir: flags.OutputDir = None,
    output: Annotated[
        str | None, Option(metavar="jsonl", help="Also print the records on stdout.")
    ] = None,
    run_id: flags.RunId = None,
    junit: Annotated[bool, Option("--junit", help="Write a JUnit report.")] = False,
    otlp_endpoint: Annotated[
        str | None, Option(metavar="URL", help="Send OpenTelemetry spans here.")
    ] = None,
    shutdown_timeout: flags.ShutdownTimeout = None,
    grader_plugin: flags.GraderPlugin = None,
    executor_plugin: flags.ExecutorPlugin = None,
    reporter_plugin: flags.ReporterPlugin = None,
    eval_plugin: flags.EvalPlugin = None,
    via: flags.Via = None,
    view: flags.View = False,
    quiet: Annotated[bool, Option("--quiet", help="Leave out the console reporter.")] = False,
    verbose: flags.Verbose = False,
) -> None:
    """Run evals, and give a verdict.

    Exits 0 on a pass, 1 on a failure or an error, and 130 or 143 on a signal.

    \b
    Example:
      trialrun eval -e evals/ --runs 5 --junit
    """
    from trialrun.cli.ending import announce, leave, show_plan
    from trialrun.cli.viewing import viewing
    from trialrun.plan.model import NothingChanged
    from trialrun.plan.planner import plan_eval
    from trialrun.run.start import start_run

    cwd = Path.cwd()
    try:
        plan = plan_eval(options_of(context), cwd)
    except NothingChanged as nothing:
        print(nothing, file=sys.stderr if output else sys.stdout)
        return
    if dry_run:
        show_plan(plan)
    with viewing(view) as show:
        leave(start_run(plan, cwd, owns_process=True, on_start=partial(announce, show=show)))


def options_of(context: Context, *others: str) -> "EvalOptions":
    """`others` are the flags that a command has beside these."""
    from trialrun.plan.options import EvalOptions

    own = "dry_run", "view", *others
    given = {key: value for key, value in context.params.items() if key not in own}
    if given["only_failed"] == "":
        given["only_failed"] = True
    return EvalOptions.of(**given)
