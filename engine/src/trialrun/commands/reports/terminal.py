"""A page for the terminal: as text, or as data."""

import re
from typing import Any

from trialrun.commands.reports.colours import uncoloured
from trialrun.commands.reports.results import PageResult, ReportExecution, Result

# Control characters, and the marks that reverse the direction of what follows.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_USUAL = bytes([*b"\t\n", *range(32, 127)])


def visible(text: str) -> str:
    """Spell out what a terminal or a browser would act on, such as an escape sequence."""
    text = text.replace("\r\n", "\n")
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def visible_bytes(text: str) -> bytes:
    """For a whole page, in which only the few unusual characters need a closer look."""
    data = text.encode(errors="surrogatepass")
    unusual = data.translate(None, _USUAL).decode(errors="surrogatepass")
    return visible(text).encode() if _UNSAFE.search(unusual) else data


def failure_text(result: Result) -> str:
    kind = type(result).__name__.removesuffix("Result").lower()
    issues = "".join(f"\n  {issue}" for issue in result.issues)
    return visible(f'{kind} "{result.id}": {result.state}{issues}')


def page_text(execution: ReportExecution, page: PageResult) -> str:
    """Its text alternative and the coverage of its calculations, or why it failed."""
    if page.failed:
        way_round = "\nOther pages may work (--page), and --eval or --experiment can leave it out."
        return failure_text(page) + way_round * (page.state == "input-invalid")
    lines = [execution.content(page).text_alternative.rstrip("\n")]
    lines += [""] * bool(page.calculations)
    for name in page.calculations:
        found = execution.calculations[name].calculated
        assert found is not None
        missing = f" · unavailable ({'; '.join(found.reasons)})" * (found.state == "unavailable")
        lines.append(f"{name}: {found.coverage}{missing}")
    return visible(uncoloured("\n".join(lines)))


def page_data(execution: ReportExecution, page: PageResult) -> dict[str, Any]:
    about = page.describe() | {"route": page.route, "title": page.title}
    if not page.failed:
        content = execution.content(page)
        about |= {"title": content.title, "body": content.body}
        about["textAlternative"] = content.text_alternative
    return about


def execution_data(execution: ReportExecution) -> dict[str, Any]:
    """What `show --json` prints."""
    sample = execution.sample
    runs = [
        {
            **{key: getattr(run, key) for key in ("id", "experiment", "folder", "issues")},
            **{key: getattr(run, key) for key in ("spec", "variant", "model")},
        }
        for run in sample.runs
    ]
    slots = [
        {
            **{key: getattr(slot, key) for key in ("id", "stimulus", "state", "locator", "issues")},
            "runId": slot.run_id,
            "trialIndex": slot.trial_index,
        }
        for slot in sample.slots
    ]
    return {
        "report": execution.report_id,
        "sample": {
            "denominator": sample.denominator,
            "issues": sample.issues,
            "runs": runs,
            "slots": slots,
        },
        "calculations": [one.describe(value=True) for one in execution.calculations.values()],
        "pages": [page_data(execution, page) for page in execution.pages],
    }
