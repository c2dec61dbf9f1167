"""The rows of tables and timelines. There are too many for a template, so escape each string."""

from collections.abc import Sequence
from html import escape
from typing import Any, Protocol

from markupsafe import Markup

from trialrun.commands.reports.html.charts import Scale
from trialrun.commands.reports.html.nodes import Cell, Column, Elsewhere, Mark, Table, Waterfall
from trialrun.commands.reports.html.signs import BADGES, SIGNS
from trialrun_core.report import format_value

_PAGE_ROWS = 25  # As in report.js.


class Page(Protocol):
    def href(self, route: str | None, to: Elsewhere | None = None) -> str | None: ...

    def draw(self, value: Any) -> Markup: ...


def _mark(page: Page, mark: Mark) -> str:
    text, sign = escape(mark.text), SIGNS[mark.tone]
    shared = f'class="mark {mark.tone}{" outlined" * mark.outlined}"'
    named = f'title="{text}" aria-label="{text}"'
    if href := page.href(mark.route, mark.to):
        return f'<a {shared} href="{escape(href)}" {named}>{sign}</a>'
    return f'<span {shared} role="img" {named}>{sign}</span>'


def _linked(page: Page, cell: Cell, html: str) -> str:
    href = (cell.route or cell.to) and page.href(cell.route, cell.to)
    return f'<a href="{escape(href)}">{html}</a>' if href else html


def _content(page: Page, cell: Cell, column: Column) -> str:
    if cell.marks:
        text = f"<span>{_linked(page, cell, escape(cell.text))}</span>" if cell.text else ""
        marks = "".join([_mark(page, one) for one in cell.marks])
        return f'<span class="marks">{marks}{text}</span>'
    if cell.text is not None:
        html = escape(cell.text)
    elif isinstance(cell.value, str):
        html = escape(cell.value)
    elif column.format:
        html = escape(format_value(cell.value, column.format))
    else:
        html = str(page.draw(cell.value))
    html = _linked(page, cell, html)
    return (
        f'<span class="state {cell.tone}">{BADGES[cell.tone]}{html}</span>' if cell.tone else html
    )


def table_rows(
    page: Page, table: Table, columns: Sequence[tuple[Column, bool]], few: bool
) -> Markup:
    """With `few` columns, each cell has its heading, which a phone shows beside it."""
    starts = []
    for column, numeric in columns:
        label = f' data-label="{escape(column.heading)}"' * few
        missing = f'<td class="note{" num" * numeric}"{label} data-sort="">n/a</td>'
        starts.append((column, "<td" + ' class="num"' * numeric + label, missing))
    html = []
    for number, row in enumerate(table.rows):
        html.append("<tr>" if number < _PAGE_ROWS else '<tr class="more">')
        for column, start, missing in starts:
            cell = row.get(column.key)
            if cell is None or (cell.value is None and cell.text is None and not cell.marks):
                html.append(missing)
                continue
            sort = f' data-sort="{cell.value}"' if type(cell.value) in (int, float) else ""
            search = f' data-search="{escape(cell.search)}"' if cell.search else ""
            note = f"<small>{escape(cell.note)}</small>" if cell.note else ""
            html.append(f"{start}{sort}{search}>{_content(page, cell, column)}{note}</td>")
        html.append("</tr>\n")
    return Markup("".join(html))


def timeline_rows(timeline: Waterfall, scale: Scale, rules: Markup) -> Markup:
    html = []
    for span in timeline.items:
        left, width = scale.extent(span.start, span.duration or 0)
        label = escape(span.label)
        label = f'<a href="#{span.anchor}">{label}</a>' if span.anchor else label
        start, took = (escape(format_value(ms, "duration")) for ms in (span.start, span.duration))
        kind = span.tone or f"series-{min(span.depth, 1)}"
        html.append(
            f'<tr class="{kind}">\n'
            f'<th scope="row" class="depth-{span.depth}">{BADGES.get(span.tone or "", "")}{label}'
            f'</th>\n<td class="track"><span class="unseen">{start}</span>'
            f'<svg height="26" aria-hidden="true">{rules}<rect class="bar" x="{left}%" '
            f'width="{width}%" y="7" height="12" rx="2"/></svg></td>\n'
            f'<td class="num">{took}</td>\n</tr>\n'
        )
    return Markup("".join(html))
