"""What `show` and `view` share: the execution that their flags select, and their exit codes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trialrun.commands.reports.errors import Misuse
from trialrun.commands.reports.execution import LazyExecution, open_report
from trialrun.commands.reports.selection import load_chosen, select_runs
from trialrun.commands.reports.terminal import visible
from trialrun.inputs.project import find_project


@contextmanager
def exit_codes() -> Iterator[None]:
    """Misuse exits with 2. The command line turns any other error into 1."""
    try:
        yield
    except Misuse as error:
        print(f"error: {visible(str(error))}", file=sys.stderr)
        raise SystemExit(2) from None


def check_selection(runs: list[str] | None, latest: bool, every: bool) -> None:
    if bool(runs) + latest + every > 1:
        raise Misuse("give only one of --run, --latest and --all")


def open_selected(
    runs: list[str] | None,
    latest: bool,
    every: bool,
    record: Path | None,
    report: str | None,
    experiments: list[str] | None,
    stimuli: list[str] | None,
    page: str | int | None = None,
) -> LazyExecution:
    check_selection(runs, latest, every)
    if record and not record.is_dir():
        raise Misuse(f"--record: there is no directory {record}")
    project = find_project(Path.cwd())
    usual = project.results_dirs(Path.cwd())
    folders = select_runs([record] if record else usual, runs or (), every=every)
    loaded = load_chosen(report, project)
    return open_report(
        loaded, folders, experiments=experiments or (), stimuli=stimuli or (), page=page
    )
