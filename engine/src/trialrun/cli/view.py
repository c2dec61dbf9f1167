"""`trialrun view`."""

import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from trialrun.reports import ReportExecution, ReportServer, export_site, options
from trialrun.reports.errors import Misuse
from trialrun.reports.export import check_target
from trialrun.reports.terminal import failure_text
from trialrun.text import plural


def command(
    runs: options.Runs = None,
    latest: options.Latest = False,
    every: options.Every = False,
    record: options.Record = None,
    report: options.ReportName = None,
    experiments: options.Experiments = None,
    stimuli: options.Stimuli = None,
    page: Annotated[str | None, typer.Option(metavar="ID", help="The page to open.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Export a static site to this new directory."),
    ] = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Do not open a browser.")] = False,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 0,
) -> None:
    """Open a run's report in the browser, or export it as a static site.

    Example: trialrun view --out site
    """
    with options.exit_codes():
        if out:
            check_target(out)
        selected = runs, latest, every, record, report, experiments, stimuli
        with options.execute_selected(*selected) as execution:
            first = next((one for one in execution.pages if one.id == page), None)
            if page and not first:
                raise Misuse.of_page(page, [one.id for one in execution.pages])
            if out:
                export_site(execution, out)
                start = f"pages/{first.index}.html" if first else "index.html"
                print(f"Exported {plural(len(execution.pages), 'page')}. Open {out / start}")
            else:
                _serve(execution, host, port, first.route if first else "/", no_open)


def _serve(execution: ReportExecution, host: str, port: int, route: str, no_open: bool) -> None:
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
