"""Writing an execution as a static site: all of it, or nothing."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trialrun.commands.reports.errors import Misuse
from trialrun.commands.reports.html import RUNTIME, Renderer, runtime_file
from trialrun.commands.reports.results import PageResult, ReportExecution
from trialrun.commands.reports.spool import encode
from trialrun.commands.reports.terminal import failure_text, page_data
from trialrun_core import TrialrunError

SITE_FORMAT = 1


def check_target(out: Path) -> None:
    if os.path.lexists(out):
        raise Misuse(f"{out} already exists; name a new directory, or remove it first")


def export_site(execution: ReportExecution, out: Path) -> None:
    """Raises `TrialrunError`, and publishes nothing, if any consumer failed or `out` exists."""
    check_target(out)
    if failures := execution.failures:
        listed = "\n".join(failure_text(failure) for failure in failures[:10])
        more = f"\nand {len(failures) - 10:,} more" if len(failures) > 10 else ""
        raise TrialrunError(
            f"nothing was exported, since part of the report failed:\n{listed}{more}"
        )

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


def _files(execution: ReportExecution) -> Iterator[tuple[str, str, str, bytes]]:
    """Each file's path, kind, media type and content."""
    renderer = Renderer(execution, page_path=_page_path, runtime_prefix="runtime/")
    yield "index.html", "index", "text/html", renderer.page(execution.front_page, at="index.html")
    for page in execution.pages:
        yield _page_path(page), "page", "text/html", renderer.page(page, at=_page_path(page))
        used = [execution.calculations[name].describe() for name in page.calculations]
        data = encode(page_data(execution, page) | {"calculations": used})
        yield _data_path(page), "host-data", "application/json", data
    for name, media_type in RUNTIME.items():
        yield f"runtime/{name}", "runtime", media_type.partition(";")[0], runtime_file(name)
    for download in execution.downloads:
        yield download.path, "download", download.media_type, execution.data(download)


def _write(execution: ReportExecution, root: Path) -> None:
    files: list[dict[str, Any]] = []
    for path, kind, media_type, data in _files(execution):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(data)
        files.append({"path": path, "kind": kind, "mediaType": media_type, "size": len(data)})
    manifest = {
        "formatVersion": SITE_FORMAT,
        "report": execution.report_id,
        "routes": [
            {"route": page.route, "id": page.id, "page": _page_path(page), "data": _data_path(page)}
            for page in execution.pages
        ],
        "calculations": [one.describe() for one in execution.calculations.values()],
        "files": files,
    }
    (root / "manifest.json").write_text(json.dumps(manifest, indent=1))
