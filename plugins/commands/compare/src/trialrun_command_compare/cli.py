"""The command line."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from trialrun_core import ReasoningEffort
from trialrun_stats import MIN_EFFECT


def command(
    folder: Annotated[
        str | None,
        Argument(metavar="EXPERIMENT", help="An experiment's folder, or a run of several models."),
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="RUN", help="A run: its folder, JSONL file, name or id.")
    ] = None,
    treatment: Annotated[
        list[str] | None, Option(metavar="RUN", help="A run to compare with it. Repeatable.")
    ] = None,
    baseline_variant: Annotated[
        str | None, Option(metavar="NAME", help="The variant or model to compare the rest with.")
    ] = None,
    stimulus: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Only these stimuli. Repeatable.")
    ] = None,
    any_eval: Annotated[
        bool, Option("--any-eval", help="Also pair evals of different names, by their stimuli.")
    ] = False,
    min_effect: Annotated[
        float, Option(metavar="RATE", help="The smallest change in pass rate that matters.")
    ] = MIN_EFFECT,
    fail_on_regression: Annotated[
        bool,
        Option(
            "--fail-on-regression",
            help="Exit 1 on worse or incomplete, or if the judge finds it worse.",
        ),
    ] = False,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Write a JSON line for each treatment.")
    ] = None,
    verbose: Annotated[bool, Option("--verbose", help="Show every stimulus and pair.")] = False,
    judge_model: Annotated[
        str | None, Option(metavar="NAME", help="Also have this model judge pairs of trials.")
    ] = None,
    judge_reasoning_effort: Annotated[
        ReasoningEffort | None, Option(metavar="LEVEL", help="The judge's effort.")
    ] = None,
    eval_spec: Annotated[
        Path | None,
        Option("--eval-spec", "-e", metavar="FILE", help="The judge's rubrics and provider."),
    ] = None,
    param: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="For the -e spec. Repeatable.")
    ] = None,
    workers: Annotated[int, Option(metavar="N", min=1, help="Pairs judged at once.")] = 5,
) -> None:
    """Say whether a treatment changed the pass rate, or that the runs cannot tell.

    The verdict is better, worse, no-difference, underpowered or incomplete. It needs no judge.

    \b
    Examples:
      trialrun compare trialrun-experiment-results/2026-01-02T03-04-05-678Z
      trialrun compare --baseline main-run --treatment branch-run --fail-on-regression
    """
    if bool(folder) == bool(baseline or treatment) or bool(baseline) != bool(treatment):
        raise BadParameter("give an experiment's folder, or both --baseline and --treatment")
    if baseline_variant and not folder:
        raise BadParameter("--baseline-variant goes with an experiment's folder")
    if not 0 < min_effect <= 1:
        raise BadParameter("--min-effect is above 0 and at most 1; 10 points is 0.1")

    import sys

    from trialrun_command_compare.running import Options, run

    judge = None
    if judge_model or judge_reasoning_effort:
        from trialrun.judging import find_judge

        judge = find_judge(judge_model, judge_reasoning_effort, spec=eval_spec, params=param or ())
    elif eval_spec or param:
        print("warning: -e and --param do nothing without --judge-model", file=sys.stderr)
    options = Options(
        folder=folder,
        runs=[baseline, *(treatment or ())] if baseline else (),
        baseline_variant=baseline_variant,
        only=stimulus or (),
        any_eval=any_eval,
        min_effect=min_effect,
        fail_on_regression=fail_on_regression,
        output=output,
        verbose=verbose,
        judge=judge,
        workers=workers,
    )
    raise Exit(run(options))
