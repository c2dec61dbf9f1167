"""`trialrun gate`."""

import inspect
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Context, Option

from trialrun.cli import eval as eval_command


def command(
    context: Context,
    baseline: Annotated[
        Path, Option(metavar="DIR", help="The run to compare with, or a folder of runs.")
    ],
    confirm_runs: Annotated[
        int,
        Option(metavar="N", min=0, max=1000, help="The most trials more for what looks worse."),
    ] = 10,
    format: Annotated[
        Literal["text", "markdown", "json"], Option(help="How to print the verdict.")
    ] = "text",
    **_eval_flags: Any,
) -> None:
    """Run what a change affects, and fail only for what it broke.

    It takes the flags of `eval`, and reuses the baseline's unchanged trials. The verdict is also
    in the run folder, as gate.md and gate.json. Exits 1 on a break or an error.

    \b
    Example:
      trialrun gate -e evals/ --baseline main-results
    """
    from trialrun.cli.ending import announce, leave, show_gate, show_plan
    from trialrun.cli.viewing import viewing
    from trialrun.commands.gate.planning import plan_gate
    from trialrun.commands.gate.start import run_gate
    from trialrun.plan.model import NothingChanged
    from trialrun_core import TrialrunError

    options = eval_command.options_of(context, "baseline", "confirm_runs", "format")
    if options.output and format != "text":
        raise TrialrunError(f"--output and --format {format} would share stdout; drop one")
    try:
        gate = plan_gate(options, baseline, confirm_runs, Path.cwd())
    except NothingChanged as nothing:
        print(nothing, file=sys.stderr if options.output or format != "text" else sys.stdout)
        return
    if context.params["dry_run"]:
        notes = [
            f"Baseline: {gate.options.found}",
            f"A stimulus that looks worse would get up to {confirm_runs} trials more.",
        ]
        show_plan(gate.plan, notes if gate.baseline else ())
    with viewing(context.params["view"]) as show:
        result, found = run_gate(gate, partial(announce, show=show), stdout_taken=format != "text")
        show_gate(found, result.run_dir, format, sys.stderr if options.output else sys.stdout)
        leave(result)


_OWN = [*inspect.signature(command).parameters.values()][:-1]
_EVALS = [*inspect.signature(eval_command.command).parameters.values()][1:]
command.__signature__ = inspect.Signature([*_OWN, *_EVALS])  # type: ignore[attr-defined]
command.__annotations__ |= eval_command.command.__annotations__
