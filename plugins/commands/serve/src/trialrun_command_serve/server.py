"""Listening, and keeping the index fresh while we do."""

import ipaddress
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn

from trialrun.project import Project
from trialrun.viewer import Entry, Folders, Viewer
from trialrun_command_serve.app import make_app
from trialrun_command_serve.catalogue import Catalogue
from trialrun_command_serve.indexing import index_runs
from trialrun_command_serve.store import Store
from trialrun_core import TrialrunError
from trialrun_reporting.text import one_line, plural

_EMPTY_INDEX = 'There are no runs yet in the index. Add some with "trialrun ingest".'


class Refresher:
    """Called before a request. It rests between passes, to leave most of the time for answers."""

    def __init__(self, store: Store, roots: Callable[[], Sequence[Path]]) -> None:
        self._store, self._roots = store, roots
        self._lock = threading.Lock()
        self._due = 0.0
        self._said: set[str] = set()

    def __call__(self) -> bool:
        """False if it is resting."""
        with self._lock:
            if (start := time.monotonic()) < self._due:
                return False
            for done in index_runs(self._store, self._roots()):
                for problem in done.problems:
                    if problem not in self._said:
                        self._said.add(problem)
                        print(f"warning: {one_line(problem, 600)}", file=sys.stderr)
            spent = time.monotonic() - start
            self._due = start + 4 * spent if spent > 0.1 else 0
            return True


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, UnicodeError) as error:
        raise TrialrunError(
            f"cannot listen on {host} port {port}: {error}; choose another --host or --port"
        ) from None


def run_server(
    project: Project,
    folders: Folders | None,
    index: Path | None,
    host: str,
    port: int,
    allowed_hosts: Sequence[str],
    *,
    cors: bool,
) -> None:
    """With no `folders`, it serves only what the index holds."""
    host, waiting = host.strip("[]"), folders.waiting if folders else _EMPTY_INDEX
    # Uvicorn raises the signal again once it has stopped; this way the files are still cleared.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        _listen(host, port) as listener,
        Store(index) as store,
        TemporaryDirectory(prefix="trialrun-serve-") as scratch,
    ):
        refresh = Refresher(store, folders.roots if folders else list)
        runs: Callable[[], list[Entry]] = folders or list
        if index:  # A temporary one is only as fresh as the API's last request.
            runs = Catalogue(store, runs, Path(scratch), refresh)
        viewer = Viewer(runs, project, waiting)
        refresh()
        count = store.query("SELECT count(*) FROM runs")[0][0]
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            print(f"warning: anyone who can reach {host} can read these runs", file=sys.stderr)
        name = "localhost" if ipaddress.ip_address(address).is_unspecified else host
        url = f"http://{f'[{name}]' if ':' in name else name}:{port}/"
        print(f"Serving {plural(count, 'run')} at {url} (Ctrl+C stops it)")
        if not runs():
            print(one_line(waiting, 600))
        print(f"The API is described at {url}api/openapi.json", flush=True)
        app = make_app(store, viewer, refresh, [host, *allowed_hosts], cors=cors)
        config = uvicorn.Config(
            app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=2
        )
        uvicorn.Server(config).run([listener])
