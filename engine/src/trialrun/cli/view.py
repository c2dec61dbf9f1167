"""`trialrun view`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from trialrun.cli import show


def command(
    runs: show.Runs = None,
    latest: show.Latest = False,
    every: show.Every = False,
    record: show.Record = None,
    report: show.ReportName = None,
    experiments: show.Experiments = None,
    stimuli: show.Stimuli = None,
    page: Annotated[str | None, typer.Option(metavar="ID", help="The page to open.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Export a static site to this new directory."),
    ] = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Do not open a browser.")] = False,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="0 takes a free port. Default: the project's own."),
    ] = None,
) -> None:
    """Follow runs in the browser as they go, or export a run's report as a static site.

    \b
    Example:
      trialrun view --out site
    """
    from trialrun.base.text import plural
    from trialrun.commands.reports.commands import check_selection, exit_codes, open_selected
    from trialrun.commands.reports.errors import Misuse
    from trialrun.commands.reports.export import check_target, export_site

    with exit_codes():
        if not out:
            from trialrun.commands.reports.viewer.serving import view
            from trialrun.commands.reports.viewer.shelf import Home

            check_selection(runs, latest, every)
            filters = {"experiments": experiments or (), "stimuli": stimuli or ()}
            home = Home(every=every, report=report, paths=(), **filters)
            view(home, runs or (), record, page, host, port, no_open=no_open)
            return
        check_target(out)
        selected = runs, latest, every, record, report, experiments, stimuli
        if sys.stderr.isatty():
            print("Building every page of the report…", file=sys.stderr)
        with redirect_stdout(sys.stderr), open_selected(*selected) as execution:
            first = next((one for one in execution.pages if one.id == page), None)
            if page and not first:
                raise Misuse.of_page(page, [one.id for one in execution.pages])
            export_site(execution, out)
        start = f"pages/{first.index}.html" if first else "index.html"
        print(f"Exported {plural(len(execution.pages), 'page')}. Open {out / start}")
