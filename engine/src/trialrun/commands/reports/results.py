"""What one execution of a report produced. It holds no report code, and no path to the record."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

from trialrun.commands.reports.spool import Spool, Ticket
from trialrun_core.report import Calculated, PageContent, Sample

State = Literal["success", "input-invalid", "execution-failed", "plan-invalid"]


@dataclass(slots=True, kw_only=True)
class Result:
    id: str
    state: State = "success"
    issues: tuple[str, ...] = ()
    calculations: tuple[str, ...] = ()
    ticket: Ticket | None = None

    @property
    def failed(self) -> bool:
        return self.state != "success"

    def describe(self) -> dict[str, Any]:
        return {"id": self.id, "state": self.state, "issues": self.issues}


@dataclass(slots=True, kw_only=True)
class CalculationResult(Result):
    calculated: Calculated | None = None

    def describe(self, *, value: bool = False) -> dict[str, Any]:
        about = Result.describe(self)
        if found := self.calculated:
            keys = ("state", "observed", "denominator", "partial", "reasons")
            about["result"] = {key: getattr(found, key) for key in keys}
            about["result"] |= {"value": found.value} if value else {}
        return about


@dataclass(slots=True, kw_only=True)
class PageResult(Result):
    index: int
    """Its place in the plan."""
    route: str
    title: str


@dataclass(slots=True, kw_only=True)
class DownloadResult(Result):
    path: str
    media_type: str


@dataclass(eq=False)
class ReportExecution:
    """Close it, or use it in a `with`, to free its temporary file."""

    report_id: str
    sample: Sample
    spool: Spool
    calculations: dict[str, CalculationResult] = field(default_factory=dict)
    pages: list[PageResult] = field(default_factory=list)
    downloads: list[DownloadResult] = field(default_factory=list)
    linked: set[str] = field(default_factory=set)
    """The routes that some other page links to."""

    @property
    def failures(self) -> list[Result]:
        results = (*self.calculations.values(), *self.pages, *self.downloads)
        return [result for result in results if result.failed]

    @cached_property
    def routes(self) -> dict[str, PageResult]:
        return {page.route: page for page in self.pages}

    @cached_property
    def paths(self) -> dict[str, DownloadResult]:
        return {download.path: download for download in self.downloads}

    @property
    def front_page(self) -> PageResult | None:
        return self.routes.get("/") or next(iter(self.pages), None)

    def data(self, result: Result) -> bytes:
        """A download's bytes, or a page's content as JSON. Only a success has any."""
        assert result.ticket is not None
        return self.spool.get(result.ticket)

    def content(self, page: PageResult) -> PageContent:
        found = json.loads(self.data(page))
        return PageContent(found["title"], found["body"], found["textAlternative"])

    def close(self) -> None:
        self.spool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
