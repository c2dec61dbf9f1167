"""What `show` and `view` share: the execution that their flags select, and their exit codes."""

import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

from trialrun.commands.reports.errors import Misuse
from trialrun.commands.reports.execution import execute_report
from trialrun.commands.reports.results import ReportExecution
from trialrun.commands.reports.selection import load_report, select_runs
from trialrun.commands.reports.server import ReportServer
from trialrun.commands.reports.terminal import failure_text, visible
from trialrun.inputs.project import find_project
from trialrun.model import defaults


@contextmanager
def exit_codes() -> Iterator[None]:
    """Misuse exits with 2. The command line turns any other error into 1."""
    try:
        yield
    except Misuse as error:
        print(f"error: {visible(str(error))}", file=sys.stderr)
        raise SystemExit(2) from None


def execute_selected(
    runs: list[str] | None,
    latest: bool,
    every: bool,
    record: Path | None,
    report: str | None,
    experiments: list[str] | None,
    stimuli: list[str] | None,
    page: str | int | None = None,
) -> ReportExecution:
    if bool(runs) + latest + every > 1:
        raise Misuse("give only one of --run, --latest and --all")
    if record and not record.is_dir():
        raise Misuse(f"--record: there is no directory {record}")
    project = find_project(Path.cwd())
    usual = project.results_dirs(Path.cwd())
    folders = select_runs([record] if record else usual, runs or (), every=every)
    if page is None and sys.stderr.isatty():
        print("Building every page of the report…", file=sys.stderr)
    # What a report prints must not end up inside the output of `show --json`.
    with redirect_stdout(sys.stderr):
        if report:
            loaded = load_report(report, Path.cwd())
        else:
            loaded = load_report(project.config.report or defaults.REPORT, project.root)
        return execute_report(
            loaded, folders, experiments=experiments or (), stimuli=stimuli or (), page=page
        )


def serve(execution: ReportExecution, host: str, port: int, route: str, no_open: bool) -> None:
    with ReportServer(execution, host, port) as server:
        if failures := execution.failures:
            more = f"\nand {len(failures) - 1:,} more" if len(failures) > 1 else ""
            print(f"warning: {failure_text(failures[0])}{more}", file=sys.stderr)
        if not server.local_only:
            print(f"warning: anyone who can reach {host} can read this report", file=sys.stderr)
        url = server.url + route[1:]
        with suppress(KeyboardInterrupt):
            print(f"Serving the report at {url} (Ctrl+C stops it)", flush=True)
            if not no_open:  # A browser in the terminal would block until it is closed.
                threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
            server.serve_forever()
