"""One execution of a report: sample, plan, inputs, parsers, calculations, pages, downloads."""

import inspect
import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from trialrun.commands.reports.cache import RunCache
from trialrun.commands.reports.calculations import calculate
from trialrun.commands.reports.consumers import Failed, Input, call, check_inputs
from trialrun.commands.reports.errors import Misuse
from trialrun.commands.reports.inputs import Facts
from trialrun.commands.reports.placeholders import with_paths
from trialrun.commands.reports.planning import Consumer, make_plan
from trialrun.commands.reports.results import (
    CalculationResult,
    DownloadResult,
    PageResult,
    ReportExecution,
    Result,
)
from trialrun.commands.reports.sample import SampledRuns, open_record
from trialrun.commands.reports.spool import Spool, encode
from trialrun_core import TrialrunError
from trialrun_core.report import (
    Calculation,
    Download,
    Page,
    PageContent,
    Report,
    ReportPlan,
    ReportScope,
)

R = TypeVar("R", bound=Result)
_LINK = re.compile(rb'"route":"([^"]*)"')


def execute_report(
    report: Report,
    folders: Sequence[Path],
    *,
    experiments: Collection[str] = (),
    stimuli: Collection[str] = (),
    page: str | int | None = None,
) -> ReportExecution:
    """Run a report over run folders. With `page`, an id or an index, run only what it needs.

    Raises `TrialrunError` if a folder or the plan is refused. A consumer's failure is a result.
    """
    with _reading():
        lazy = open_report(report, folders, experiments=experiments, stimuli=stimuli, page=page)
        return lazy.finish()


def open_report(
    report: Report,
    folders: Sequence[Path],
    *,
    experiments: Collection[str] = (),
    stimuli: Collection[str] = (),
    trials: Collection[str] = (),
    cache: RunCache | None = None,
    page: str | int | None = None,
) -> "LazyExecution":
    """Plan a report, and make nothing yet. `trials` narrows the sample to those locators."""
    with _reading():
        record = open_record(folders, experiments, stimuli, trials, cache or RunCache())
        return LazyExecution(report, record, page)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TrialrunError(f"cannot run the report: {error}") from error


