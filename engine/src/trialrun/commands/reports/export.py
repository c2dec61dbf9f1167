"""Writing an execution as a static site: all of it, or nothing."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from trialrun.base.forks import Crew
from trialrun.commands.reports.errors import Misuse
from trialrun.commands.reports.execution import LazyExecution
from trialrun.commands.reports.html import RUNTIME, Renderer, runtime_file
from trialrun.commands.reports.results import PageResult, ReportExecution
from trialrun.commands.reports.spool import encode, flush_all
from trialrun.commands.reports.terminal import failure_text
from trialrun_core import TrialrunError

SITE_FORMAT = 1
_SHARE = 40
"""Pages."""
_File = tuple[str, str, str, bytes]
"""Its path, kind, media type and content."""


def check_target(out: Path) -> None:
    if os.path.lexists(out):
        raise Misuse(f"{out} already exists; name a new directory, or remove it first")


def export_site(execution: ReportExecution, out: Path) -> None:
    """Raises `TrialrunError`, and publishes nothing, if any consumer failed or `out` exists."""
    check_target(out)
    draft = out.absolute().with_name(f".trialrun-export-{uuid.uuid4().hex[:12]}")
    try:
        draft.mkdir(parents=True)
        try:
            _write(execution, draft)
            check_target(out)  # A rename would replace an empty directory made meanwhile.
            draft.rename(out)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise
    except OSError as error:
        raise TrialrunError(f"cannot write {out}: {error.strerror}") from error


def _page_path(page: PageResult) -> str:
    return f"pages/{page.index}.html"


def _data_path(page: PageResult) -> str:
    return f"host-data/{page.index}.json"


def _page_files(renderer: Renderer, pages: Sequence[PageResult]) -> Iterator[_File]:
    execution = renderer.execution
    for page in pages:
        yield _page_path(page), "page", "text/html", renderer.page(page, at=_page_path(page))
        used = [execution.calculations[name].describe() for name in page.calculations]
        about = encode(page.describe() | {"route": page.route, "calculations": used})
        data = about[:-1] + b"," + execution.data(page)[1:]  # Two objects as one, unparsed.
        yield _data_path(page), "host-data", "application/json", data


def _other_files(renderer: Renderer) -> Iterator[_File]:
    execution = renderer.execution
    yield "index.html", "index", "text/html", renderer.page(execution.front_page, at="index.html")
    for name, media_type in RUNTIME.items():
        yield f"runtime/{name}", "runtime", media_type.partition(";")[0], runtime_file(name)
    for download in execution.downloads:
        yield download.path, "download", download.media_type, execution.data(download)


def _save(root: Path, files: Iterator[_File]) -> list[dict[str, Any]]:
    saved = []
    for path, kind, media_type, data in files:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(data)
        saved.append({"path": path, "kind": kind, "mediaType": media_type, "size": len(data)})
    return saved


def _refuse_failures(execution: ReportExecution) -> None:
    if failures := execution.failures:
        listed = "\n".join(failure_text(failure) for failure in failures[:10])
        more = f"\nand {len(failures) - 10:,} more" if len(failures) > 10 else ""
        raise TrialrunError(
            f"nothing was exported, since part of the report failed:\n{listed}{more}"
        )


def _write_pages(given: ReportExecution, renderer: Renderer, root: Path) -> list[dict[str, Any]]:
    """Report code runs here and in order. Meanwhile other cores draw the pages that it has made."""

    def draw(pages: list[PageResult]) -> list[dict[str, Any]]:
        return _save(root, _page_files(renderer, pages))

    # These tell of all the other pages and downloads, so they come last.
    last = {page.id: page for page in (given.front_page, *renderer.menu) if page}
    saved, waiting = list[dict[str, Any]](), list[PageResult]()
    with Crew(draw) as crew:

        def hand_out() -> None:
            while saved and len(waiting) > _SHARE and crew.has_room():
                flush_all()
                crew.give([waiting.pop() for _ in range(_SHARE)])

        for one in given.making() if isinstance(given, LazyExecution) else given.pages:
            if isinstance(one, PageResult) and not (one.failed or one.id in last):
                waiting.append(one)
            if len(waiting) > _SHARE and not saved:  # So that each copy has the templates.
                saved += draw([waiting.pop()])
            hand_out()
        _refuse_failures(given)
        while waiting:
            saved += draw([waiting.pop()])
            hand_out()
        return [*saved, *draw([*last.values()]), *chain(*crew.results())]


def _write(given: ReportExecution, root: Path) -> None:
    execution = given.plain() if isinstance(given, LazyExecution) else given
    renderer = Renderer(execution, page_path=_page_path, runtime_prefix="runtime/")
    drawn = {one["path"]: one for one in _write_pages(given, renderer, root)}
    index, *others = _save(root, _other_files(renderer))
    pages = (drawn[path(page)] for page in execution.pages for path in (_page_path, _data_path))
    manifest = {
        "formatVersion": SITE_FORMAT,
        "report": execution.report_id,
        "routes": [
            {"route": page.route, "id": page.id, "page": _page_path(page), "data": _data_path(page)}
            for page in execution.pages
        ],
        "calculations": [one.describe() for one in execution.calculations.values()],
        "files": [index, *pages, *others],
    }
    (root / "manifest.json").write_text(json.dumps(manifest, indent=1))
