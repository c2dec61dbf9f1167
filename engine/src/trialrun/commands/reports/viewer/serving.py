"""The viewer on a local port, for `view` and beside a run."""

import sys
import threading
import webbrowser
import zlib
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path

from trialrun.commands.reports.errors import Misuse, PlanInvalid
from trialrun.commands.reports.selection import select_runs
from trialrun.commands.reports.server import LocalServer
from trialrun.commands.reports.site import Response
from trialrun.commands.reports.terminal import visible
from trialrun.commands.reports.viewer.runs import Folders
from trialrun.commands.reports.viewer.shelf import Home
from trialrun.commands.reports.viewer.site import Viewer
from trialrun.inputs.project import Project, find_project
from trialrun_core import TrialrunError

_PORTS = range(20_000, 30_000)
"""Below those that a system hands out unasked."""


def listen(
    answer: Callable[[str, str], Response], project: Project, host: str, port: int | None
) -> LocalServer:
    """By default a project always gets the same port, so that its addresses outlast a restart."""
    if port is None:
        usual = _PORTS[zlib.crc32(bytes(project.root)) % len(_PORTS)]
        with suppress(TrialrunError):
            return LocalServer(answer, host, usual)
    return LocalServer(answer, host, port or 0)


def open_browser(url: str) -> None:
    """A browser in the terminal would block until it is closed."""
    threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def view(
    home: Home,
    runs: Sequence[str],
    record: Path | None,
    page: str | None,
    host: str,
    port: int | None,
    *,
    no_open: bool,
) -> None:
    project = find_project(Path.cwd())
    usual = Folders(project, record)
    if not usual.can_wait:
        raise Misuse(f"--record: there is no directory {record}")
    home = replace(home, paths=select_runs(usual.roots(), runs) if runs else ())
    with redirect_stdout(sys.stderr):  # The address comes first, whatever a report prints.
        viewer = Viewer(Folders(project, record, home.paths), project, usual.waiting, home)
        try:
            start = viewer.start_page(page)
        except (TrialrunError, OSError) as error:
            if runs or isinstance(error, Misuse | PlanInvalid):
                raise
            start = ""
            print(f"warning: {visible(str(error))}", file=sys.stderr)
    with listen(viewer.get, project, host, port) as server, suppress(KeyboardInterrupt):
        if not server.local_only:
            print(f"warning: anyone who can reach {host} can read these runs", file=sys.stderr)
        print(f"Serving the report at {server.url}{start} (Ctrl+C stops it)", flush=True)
        if not viewer.runs():
            print(visible(viewer.waiting), flush=True)
        if not no_open:
            open_browser(server.url + start)
        server.serve_forever()
