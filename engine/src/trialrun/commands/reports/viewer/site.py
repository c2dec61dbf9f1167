"""The viewer as a web site. Every link in it is relative, so it works under any prefix."""

import logging
import re
import threading
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from urllib.parse import parse_qsl, urlencode

from trialrun.commands.reports.cache import RunCache
from trialrun.commands.reports.errors import Misuse
from trialrun.commands.reports.html import RUNTIME, Renderer
from trialrun.commands.reports.html.frame import Frame, Place
from trialrun.commands.reports.results import ReportExecution
from trialrun.commands.reports.site import (
    RUNTIME_PREFIX,
    Response,
    html_response,
    planned,
    response,
    runtime,
)
from trialrun.commands.reports.spool import Spool
from trialrun.commands.reports.viewer.addresses import (
    BY_ID,
    CHOICE,
    COMPARE,
    HISTORY,
    RUNS_PAGE,
    Mount,
    parse,
)
from trialrun.commands.reports.viewer.listing import Node, runs_table
from trialrun.commands.reports.viewer.navigation import ALL_RUNS, Navigation
from trialrun.commands.reports.viewer.runs import Entry, as_folder, digest, results_bytes
from trialrun.commands.reports.viewer.shelf import Home, Opened, Shelf
from trialrun.commands.reports.viewer.summaries import Summaries, title_of
from trialrun.inputs.project import Project
from trialrun_core import TrialrunError
from trialrun_core.loader import describe_exception
from trialrun_core.report import PageContent, Sample

_RUNTIME = RUNTIME | {"viewer.css": RUNTIME["report.css"], "live.js": RUNTIME["report.js"]}
_MOST_KEYS = 8
"""In an address. The pages of a longer `--run` stay beneath the front page."""
_READ_AHEAD = 128 << 20
"""Bytes of results. More would hold a core for long, for a page that may not be wanted."""
_LISTS = (f"/{RUNS_PAGE}", f"/{CHOICE}", "/all-runs")
_NO_RUN = "There is no run at this address. Its folder may have been deleted, renamed or replaced."
_NO_PAGE = "There is no page at this address."
_NO_TRIAL = " If it was a trial's, a resume may have replaced that attempt."


class Viewer:
    """Threads may share it. Raises `TrialrunError` if the front page's report cannot be loaded."""

    def __init__(
        self,
        runs: Callable[[], Sequence[Entry]],
        project: Project,
        waiting: str,
        home: Home | None = None,
    ) -> None:
        """`runs` lists them, oldest first. `waiting` is what it says while there are none."""
        self.runs, self.waiting, self.home = runs, waiting, home or Home()
        cache = RunCache()
        self.shelf, self.summaries = Shelf(project, self.home, cache), Summaries(cache)
        self.blank = ReportExecution("viewer", Sample(runs=()), Spool())
        self.birth = uuid.uuid4().hex
        """In each version, since another process may have other flags."""
        self._unasked = threading.Lock()

    def _read_ahead(self) -> None:
        """The history needs every run, so it is made while the first page is being read."""
        with suppress(TrialrunError, OSError):
            sizes = [results_bytes(entry) for entry in self.runs() if not entry.apart]
            if len(sizes) > 1 and sum(sizes) < _READ_AHEAD and HISTORY in self.shelf.installed:
                self.get(f"/{Mount(report=HISTORY)}")

    def get(self, target: str, known: str = "") -> Response:
        """`target` is a path with its query, and `known` the request's `If-None-Match`."""
        path, _, query = target.partition("?")
        if found := runtime(parse(path)[1], _RUNTIME):
            return found
        request = _Request(self, path, query)
        if request.version in known:
            return Response(304, {"ETag": f'"{request.version}"'}, b"")
        try:
            answer = request.answer()
            if self._unasked.acquire(blocking=False):
                threading.Thread(target=self._read_ahead, daemon=True).start()
            return answer
        except Misuse as error:
            return request.problem(404, "Not found", str(error))
        except Exception as error:  # Whatever one folder holds, the other pages go on working.
            if not (expected := isinstance(error, TrialrunError | OSError)):
                logging.getLogger(__name__).exception("a page failed")
            why = str(error) if expected else describe_exception(error)
            return request.problem(500, "This page cannot be shown", why)

    def start_page(self, id: str | None) -> str:
        """The address to open, from the top. Raises `TrialrunError` if the flags lead nowhere."""
        request = _Request(self, "/", "")
        if not request.shown:
            return f"{BY_ID[1:]}?{urlencode({'id': id})}" if id else ""
        pages = request.open().execution.pages
        if id and id not in (ids := [page.id for page in pages]):
            raise Misuse.of_page(id, ids)
        return next((request.base + page.route[1:] for page in pages if page.id == id), "")


