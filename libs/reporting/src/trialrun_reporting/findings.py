"""Why a trial failed, as labelled rows that each reporter lays out in its own way."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from trialrun_core import GraderResult, Location, TrialItem, TrialResult
from trialrun_core.verdicts import result_of
from trialrun_reporting.text import cut_middle, one_line, plural, printable, scope_name, score_text

Row = tuple[str, str]
_DETAILS_SHOWN = 5
_VARYING = re.compile(r"[0-9a-f]{8,}|[0-9]+")


class Finding(NamedTuple):
    """A grader that failed, a limit that was reached, or an error."""

    title: str
    rows: tuple[Row, ...]
    location: Location | None
    is_grader: bool = False


def trial_name(item: TrialItem, *, scoped: bool = True) -> str:
    name = one_line(item.stimulus.name)
    if scoped:
        name = f"{scope_name(item)} › {name}"
    return f"{name} #{item.trial_index + 1}" if item.total_trials > 1 else name


def grader_name(result: GraderResult) -> str:
    return result.configured_name or result.name or result.grader_type or "grader"


def failed(result: GraderResult) -> bool:
    return not result.passed or result.errored


def fingerprint(result: TrialResult) -> int:
    """Equal for trials whose failures differ only in numbers, ids and the workspace's path."""
    graders = result.grade.details if result.grade else ()
    causes = [one for one in graders if failed(one)]
    said = [result.error, result.failure, *(t for one in causes for t in (one.evidence, one.found))]
    text = "\0".join(filter(None, said))
    if result.trajectory and result.trajectory.work_dir:
        text = text.replace(result.trajectory.work_dir, "")
    return hash((result.blame, _VARYING.sub("0", text), *(one.name for one in causes)))


def _grader_rows(result: GraderResult) -> Iterator[tuple[str, str | None]]:
    yield "why", result.evidence or None
    yield "wanted", result.wanted
    yield "found", result.found
    if result.found is None:
        details = [one for one in result.details or () if failed(one)]
        for one in details[:_DETAILS_SHOWN]:
            yield "check", ": ".join(filter(None, (one.name, one.evidence)))
            yield "wanted", one.wanted
            yield "found", one.found
        if len(details) > _DETAILS_SHOWN:
            yield "check", f"and {plural(len(details) - _DETAILS_SHOWN, 'other')}"


def findings(item: TrialItem, result: TrialResult, limit: int) -> list[Finding]:
    """All text is printable, and each row is cut to about `limit` characters."""

    def clean(text: str) -> str:
        return printable(cut_middle(text, limit)).strip("\n").rstrip() or "(empty)"

    found = []
    graders = [one for one in (result.grade.details if result.grade else ()) if failed(one)]
    if result.status == "error" or (result.error and not any(one.errored for one in graders)):
        late = result_of(result) == "timed out"
        title = "timed out" if late else f"{result.blame or 'unattributed'} error"
        found.append(Finding(title, (("why", clean(result.error or "")),), item.location))
    if result.failure and not any(one.evidence == result.failure for one in graders):
        rows = (("why", clean(result.failure)),)
        found.append(Finding("limit reached", rows, item.location))
    # A limit stands among the graders. It goes first, as the likely cause of the rest.
    for one in sorted(graders, key=lambda one: one.evidence != result.failure):
        note = " (grader error)" if one.errored else " (required)" if one.required else ""
        said = tuple((label, clean(text)) for label, text in _grader_rows(one) if text is not None)
        title = one_line(grader_name(one)) + note
        is_grader = one.evidence != result.failure
        found.append(Finding(title, said, one.location or item.location, is_grader))
    if not found and result.grade and result.passed is False:
        # Every grader passed, but with scores that are too low; or the grading itself broke.
        title = score_text(result.grade.score, item.run.threshold)
        why = (("why", clean(result.grade.evidence)),)
        found.append(Finding(title, why, item.location))
    return found


def rows_text(rows: tuple[Row, ...]) -> str:
    return "\n".join(
        f"{label + ':':8}" + text.replace("\n", "\n" + " " * 8) for label, text in rows
    )
