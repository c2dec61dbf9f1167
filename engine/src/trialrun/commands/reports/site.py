"""An execution as a web site. Every link in it is relative, so it works under any prefix."""

from dataclasses import dataclass

from trialrun.commands.reports.execution import LazyExecution
from trialrun.commands.reports.html import POLICY, RUNTIME, Renderer, runtime_file
from trialrun.commands.reports.results import ReportExecution

_HTML = "text/html; charset=utf-8"
_TEXT = "text/plain; charset=utf-8"
_RUNTIME_PREFIX = "_runtime/"  # No route can start with an underscore.


@dataclass(frozen=True, slots=True)
class Response:
    """The answer to an HTTP request for a part of a report."""

    status: int
    headers: dict[str, str]
    body: bytes


def response(status: int, body: bytes, media_type: str = _TEXT, **more: str) -> Response:
    headers = {
        "Content-Type": media_type,
        "Content-Length": str(len(body)),
        "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
    }
    return Response(status, headers | {k.replace("_", "-"): v for k, v in more.items()}, body)


class Site:
    """Answers from what the execution produced, and runs no report code. Threads may share it."""

    def __init__(self, execution: ReportExecution) -> None:
        self._execution = execution
        self._renderer = Renderer(
            execution, page_path=lambda page: page.route[1:], runtime_prefix=_RUNTIME_PREFIX
        )

    def get(self, path: str) -> Response:
        """`path` starts with `/`, and has no query and none of the prefix that it is under."""
        execution, relative = self._execution, path[1:] if path.startswith("/") else "?"
        page = execution.front_page if path == "/" else execution.routes.get(path)
        if page or path == "/":
            html = self._renderer.page(page, at=relative)
            return response(500 if page and page.failed else 200, html, _HTML)
        if download := execution.paths.get(relative):
            if isinstance(execution, LazyExecution):
                execution.make(download)
            if download.failed:
                return response(500, self._renderer.failed_download(download, at=relative), _HTML)
            # As an attachment, even a download of HTML cannot run in the site's origin.
            disposition = f'attachment; filename="{relative.rpartition("/")[2]}"'
            data = execution.data(download)
            return response(200, data, download.media_type, Content_Disposition=disposition)
        name = relative.removeprefix(_RUNTIME_PREFIX)
        if name != relative and name in RUNTIME:
            return response(200, runtime_file(name), RUNTIME[name])
        return response(404, b"This report has no such page.\n")
