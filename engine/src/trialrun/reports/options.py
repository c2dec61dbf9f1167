"""The flags that `show` and `view` share, and the execution that they select."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from trialrun.project import find_project
from trialrun.reports.errors import Misuse
from trialrun.reports.execution import execute_report
from trialrun.reports.results import ReportExecution
from trialrun.reports.selection import load_report, select_runs
from trialrun.reports.terminal import visible
from trialrun_core import TrialrunError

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


@contextmanager
def exit_codes() -> Iterator[None]:
    """2 for misuse and 1 for a failure. A message may quote an agent, so it is made harmless."""
    try:
        yield
    except TrialrunError as error:
        print(f"error: {visible(str(error))}", file=sys.stderr)
        raise typer.Exit(2 if isinstance(error, Misuse) else 1) from None


def execute_selected(
    runs: Runs,
    latest: bool,
    every: bool,
    record: Record,
    report: ReportName,
    experiments: Experiments,
    stimuli: Stimuli,
    page: str | int | None = None,
) -> ReportExecution:
    if bool(runs) + latest + every > 1:
        raise Misuse("give only one of --run, --latest and --all")
    if record and not record.is_dir():
        raise Misuse(f"--record: there is no directory {record}")
    project = find_project(Path.cwd())
    usual = [project.results_dir, project.results_dir_for("experiment-results")]
    folders = select_runs([record] if record else usual, runs or (), every=every)
    # What a report prints must not end up inside the output of `show --json`.
    with redirect_stdout(sys.stderr):
        if report:
            loaded = load_report(report, Path.cwd())
        else:
            loaded = load_report(project.config.report or "standard", project.root)
        return execute_report(
            loaded, folders, experiments=experiments or (), stimuli=stimuli or (), page=page
        )
