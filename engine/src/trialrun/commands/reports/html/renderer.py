"""Turning a page's body into HTML. Templates escape every string."""

import json
import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from markupsafe import Markup, escape
from pydantic import ValidationError

from trialrun.base.text import shorten
from trialrun.commands.reports.colours import coloured
from trialrun.commands.reports.execution import LazyExecution
from trialrun.commands.reports.html import charts
from trialrun.commands.reports.html.conversation import steps_html
from trialrun.commands.reports.html.diffs import shown_files
from trialrun.commands.reports.html.frame import Frame
from trialrun.commands.reports.html.highlight import highlight
from trialrun.commands.reports.html.nodes import NODES, Cell, Column, Elsewhere, Table
from trialrun.commands.reports.html.rows import table_rows, timeline_rows
from trialrun.commands.reports.html.signs import BADGES, SIGNS
from trialrun.commands.reports.results import DownloadResult, PageResult, ReportExecution, Result
from trialrun.commands.reports.terminal import visible_bytes
from trialrun.record.reader import first_problem
from trialrun_core.report import PageContent, format_value

if TYPE_CHECKING:
    from jinja2 import Environment

POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "base-uri 'none'; form-action 'none'"
)
RUNTIME = {
    "report.css": "text/css; charset=utf-8",
    "report.js": "text/javascript; charset=utf-8",
    "icon.svg": "image/svg+xml",
}
_TEMPLATES = {
    **dict.fromkeys(("bars", "line", "scatter", "waterfall"), "charts.html"),
    **dict.fromkeys(("conversation", "diff", "code"), "evidence.html"),
}
_MOST_IN_MENU = 8
_DEEPEST = 24


def runtime_file(name: str) -> bytes:
    return (files(__package__) / "runtime" / name).read_bytes()


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"formatted": format_value, "shorten": shorten}
    environment.globals |= {"charts": charts, "highlight": highlight}
    environment.globals |= {"steps_html": steps_html, "shown_files": shown_files}
    environment.globals |= {"table_rows": table_rows, "timeline_rows": timeline_rows}
    environment.globals |= {"SIGNS": SIGNS, "BADGES": BADGES}
    return environment


@cache
def _macro(template: str, name: str) -> Callable[..., Markup]:
    macro: Callable[..., Markup] = getattr(_environment().get_template(template).module, name)
    return macro


class Renderer:
    def __init__(
        self,
        execution: ReportExecution,
        page_path: Callable[[PageResult], str],
        runtime_prefix: str,
        elsewhere: Callable[[Elsewhere], str | None] = lambda to: None,
        frame: Frame | None = None,
    ) -> None:
        """Each path, and what `elsewhere` gives, is relative to the top of the site."""
        self.elsewhere, self.frame = elsewhere, frame
        self.policy = frame.policy(POLICY) if frame else POLICY
        self.execution = execution
        self.page_path = page_path
        self.runtime_prefix = runtime_prefix
        top = [page for page in execution.pages if page.route.count("/") == 1]
        self.menu = top[:_MOST_IN_MENU]

    def unlinked(self, page: Result | None) -> list[PageResult]:
        """The pages that `page` lists, lest nothing lead to them."""
        execution, menu = self.execution, {one.route for one in self.menu}
        if isinstance(execution, LazyExecution):
            found = execution.unlinked(page) if isinstance(page, PageResult) else []
        elif page is execution.front_page:
            found = [one for one in execution.pages if one.route not in execution.linked]
        else:
            found = []
        return [one for one in found if one.route not in menu]

    def page(self, page: PageResult | None, at: str) -> bytes:
        """`at` is the path that it is read from, which its links are relative to."""
        if page and isinstance(self.execution, LazyExecution):
            self.execution.make(page)
            if page is self.execution.front_page or page in self.menu:
                self.execution.label_downloads()
        if page is None:
            content = PageContent(self.execution.report_id, "This report has no pages.", "")
        elif page.failed:
            content = PageContent(page.title, None, "")
        else:
            content = self.execution.content(page)
        return self.document(page, content, at)

    def failed_download(self, download: DownloadResult, at: str) -> bytes:
        return self.document(download, PageContent(download.path, None, ""), at)

    def document(self, result: Result | None, content: PageContent, at: str) -> bytes:
        drawing = Drawing(self, at)
        html = (
            _environment()
            .get_template("page.html")
            .render(
                page=drawing,
                site=self,
                result=result,
                title=content.title,
                body=None if result and result.failed else drawing.draw(content.body),
                policy=self.policy,
            )
        )
        return visible_bytes(coloured(html))


