"""The command lines."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from trialrun_core import TrialrunError
from trialrun_reporting.text import one_line, plural

if TYPE_CHECKING:
    from trialrun.project import Project
    from trialrun.viewer import Folders

_Directory = Annotated[
    Path | None,
    Argument(
        metavar="DIR", help="A run folder, or a folder of them. Default: the project's results."
    ),
]


def _folders(project: "Project", directory: Path | None, *, waits: bool = False) -> "Folders":
    from trialrun.viewer import Folders

    if directory and directory.name == "results.jsonl" and directory.is_file():
        directory = directory.parent
    folders = Folders(project, directory)
    if directory and not (folders.can_wait if waits else directory.is_dir()):
        raise TrialrunError(f"{directory} is not a folder; name a run's, or one that holds runs")
    return folders


def ingest(
    directory: _Directory = None,
    store: Annotated[Path, Option(metavar="FILE", help="The index.")] = Path("eval-history.db"),
) -> None:
    """Add runs to a SQLite index, and bring those that have changed up to date.

    \b
    Example:
      trialrun ingest trialrun-results --store history.db
    """
    from trialrun.project import find_project
    from trialrun_command_serve.indexing import index_runs
    from trialrun_command_serve.store import Store

    roots, states = _folders(find_project(Path.cwd()), directory).roots(), Counter[str]()
    with Store(store) as index:
        for done in index_runs(index, roots):
            states[done.state] += 1
            if done.state in ("added", "updated"):
                print(f"{done.state} {one_line(done.name)}: {plural(done.outcomes, 'trial')}")
            for problem in done.problems:
                level = "error" if done.state == "refused" else "warning"
                print(f"{level}: {one_line(problem, 600)}", file=sys.stderr)
    if not states:
        print(f"warning: there are no runs in {one_line(str(roots[0]))}", file=sys.stderr)
    counts = ", ".join(f"{states[state]:,} {state}" for state in ("added", "updated", "unchanged"))
    print(f"Runs in {store}: {counts}.")
    if states["refused"]:
        raise Exit(1)


def serve(
    directory: _Directory = None,
    store: Annotated[
        Path | None,
        Option(metavar="FILE", help="Keep the index here. Alone, serve only what it holds."),
    ] = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free port.")] = 3200,
    allowed_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name to answer to. Repeatable.")
    ] = None,
    cors: Annotated[
        bool, Option("--cors", help="Let any web page read all that it serves.")
    ] = False,
) -> None:
    """Serve the live viewer, with an index of the runs and a read-only REST API.

    \b
    Example:
      trialrun serve trialrun-results --port 3200
    """
    from trialrun.project import find_project
    from trialrun_command_serve.server import run_server

    if store and not directory and not store.is_file():
        raise TrialrunError(f'there is no index {store}; make one with "trialrun ingest"')
    project = find_project(Path.cwd())
    folders = _folders(project, directory, waits=True) if directory or not store else None
    run_server(project, folders, store, host, port, allowed_host or (), cors=cors)
