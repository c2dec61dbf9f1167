"""The process behind `--view`, which `cli/viewing.py` starts.

It is apart from the run's, so that no report can slow a run or end it. It prints its address, or
why it has none, reads the run's folder as a line of JSON, and serves until its stdin closes.
"""

import json
import os
import sys
import threading
import time
from contextlib import redirect_stdout
from pathlib import Path

from trialrun.base import posix
from trialrun.commands.reports.selection import load_chosen
from trialrun.commands.reports.site import Response
from trialrun.commands.reports.viewer.runs import Folders
from trialrun.commands.reports.viewer.serving import listen, open_browser
from trialrun.commands.reports.viewer.shelf import Home
from trialrun.commands.reports.viewer.site import Viewer
from trialrun.inputs.project import find_project
from trialrun_core import TrialrunError

_LAST_LOOK = 3.0
"""Seconds that an open page gets, to see how the run ended."""


def main() -> None:
    posix.adopt_orphans()  # A browser that fell to the run would be ended with its strays.
    was_asked = threading.Event()

    def answer(target: str, known: str) -> Response:
        was_asked.set()
        return viewer.get(target, known)

    try:
        with redirect_stdout(sys.stderr):
            project = find_project(Path.cwd())
            load_chosen(None, project)
        server = listen(answer, project, "127.0.0.1", None)
    except TrialrunError as error:
        print(json.dumps({"problem": str(error)}))
        return
    print(json.dumps({"url": server.url}), flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Nobody reads any more of it.
    if not (line := sys.stdin.readline()):
        return
    folder = Path(json.loads(line))
    is_usual = any(folder.is_relative_to(one.resolve()) for one in Folders(project).roots())
    runs = Folders(project, None if is_usual else folder.parent, [folder])
    viewer = Viewer(runs, project, "The run is starting.", Home(paths=[folder]))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    open_browser(server.url)
    sys.stdin.read()
    time.sleep(_LAST_LOOK if was_asked.is_set() else 0)


if __name__ == "__main__":
    main()
