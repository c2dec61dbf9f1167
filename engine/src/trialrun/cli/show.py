"""`trialrun show`."""

import json
import sys
from typing import Annotated

import typer

from trialrun.reports import options
from trialrun.reports.errors import PlanInvalid
from trialrun.reports.terminal import execution_data, page_text


def command(
    runs: options.Runs = None,
    latest: options.Latest = False,
    every: options.Every = False,
    record: options.Record = None,
    report: options.ReportName = None,
    experiments: options.Experiments = None,
    stimuli: options.Stimuli = None,
    page: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The page to print, or a trial's @locator."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print data and states.")] = False,
) -> None:
    """Print a page of a run's report.

    Example: trialrun show --page failures
    """
    with options.exit_codes():
        try:
            execution = options.execute_selected(
                runs, latest, every, record, report, experiments, stimuli, page or 0
            )
        except PlanInvalid as error:
            if as_json:
                print(json.dumps({"state": "plan-invalid", "issues": [str(error)]}))
            raise
    with execution:
        [shown] = execution.pages
        text = json.dumps(execution_data(execution)) if as_json else page_text(execution, shown)
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))
    if shown.failed:
        raise typer.Exit(1)
