"""The command line."""

from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Context, Exit, Option

# These have the names that `trialrun.regrade` takes.
_JUDGES_AGAIN = ("eval_spec", "judge_model", "judge_reasoning_effort")
_WHILE_JUDGING = ("param", "grader_plugin", "workers", "max_cost", "max_total_tokens", "output_dir")


def command(
    context: Context,
    run_dir: Annotated[Path, Option(metavar="DIR", help="The run whose trials are labelled.")],
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="A CSV file with the columns trial and label.")
    ] = None,
    sample: Annotated[
        int | None,
        Option(metavar="N", min=2, help="Write N trials to label, to --labels or else stdout."),
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Another seed gives another sample.")] = 0,
    grader: Annotated[
        str | None, Option(metavar="NAME", help="The judge's name or type, if there are several.")
    ] = None,
    min_kappa: Annotated[
        float | None, Option(metavar="KAPPA", help="Exit 1 if kappa is lower than this.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    eval_spec: Annotated[
        list[Path] | None,
        Option("--eval-spec", "-e", metavar="FILE", help="Judge again, by this spec. Repeatable."),
    ] = None,
    judge_model: Annotated[
        str | None, Option(metavar="NAME", help="Judge again, with this model.")
    ] = None,
    judge_reasoning_effort: Annotated[
        str | None, Option(metavar="LEVEL", help="Judge again, with this effort.")
    ] = None,
    repeat: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Judge again N times, to see if the verdicts vary."),
    ] = None,
    param: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="The value of ${NAME}. Repeatable.")
    ] = None,
    grader_plugin: Annotated[
        list[str] | None, Option(metavar="PLUGIN", help="A grader to load. Repeatable.")
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="Trials judged at once. [default: 5]")
    ] = None,
    max_cost: Annotated[
        float | None, Option(metavar="USD", help="Start nothing new once judging cost this much.")
    ] = None,
    max_total_tokens: Annotated[
        int | None, Option(metavar="N", help="Start nothing new once judging used this many.")
    ] = None,
    output_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the new verdicts under this folder.")
    ] = None,
) -> None:
    """Say how far a judge can be trusted, by comparing its verdicts with your labels.

    \b
    Examples:
      trialrun calibrate --run-dir RUN --labels labels.csv --sample 50
      trialrun calibrate --run-dir RUN --labels labels.csv --min-kappa 0.6
      trialrun calibrate --run-dir RUN --labels labels.csv --judge-model cheaper --repeat 3
    """
    given = context.params
    rounds = repeat or int(any(given[name] for name in _JUDGES_AGAIN))
    if sample and (rounds or as_json or min_kappa is not None):
        raise BadParameter("--sample only writes trials to label; measure in a second command")
    if min_kappa is not None and not -1 <= min_kappa <= 1:
        raise BadParameter("--min-kappa is from -1 to 1, such as 0.6")

    from trialrun_command_calibrate import running

    if sample:
        running.sample(run_dir, grader, sample, seed, labels)
    elif labels:
        flags: dict[str, Any] = {name: given[name] for name in (*_JUDGES_AGAIN, *_WHILE_JUDGING)}
        raise Exit(running.measure(run_dir, grader, labels, rounds, flags, min_kappa, as_json))
    else:
        raise BadParameter("name the labels with --labels, or write some to fill in with --sample")
