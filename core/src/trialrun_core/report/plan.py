"""A report's plan, and its three kinds of consumer: calculations, pages and downloads."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from trialrun_core.report.formats import format_coverage
from trialrun_core.report.paths import Route, define_report_download_path
from trialrun_core.report.requirements import FactRequirement, Read, check_id
from trialrun_core.report.sample import ReportScope, Slot

Completeness = Literal["allow_partial", "require_complete"]

# It goes into a response header.
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+(?: ?; ?[\w-]+=[\w.-]+)*", re.ASCII)


@dataclass(frozen=True, slots=True, kw_only=True)
class Calculated:
    """The value of a calculation, and how much of the sample stands behind it."""

    state: Literal["available", "unavailable"]
    value: Any = None
    observed: int
    denominator: int
    """Every slot of the sample that is not excluded."""
    partial: bool
    reasons: tuple[str, ...] = ()
    """What is missing."""

    @property
    def coverage(self) -> str:
        return format_coverage(self.observed, self.denominator, self.partial)


@dataclass(frozen=True, slots=True)
class Observed:
    """What `evaluate` returns when its value rests on fewer slots than could be read."""

    value: Any
    count: int


class ReportInput(Protocol):
    """Reading what the consumer did not declare fails it, even if it catches the error."""

    @property
    def report(self) -> ReportScope: ...

    @property
    def route(self) -> Route | None:
        """None unless the consumer is a page."""

    def read_attempt(self, slot: Slot, fact: FactRequirement) -> Read: ...

    def read_run(self, run_id: str, fact: FactRequirement) -> Read: ...

    def calculation(self, calculation: "Calculation") -> Calculated: ...


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class _Consumer:
    id: str
    inputs: Sequence[FactRequirement] = ()
    slots: Sequence[Slot] | None = None
    """Narrows `inputs` to these slots and their runs, so that damage elsewhere cannot fail it."""

    def _check(self, function: str, **more: type) -> None:
        kind = type(self).__name__.lower()
        check_id(kind, self.id)
        if not callable(getattr(self, function)):
            raise TypeError(f'{kind} "{self.id}": {function} must be a function of the input')
        more["inputs"] = FactRequirement
        if self.slots is not None:
            more["slots"] = Slot
        _keep_lists(self, f'{kind} "{self.id}"', more)


def _keep_lists(holder: object, who: str, kinds: dict[str, type]) -> None:
    """Check each named list and store it as a tuple, so that it cannot change later."""
    for name, kind in kinds.items():
        given = getattr(holder, name)
        items = tuple(given) if hasattr(given, "__iter__") else (None,)
        for item in items:
            if not isinstance(item, kind):
                raise TypeError(f"{who}: {name} must be a list of {kind.__name__} objects")
        if items is not given:
            object.__setattr__(holder, name, items)


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Calculation(_Consumer):
    """A value over the sample, which pages and downloads can read. See `define_calculation`."""

    completeness: Completeness
    evaluate: Callable[[ReportInput], Any]

    def __post_init__(self) -> None:
        self._check("evaluate")
        if self.completeness not in ("allow_partial", "require_complete"):
            raise ValueError(
                f'calculation "{self.id}": completeness must be "allow_partial" or '
                f'"require_complete", not {self.completeness!r}'
            )


def define_calculation(
    id: str,
    inputs: Sequence[FactRequirement],
    completeness: Completeness,
    evaluate: Callable[[ReportInput], Any],
    *,
    slots: Sequence[Slot] | None = None,
) -> Calculation:
    """A value over the sample. `evaluate` returns JSON, or `Observed(json, count)`."""
    return Calculation(
        id=id, inputs=inputs, completeness=completeness, evaluate=evaluate, slots=slots
    )


@dataclass(frozen=True, slots=True)
class PageContent:
    """What a page shows, in the browser and in the terminal."""

    title: str
    body: Any
    """Any JSON. Objects with a known `type` are drawn; the rest become tables and lists."""
    text_alternative: str
    """What `trialrun show` prints."""


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Page(_Consumer):
    """A page of a report. `render` returns its content."""

    route: Route
    title: str
    render: Callable[[ReportInput], PageContent]
    calculations: Sequence[Calculation] = ()

    def __post_init__(self) -> None:
        self._check("render", calculations=Calculation)
        if not isinstance(self.route, Route) or not isinstance(self.title, str):
            raise TypeError(f'page "{self.id}" needs route=Route("/...") and a string as title')


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Download(_Consumer):
    """A file that a report offers. `build` returns its bytes."""

    path: str
    media_type: str
    build: Callable[[ReportInput], bytes]
    calculations: Sequence[Calculation] = ()

    def __post_init__(self) -> None:
        self._check("build", calculations=Calculation)
        define_report_download_path(self.path)
        if not (isinstance(self.media_type, str) and _MEDIA_TYPE.fullmatch(self.media_type)):
            raise ValueError(
                f'download "{self.id}": {self.media_type!r} is not a media type like "text/csv"'
            )


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportPlan:
    """The calculations, pages and downloads that a report consists of."""

    calculations: Sequence[Calculation] = ()
    pages: Sequence[Page] = ()
    downloads: Sequence[Download] = ()

    def __post_init__(self) -> None:
        kinds: dict[str, type] = {"calculations": Calculation, "pages": Page, "downloads": Download}
        _keep_lists(self, "ReportPlan", kinds)


class Report(Protocol):
    """A plugin that makes pages of finished runs. `define_report` makes one."""

    @property
    def name(self) -> str: ...

    def plan(self, scope: ReportScope, /) -> ReportPlan:
        """Called once, before any fact is read. A raise fails the whole report."""


@dataclass(frozen=True, slots=True)
class _DefinedReport:
    id: str
    plan: Callable[[ReportScope], ReportPlan]

    @property
    def name(self) -> str:
        return self.id


def define_report(id: str, plan: Callable[[ReportScope], ReportPlan]) -> Report:
    """A report named `id`, whose `plan` lists its calculations, pages and downloads."""
    check_id("report", id)
    if not callable(plan):
        raise TypeError(f'report "{id}": plan must be a function of the scope')
    return _DefinedReport(id, plan)