class LazyExecution(ReportExecution):
    """It lists every result, but each is blank until `make` is given it. Threads may share it."""

    def __init__(self, report: Report, record: SampledRuns, only: str | int | None = None) -> None:
        super().__init__(report.name, record.sample, Spool())
        self._scope, self._gaps = ReportScope(record.sample), record.gaps
        self._slots = {slot.id: slot for slot in record.sample.slots}
        self._paths = {id: run.path for id, (run, _) in record.runs.items()}
        self._facts = Facts(record, self.spool)
        self._lock = threading.RLock()  # Report code is never run by two threads at once.

        whole = make_plan(report, self._scope)
        plan = whole if only is None else _one_page(whole, only)
        consumers: list[Consumer] = [*plan.calculations, *plan.pages, *plan.downloads]
        self._unmade = {consumer.id: consumer for consumer in consumers}
        self.calculations = {one.id: CalculationResult(id=one.id) for one in plan.calculations}
        first = 0 if plan is whole else whole.pages.index(plan.pages[0])
        self.pages = [
            PageResult(
                id=page.id,
                index=index,
                route=page.route.pathname,
                title=page.title,
                calculations=tuple(one.id for one in page.calculations),
            )
            for index, page in enumerate(plan.pages, first)
        ]
        self.downloads = [
            DownloadResult(
                id=download.id,
                path=download.path,
                media_type=download.media_type,
                calculations=tuple(one.id for one in download.calculations),
            )
            for download in plan.downloads
        ]

    def make(self, result: R) -> R:
        """Run its consumer, unless that has been done. Raises `TrialrunError` if reading fails."""
        if result.id in self._unmade:
            with self._lock, _reading():
                if consumer := self._unmade.get(result.id):
                    for name in result.calculations:
                        self.make(self.calculations[name])
                    self._facts.load([consumer])
                    self._run(consumer, result)
        return result

    def making(self) -> Iterator[Result]:
        """Read every fact, and only then run all the report's code, in the order of the plan."""
        with _reading():
            self._facts.load(list(self._unmade.values()))
        for result in (*self.calculations.values(), *self.pages, *self.downloads):
            if consumer := self._unmade.get(result.id):
                self._run(consumer, result)
            yield result

    def finish(self) -> ReportExecution:
        for _ in self.making():
            pass
        return self.plain()

    def plain(self) -> ReportExecution:
        """The same results, but it makes none."""
        made = self.calculations, self.pages, self.downloads, self.linked
        return ReportExecution(self.report_id, self.sample, self.spool, *made)

    def label_downloads(self) -> None:
        """Make the calculations whose counts stand beside each download's link."""
        for download in self.downloads:
            made = [self.make(self.calculations[name]) for name in download.calculations]
            if any(one.failed for one in made):
                self.make(download)  # It fails in the same way, and is not built.

    def unlinked(self, page: PageResult) -> list[PageResult]:
        """The pages beneath this one that it does not link to. No other page need be made."""
        linked = set() if self.make(page).failed else _routes_in(self.data(page))
        return [one for one in self._beneath.get(page.route, ()) if one.route not in linked]

    @cached_property
    def _beneath(self) -> dict[str, list[PageResult]]:
        """Each page, under the nearest route above its own, or else the front page's."""
        found, front = defaultdict(list), self.front_page
        for page in self.pages:
            above = page.route.rpartition("/")[0]
            while above and above not in self.routes:
                above = above.rpartition("/")[0]
            if front and page is not front:
                found[above or front.route].append(page)
        return found

    def _run(self, consumer: Consumer, result: Result) -> None:
        input = Input(consumer, self._scope, self._slots, self._facts, self.calculations)
        try:
            check_inputs(input)
            if isinstance(consumer, Calculation):
                calculated = calculate(consumer, input, self._facts, self._gaps)
                self.calculations[consumer.id].calculated = calculated
            elif isinstance(consumer, Page):
                data = with_paths(_render(consumer, input), self._paths)
                result.ticket = self.spool.put(data)
                self.linked |= _routes_in(data) - {consumer.route.pathname}
                for name in self.calculations:
                    if name in self._unmade and b'"calculation":' + encode(name) in data:
                        self.make(self.calculations[name])  # A `stat` shows its counts.
            else:
                result.ticket = self.spool.put(_build(consumer, input))
        except Failed as failure:
            result.state, result.issues = failure.state, failure.issues
        del self._unmade[consumer.id]


def _routes_in(content: bytes) -> set[str]:
    return {route.decode() for route in _LINK.findall(content)}


def _one_page(plan: ReportPlan, wanted: str | int) -> ReportPlan:
    if not plan.pages:
        raise Misuse('the report has no pages; "trialrun view" gives its downloads')
    for index, page in enumerate(plan.pages):
        if wanted in (index, page.id):
            needed = [one for one in plan.calculations if one in page.calculations]
            return ReportPlan(calculations=needed, pages=[page])
    raise Misuse.of_page(wanted, (page.id for page in plan.pages))


def _expect(kind: type, returned: Any, function: str) -> None:
    if not isinstance(returned, kind):
        if inspect.iscoroutine(returned):
            returned.close()
        found = type(returned).__name__
        raise Failed("execution-failed", f"{function} must return {kind.__name__}, not {found}")


def _render(page: Page, input: Input) -> bytes:
    content = call(page.render, input)
    _expect(PageContent, content, "render")
    if not (isinstance(content.title, str) and isinstance(content.text_alternative, str)):
        raise Failed("execution-failed", "a page's title and text_alternative must be strings")
    fields = {"title": content.title, "textAlternative": content.text_alternative}
    try:
        return encode(fields | {"body": content.body})
    except (TypeError, ValueError) as error:
        raise Failed("execution-failed", f"a page's body must be JSON: {error}") from None


def _build(download: Download, input: Input) -> bytes:
    data: bytes = call(download.build, input)
    _expect(bytes, data, "build")
    return data