class _Request:
    def __init__(self, viewer: Viewer, path: str, query: str) -> None:
        self._viewer, self._path, self._query = viewer, path, query
        self._asked = dict(parse_qsl(query))
        entries, shelf = viewer.runs(), viewer.shelf
        self._ways = Navigation(entries, viewer.summaries, shelf.installed, shelf.own_name)
        mount, self._route = parse(path)
        self._is_home = mount is None
        self._mount = mount or self._home()
        self.base = str(self._mount) if mount or len(self._mount.keys) <= _MOST_KEYS else ""
        found = [self._ways.find(key) for key in self._mount.keys]
        self._lost = None in found
        self.shown = [one for one in found if one] if found else self._ways.usual
        if self._is_home and not (self._mount.keys or viewer.home.every):
            self.shown = []
        is_list = self._lost or not self.shown or self._route in _LISTS
        stamps = [entry.stamp for entry in (entries if is_list else self.shown)]
        self.version = digest(viewer.birth, shelf.own.edition(), list(self._ways.by_key), stamps)

    def _home(self) -> Mount:
        home, by_path = self._viewer.home, {one.path: one for one in self._ways.entries}
        named = [by_path[path] for path in map(as_folder, home.paths) if path in by_path]
        chosen = [] if home.every else named if home.paths else self._ways.usual[-1:]
        keys = tuple(dict.fromkeys(entry.key for entry in chosen))
        return Mount(keys, home.of_several, filtered=bool(home.experiments or home.stimuli))

    def open(self) -> Opened:
        return self._viewer.shelf.open(self._mount, self.shown)

    def answer(self) -> Response:
        route = self._route
        if self._lost:
            raise Misuse(_NO_RUN)
        if not route:
            return self._redirect(self.base)
        if route == f"/{RUNS_PAGE}":
            return self._runs_page()
        if route == f"/{CHOICE}":
            return self._choose()
        if not self.shown:
            is_own = self._is_home and route not in ("/", BY_ID)
            return (self._released(route) if is_own else self._runs_page()) or self._no_page()
        opened = self.open()
        if route == BY_ID:
            wanted = (one for one in opened.execution.pages if one.id == self._asked.get("id"))
            if page := next(wanted, None):
                return self._redirect(self.base + page.route[1:], keep_query=False)
            return self._no_page()
        found = planned(self._renderer(opened), route, self._path[1:])
        return found or self._released(route) or self._no_page()

    def _released(self, route: str) -> Response | None:
        """Addresses that release 0.1 gave out. A report's own routes come before them."""
        if route == "/all-runs":
            return self._runs_page()
        if route == "/run-history":
            return self._redirect(str(Mount(report=HISTORY)))
        if found := re.fullmatch("/all-runs/([0-9a-f]+)", route):
            return self._redirect(str(Mount((found[1],))))
        found = re.fullmatch("/trials/([0-9a-f]{16})", route) if self._is_home else None
        if found and (entry := self._viewer.shelf.holder(found[1], self._ways.entries)):
            return self._redirect(f"{Mount((entry.key,))}{route[1:]}")
        return None

    def _redirect(self, to: str, *, keep_query: bool = True) -> Response:
        query = f"?{urlencode(self._asked)}" if keep_query and self._asked else ""
        up = "../" * (self._path.count("/") - 1)
        return response(302, b"", Location=(up + to or "./") + query)

    def _renderer(self, opened: Opened) -> Renderer:
        mount, ways, execution = self._mount, self._ways, opened.execution
        is_front, home = self._route == "/", self._viewer.home
        page = execution.front_page if is_front else execution.routes.get(self._route)
        entry = self.shown[0] if len(mount.keys) == 1 else None
        summary = entry and self._viewer.summaries.of(entry)
        follows = self._is_home and not (home.paths or home.every)
        notices = [*dict.fromkeys(filter(None, (one.notice for one in self.shown)))]
        if mount.filtered and (only := [*home.experiments, *home.stimuli]):
            notices.append(f"These pages keep only {', '.join(only)}, as the command asked.")
        offers_choice = mount.report == COMPARE and is_front and not mount.trials
        whose = "" if is_front else "Run: "  # It stands beside the name of a trial or stimulus.
        frame = Frame(
            version=self.version,
            sections=ways.sections(mount.report, entry),
            trail=ways.trail(mount, self.base, execution, page),
            mount=self.base,
            pinned=self.base + self._route[1:] if follows else None,
            state=(summary.tone, whose + summary.result) if summary else None,
            nearby=ways.nearby(mount, self.shown),
            notices=[*notices, *opened.notices],
            choice=ways.choice(mount.keys) if offers_choice else None,
        )
        return Renderer(
            execution,
            lambda page: self.base + page.route[1:],
            RUNTIME_PREFIX,
            partial(ways.link, opened.entries),
            frame,
        )

    def _own_page(self, status: int, title: str, body: object, frame: Frame) -> Response:
        link = partial(self._ways.link, self._ways.by_key)
        renderer = Renderer(self._viewer.blank, lambda page: "", RUNTIME_PREFIX, link, frame)
        html = renderer.document(None, PageContent(title, body, ""), self._path[1:])
        return html_response(status, html, renderer)

    def _runs_page(self, section: str = RUNS_PAGE, notices: Sequence[str] = ()) -> Response:
        viewer, ways = self._viewer, self._ways
        can_compare = COMPARE in viewer.shelf.installed
        table, whole = runs_table(ways.entries, viewer.summaries, can_compare=can_compare)
        frame = Frame(
            version=self.version if whole else "unread",  # So that it is asked for again.
            sections=ways.sections(section),
            trail=(),
            notices=notices,
            choice=ways.choice(),
        )
        if not ways.entries:
            waiting = {"type": "callout", "text": viewer.waiting}
            return self._own_page(200, "Waiting for a run", waiting, frame)
        title = "Compare two runs" if section == COMPARE else "Runs"
        return self._own_page(200, title, table, frame)

    def _choose(self) -> Response:
        keys = tuple(self._asked.get(side, "") for side in ("baseline", "treatment"))
        if not all(keys):
            few = ["There is only one run so far."] * (len(self._ways.entries) == 1)
            return self._runs_page(COMPARE, few)
        if not all(map(self._ways.find, keys)):
            raise Misuse(_NO_RUN)
        if keys[0] == keys[1]:
            return self._runs_page(COMPARE, ["Choose two different runs."])
        return self._redirect(str(Mount(keys, COMPARE)), keep_query=False)

    def _no_page(self) -> Response:
        is_trial = "/trials/" in self._route or self._asked.get("id", "").startswith("@")
        return self.problem(404, "Not found", _NO_PAGE + _NO_TRIAL * is_trial)

    def problem(self, status: int, title: str, why: str) -> Response:
        body: list[Node] = [{"type": "callout", "tone": "warning", "text": why}]
        for entry in self.shown if 0 < len(self._mount.keys) <= 2 else ():
            text = f"Open the run {title_of(entry)}"
            body.append({"type": "link", "text": text, "to": {"runs": [entry.key]}})
        trail = [ALL_RUNS, Place(title, None, True)]
        frame = Frame(version=self.version, sections=self._ways.sections(None), trail=trail)
        return self._own_page(status, title, body, frame)
