"""One execution of a report: sample, plan, inputs, parsers, calculations, pages, downloads."""

import inspect
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trialrun.commands.reports.calculations import calculate
from trialrun.commands.reports.consumers import Failed, Input, call, check_inputs
from trialrun.commands.reports.errors import Misuse
from trialrun.commands.reports.inputs import load_facts
from trialrun.commands.reports.planning import Consumer, make_plan
from trialrun.commands.reports.results import (
    CalculationResult,
    DownloadResult,
    PageResult,
    ReportExecution,
    Result,
)
from trialrun.commands.reports.sample import open_record
from trialrun.commands.reports.spool import Spool, encode
from trialrun_core import TrialrunError
from trialrun_core.report import Download, Page, PageContent, Report, ReportPlan, ReportScope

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
    spool = Spool()
    try:
        return _execute(report, folders, experiments, stimuli, page, spool)
    except BaseException as error:
        spool.close()
        if isinstance(error, OSError):
            raise TrialrunError(f"cannot run the report: {error}") from error
        raise


def _execute(
    report: Report,
    folders: Sequence[Path],
    experiments: Collection[str],
    stimuli: Collection[str],
    only: str | int | None,
    spool: Spool,
) -> ReportExecution:
    record = open_record(folders, experiments, stimuli)
    scope, gaps = ReportScope(record.sample), record.gaps
    whole = make_plan(report, scope)
    plan = whole if only is None else _one_page(whole, only)
    facts = load_facts(record, [*plan.calculations, *plan.pages, *plan.downloads], spool)
    del record

    execution = ReportExecution(report.name, scope.sample, spool)
    slots = {slot.id: slot for slot in scope.sample.slots}

    def input_for(consumer: Consumer) -> Input:
        input = Input(consumer, scope, slots, facts, execution.calculations)
        check_inputs(input)
        return input

    facts.run_parsers()
    for calculation in plan.calculations:
        result = execution.calculations[calculation.id] = CalculationResult(id=calculation.id)
        with _outcome(result):
            result.calculated = calculate(calculation, input_for(calculation), facts, gaps)
    shown = set(plan.pages)
    for index, page in enumerate(whole.pages):
        if page in shown:
            _render(execution, index, page, input_for)
    for download in plan.downloads:
        _build(execution, download, input_for)
    return execution


def _one_page(plan: ReportPlan, wanted: str | int) -> ReportPlan:
    if not plan.pages:
        raise Misuse('the report has no pages; "trialrun view" gives its downloads')
    for index, page in enumerate(plan.pages):
        if wanted in (index, page.id):
            needed = [one for one in plan.calculations if one in page.calculations]
            return ReportPlan(calculations=needed, pages=[page])
    raise Misuse.of_page(wanted, (page.id for page in plan.pages))


@contextmanager
def _outcome(result: Result) -> Iterator[None]:
    try:
        yield
    except Failed as failure:
        result.state, result.issues = failure.state, failure.issues


def _expect(kind: type, returned: Any, function: str) -> None:
    if not isinstance(returned, kind):
        if inspect.iscoroutine(returned):
            returned.close()
        found = type(returned).__name__
        raise Failed("execution-failed", f"{function} must return {kind.__name__}, not {found}")


def _render(
    execution: ReportExecution, index: int, page: Page, input_for: Callable[[Consumer], Input]
) -> None:
    result = PageResult(
        id=page.id,
        index=index,
        route=page.route.pathname,
        title=page.title,
        calculations=tuple(one.id for one in page.calculations),
    )
    execution.pages.append(result)
    with _outcome(result):
        content = call(page.render, input_for(page))
        _expect(PageContent, content, "render")
        if not (isinstance(content.title, str) and isinstance(content.text_alternative, str)):
            raise Failed("execution-failed", "a page's title and text_alternative must be strings")
        fields = {"title": content.title, "textAlternative": content.text_alternative}
        try:
            data = encode(fields | {"body": content.body})
        except (TypeError, ValueError) as error:
            raise Failed("execution-failed", f"a page's body must be JSON: {error}") from None
        result.ticket = execution.spool.put(data)
        execution.linked |= {route.decode() for route in _LINK.findall(data)} - {result.route}


def _build(
    execution: ReportExecution, download: Download, input_for: Callable[[Consumer], Input]
) -> None:
    result = DownloadResult(
        id=download.id,
        path=download.path,
        media_type=download.media_type,
        calculations=tuple(one.id for one in download.calculations),
    )
    execution.downloads.append(result)
    with _outcome(result):
        data = call(download.build, input_for(download))
        _expect(bytes, data, "build")
        result.ticket = execution.spool.put(data)
