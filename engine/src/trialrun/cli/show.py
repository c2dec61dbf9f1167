"""`trialrun show`, and the flags that it shares with `view`."""

from pathlib import Path
from typing import Annotated

import typer

Runs = Annotated[
    list[str] | None,
    typer.Option("--run", metavar="ID", help="A run folder, by path, name or run id. Repeatable."),
]
Latest = Annotated[bool, typer.Option("--latest", help="The newest run folder. The default.")]
Every = Annotated[bool, typer.Option("--all", help="Every run folder.")]
Record = Annotated[
    Path | None,
    typer.Option(
        "--record", metavar="DIR", help="Where the run folders are, if not the project's."
    ),
]
ReportName = Annotated[
    str | None,
    typer.Option(
        "--report",
        metavar="FILE|NAME",
        help="A report file or an installed report. Default: the project's, else standard.",
    ),
]
Experiments = Annotated[
    list[str] | None,
    typer.Option(
        "--experiment", metavar="ID", help="Only this SPEC, SPEC:VARIANT or SPEC@MODEL. Repeatable."
    ),
]
Stimuli = Annotated[
    list[str] | None,
    typer.Option("--eval", metavar="NAME", help="Only this stimulus. Repeatable."),
]


def command(
    runs: Runs = None,
    latest: Latest = False,
    every: Every = False,
    record: Record = None,
    report: ReportName = None,
    experiments: Experiments = None,
    stimuli: Stimuli = None,
    page: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The page to print, or a trial's @locator."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print data and states.")] = False,
) -> None:
    """Print a page of a run's report.

    \b
    Example:
      trialrun show --page failures
    """
    import json
    import sys
    from contextlib import redirect_stdout

    from trialrun.commands.reports.commands import exit_codes, open_selected
    from trialrun.commands.reports.errors import PlanInvalid
    from trialrun.commands.reports.terminal import execution_data, page_text

    with exit_codes():
        try:
            selected = runs, latest, every, record, report, experiments, stimuli
            with redirect_stdout(sys.stderr):  # What a report prints is no part of our JSON.
                execution = open_selected(*selected, page or 0).finish()
        except PlanInvalid as error:
            if as_json:
                print(json.dumps({"state": "plan-invalid", "issues": [str(error)]}))
            raise
    with execution:
        [shown] = execution.pages
        text = json.dumps(execution_data(execution)) if as_json else page_text(execution, shown)
    print(text)
    if shown.failed:
        raise typer.Exit(1)
