"""The pages: the newest run's report in front, any other run's, and the history of all."""

import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trialrun.reports import ReportExecution, Response, Site, execute_report
from trialrun_command_serve.catalogue import Entry, entries, folder_for
from trialrun_command_serve.store import Store
from trialrun_core.report import (
    Page,
    PageContent,
    Report,
    ReportPlan,
    ReportScope,
    Route,
    define_report,
)
from trialrun_report_history import report as history

_KEPT = 8
# No route of a report starts with an underscore.
_ADDRESS = re.compile(r"(/_history|/_run/(\w+))?(/.*|)", re.DOTALL)
_RUNS, _HISTORY = "/all-runs", "/run-history"


def _fixed(route: str, title: str, body: object = None) -> Page:
    content = PageContent(title, body, title)
    return Page(id=route, route=Route(route), title=title, render=lambda input: content)


def _run_list(known: Sequence[Entry]) -> Page:
    rows = [
        {
            "Run": {"text": entry.folder.name, "route": f"{_RUNS}/{entry.key}"},
            "Evals": entry.evals,
            "Started": entry.started_at[:19].replace("T", " ") + " UTC",
            "Status": entry.status,
            "Passed": entry.passed,
            "Trials": entry.trials,
        }
        for entry in reversed(known)
    ]
    empty = 'There are no runs yet. Make one with "trialrun eval", then reload.'
    return _fixed(_RUNS, "Runs", {"type": "table", "rows": rows, "empty": empty})


def _with_navigation(report: Report, known: Sequence[Entry]) -> Report:
    """A report can link only to its own pages, so it gets stand-ins, which `Sites` redirects."""

    def plan(scope: ReportScope) -> ReportPlan:
        if not known:
            return ReportPlan(pages=[_run_list(known)])
        more = [_run_list(known), *(_fixed(f"{_RUNS}/{one.key}", "Run") for one in known)]
        more += [_fixed(_HISTORY, "History")] * (report is not history)
        own = report.plan(scope)
        return replace(own, pages=[*own.pages, *more])

    return define_report(report.name, plan)


def _redirect(path: str, to: str) -> Response:
    """Relative, so that it works behind a proxy's prefix."""
    return Response(302, {"Location": "../" * (path.count("/") - 1) + to}, b"")


class Sites:
    """A report is run when it is first asked for, and again once the runs have changed."""

    def __init__(self, store: Store, report: Report, scratch: Path) -> None:
        self._store, self._report, self._scratch = store, report, scratch
        self._lock = threading.Lock()
        self._made: dict[str, tuple[Sequence[Entry], ReportExecution, Site]] = {}

    def get(self, path: str) -> Response | None:
        """None if there is no such run."""
        address = _ADDRESS.fullmatch(path)
        if address is None:
            return None
        mount, key, rest = address[1] or "", address[2], address[3]
        if not rest:
            return _redirect(path, f"{mount[1:]}/")
        if rest == _HISTORY:
            return _redirect(path, "_history/")
        if found := re.fullmatch(f"{_RUNS}/([0-9a-f]+)", rest):
            return _redirect(path, f"_run/{found[1]}/")
        with self._lock:
            known = entries(self._store)
            shown = [entry for entry in known if entry.key == key] if key else known[-1:]
            if mount == "/_history":
                return self._site(mount, history, known, known).get(rest)
            return (
                self._site(mount, self._report, shown, known).get(rest)
                if shown or not key
                else None
            )

    def _site(
        self, mount: str, report: Report, shown: Sequence[Entry], known: Sequence[Entry]
    ) -> Site:
        made = self._made.pop(mount, None)
        if made and made[0] != known:
            made[1].close()
            made = None
        if made is None:
            folders = [folder_for(entry, self._store, self._scratch) for entry in shown]
            execution = execute_report(_with_navigation(report, known), folders)
            made = known, execution, Site(execution)
        self._made[mount] = made
        if len(self._made) > _KEPT:
            self._made.pop(next(iter(self._made)))[1].close()
        return made[2]

    def close(self) -> None:
        with self._lock:
            while self._made:
                self._made.popitem()[1][1].close()