class Drawing:
    """One page being drawn."""

    def __init__(self, renderer: Renderer, at: str) -> None:
        self._renderer = renderer
        self.execution = renderer.execution
        self.root = "../" * at.count("/")
        self._depth = 0
        self.level = 2
        """Of the next heading."""
        self.contents: dict[str, str] = {}
        """The titles of the outermost sections, by their ids."""
        self._uses: Counter[str] = Counter()

    def href(self, route: str | None, to: Elsewhere | None = None) -> str | None:
        """None unless it is planned, or the viewer's. So a report can never link anywhere else."""
        if to and (path := self._renderer.elsewhere(to)):
            return self.root + path
        if (page := self.execution.routes.get(route or "")) is None:
            return None
        return self.root + self._renderer.page_path(page) or "./"

    def linked(self, route: str | None, text: str, to: Elsewhere | None = None) -> str:
        href = (route or to) and self.href(route, to)
        return Markup('<a href="%s">%s</a>') % (href, text) if href else text

    def download_href(self, path: str | None) -> str | None:
        mount = frame.mount if (frame := self._renderer.frame) else ""
        return f"{self.root}{mount}{path}" if path in self.execution.paths else None

    def anchor(self, title: str) -> str:
        """By its words, so that the address holds when another section appears."""
        id = self.unique("-".join(["section", *re.findall("[a-z]+", title.lower())[:4]]))
        self.contents[id] = title
        return id

    def unique(self, name: str) -> str:
        self._uses[name] += 1
        return name if self._uses[name] == 1 else f"{name}{self._uses[name]}"

    def under_heading(self, children: list[Any]) -> Markup:
        self.level, level = min(self.level + 1, 6), self.level
        try:
            return self.each(children)
        finally:
            self.level = level

    def each(self, children: list[Any]) -> Markup:
        return Markup("").join(map(self.block, children))

    def block(self, value: Any) -> Markup:
        drawn = self.draw(value)
        return drawn if isinstance(value, dict | list) else Markup("<p>%s</p>") % drawn

    def draw(self, value: Any) -> Markup:
        if not isinstance(value, dict | list):
            return escape(value if type(value) in (int, float) else format_value(value))
        if self._depth >= _DEEPEST or not value:
            return Markup("<code>%s</code>") % json.dumps(value, ensure_ascii=False)
        self._depth += 1
        try:
            return self._object(value) if isinstance(value, dict) else self._list(value)
        finally:
            self._depth -= 1

    def _object(self, value: dict[str, Any]) -> Markup:
        problem = None
        if _is_node(value):
            kind, fields = value["type"], {k: v for k, v in value.items() if k != "type"}
            try:
                node = NODES[kind].model_validate(fields)
            except ValidationError as error:
                problem = f'Shown as data, since it is no valid "{kind}": {first_problem(error)}'
            else:
                return _macro(_TEMPLATES.get(kind, "layout.html"), kind)(self, node)
        return _macro("layout.html", "fields")(self, value, problem)

    def _list(self, items: list[Any]) -> Markup:
        if any(map(_is_node, items)):
            return self.each(items)
        if all(isinstance(item, dict) and item for item in items):
            rows = [{key: Cell(value=cell) for key, cell in item.items()} for item in items]
            return _macro("layout.html", "table")(self, Table.model_construct(rows=rows))
        return _macro("layout.html", "bullets")(self, items)

    def columns(self, table: Table) -> list[tuple[Column, bool]]:
        """Each column, and whether it holds numbers."""
        keys = () if table.columns else dict.fromkeys(key for row in table.rows for key in row)
        found = []
        for column in table.columns or [Column(key=key) for key in keys]:
            cells = [row[column.key] for row in table.rows[:50] if column.key in row]
            plain = [cell.value for cell in cells if cell.text is None and not cell.marks]
            numeric = column.format or any(type(value) in (int, float) for value in plain)
            found.append((column, bool(numeric)))
        return found


def _is_node(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("type"), str) and value["type"] in NODES
