"""Asking a report for its plan, and checking it before any fact is read."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from trialrun.commands.reports.errors import PlanInvalid
from trialrun_core.loader import describe_exception
from trialrun_core.report import Calculation, Download, Page, Report, ReportPlan, ReportScope

Consumer = Calculation | Page | Download


def make_plan(report: Report, scope: ReportScope) -> ReportPlan:
    where = f'report "{report.name}": plan-invalid'
    try:
        plan = report.plan(scope)
    except (Exception, SystemExit) as error:
        raise PlanInvalid(f"{where}: {describe_exception(error)}") from error
    if not isinstance(plan, ReportPlan):
        raise PlanInvalid(f"{where}: plan() must return a ReportPlan, not {type(plan).__name__}")
    if problems := list(dict.fromkeys(_problems(plan, scope))):
        more = f"; and {len(problems) - 5} more" if len(problems) > 5 else ""
        raise PlanInvalid(f"{where}: {'; '.join(problems[:5])}{more}")
    return plan


def _repeated(names: Iterable[str], *, any_case: bool = False) -> Iterable[str]:
    seen = set()
    for name in names:
        key = name.lower() if any_case else name
        if key in seen:
            yield name
        seen.add(key)


def _problems(plan: ReportPlan, scope: ReportScope) -> Iterable[str]:
    consumers: list[Consumer] = [*plan.calculations, *plan.pages, *plan.downloads]
    for name in _repeated(consumer.id for consumer in consumers):
        yield f'the id "{name}" is used twice'

    # A download's path is its address in `view`, so it may not repeat a route either.
    addresses = [page.route.pathname for page in plan.pages]
    addresses += [f"/{download.path}" for download in plan.downloads]
    for address in _repeated(addresses, any_case=True):
        yield f'the route or path "{address}" is used twice (case is ignored)'
    files = {download.path.lower() for download in plan.downloads}
    for download in plan.downloads:
        for parent in PurePosixPath(download.path).parents:
            if str(parent).lower() in files:
                yield f'"{parent}" is both a file and the directory of "{download.path}"'

    lists = dict.fromkeys(consumer.inputs for consumer in consumers)
    requirements = dict.fromkeys(fact for inputs in lists for fact in inputs)
    for name in _repeated(fact.id for fact in requirements):
        yield f'two different facts share the id "{name}"; define it once and reuse the object'

    planned, slots = set(plan.calculations), {slot.id: slot for slot in scope.sample.slots}
    for consumer in consumers:
        for calculation in () if isinstance(consumer, Calculation) else consumer.calculations:
            if calculation not in planned:
                yield f'calculation "{calculation.id}" is missing from ReportPlan(calculations=...)'
        for slot in consumer.slots or ():
            if (known := slots.get(slot.id)) is not slot and known != slot:
                yield f'"{consumer.id}" lists a slot that is not in the sample'
