"""An execution as a web site. Every link in it is relative, so it works under any prefix."""

from collections.abc import Mapping
from dataclasses import dataclass

from trialrun.commands.reports.execution import LazyExecution
from trialrun.commands.reports.html import POLICY, RUNTIME, Renderer, runtime_file
from trialrun.commands.reports.results import ReportExecution

_HTML = "text/html; charset=utf-8"
_TEXT = "text/plain; charset=utf-8"
RUNTIME_PREFIX = "_runtime/"  # No route can start with an underscore.


@dataclass(frozen=True, slots=True)
class Response:
    """The answer to an HTTP request for a part of a report."""

    status: int
    headers: dict[str, str]
    body: bytes


def response(
    status: int, body: bytes, media_type: str = _TEXT, policy: str = POLICY, **more: str
) -> Response:
    headers = {
        "Content-Type": media_type,
        "Content-Length": str(len(body)),
        "Content-Security-Policy": f"{policy}; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
    }
    return Response(status, headers | {k.replace("_", "-"): v for k, v in more.items()}, body)


class Site:
    """Answers from what the execution produced, and runs no report code. Threads may share it."""

    def __init__(self, execution: ReportExecution) -> None:
        self._renderer = Renderer(
            execution, page_path=lambda page: page.route[1:], runtime_prefix=RUNTIME_PREFIX
        )

    def get(self, path: str) -> Response:
        """`path` starts with `/`, and has no query and none of the prefix that it is under."""
        found = planned(self._renderer, path, at=path[1:]) or runtime(path, RUNTIME)
        return found or response(404, b"This report has no such page.\n")


def html_response(status: int, html: bytes, renderer: Renderer) -> Response:
    return response(status, html, _HTML, renderer.policy)


def planned(renderer: Renderer, route: str, at: str) -> Response | None:
    """The report's page or download at a route, as read from the path `at`."""
    execution = renderer.execution
    page = execution.front_page if route == "/" else execution.routes.get(route)
    if page or route == "/":
        html = renderer.page(page, at)
        return html_response(500 if page and page.failed else 200, html, renderer)
    if (download := execution.paths.get(route[1:])) is None or not route.startswith("/"):
        return None
    if isinstance(execution, LazyExecution):
        execution.make(download)
    if download.failed:
        return html_response(500, renderer.failed_download(download, at), renderer)
    # As an attachment, even a download of HTML cannot run in the site's origin.
    disposition = f'attachment; filename="{route.rpartition("/")[2]}"'
    data = execution.data(download)
    return response(200, data, download.media_type, Content_Disposition=disposition)


def runtime(route: str, media_types: Mapping[str, str]) -> Response | None:
    name = route.removeprefix(f"/{RUNTIME_PREFIX}")
    if name != route and name in media_types:
        return response(200, runtime_file(name), media_types[name])
    return None
