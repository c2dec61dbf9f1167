"""`trialrun resume`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from trialrun.cli import flags


def command(
    run_dir: Annotated[Path, Argument(metavar="RUN_DIR", help="The run's folder.")],
    errors: Annotated[bool, Option("--errors", help="Also redo the trials that errored.")] = False,
    max_cost: flags.MaxCost = None,
    max_total_tokens: flags.MaxTotalTokens = None,
    workers: flags.Workers = None,
    param: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A secret param, which was not stored.")
    ] = None,
    view: flags.View = False,
) -> None:
    """Finish a run that was interrupted, or redo its errors.

    No finished trial runs again. Where only grading is missing, the agent is not called. A limit
    that is not given stays as it was, and covers the whole run; `--max-cost inf` lifts that one.

    \b
    Example:
      trialrun resume trialrun-results/2026-01-02T03-04-05-678Z --errors
    """
    from trialrun.api import resume_any
    from trialrun.cli.ending import leave, show_gate
    from trialrun.cli.viewing import viewing

    changes = {
        "max_cost": max_cost,
        "max_total_tokens": max_total_tokens,
        "workers": workers,
        "param": param,
    }
    with viewing(view and run_dir.is_dir()) as show:
        show(run_dir)
        result, gate = resume_any(run_dir, changes, errors=errors, owns_process=True)
        if gate:
            show_gate(gate, result.run_dir, "text", sys.stdout)
        leave(result)
