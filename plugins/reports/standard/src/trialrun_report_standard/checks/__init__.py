"""The page of a gate, an audit or a skill test, and its verdict on the front page."""

from collections.abc import Sequence
from functools import partial

from trialrun_core.report import Page, PageContent, ReportInput, Route, Run, check_result
from trialrun_report_standard import summary
from trialrun_report_standard.checks import audit, gate, skill
from trialrun_report_standard.checks.parts import Folder, as_text
from trialrun_report_standard.nodes import link, node, paragraphs, present
from trialrun_report_standard.trials import REASONS, Names, Node, load, provenance

_KINDS = {
    "gate": (gate.verdicts, gate.findings),
    "audit": (audit.verdicts, audit.findings),
    "skill test": (skill.verdicts, skill.findings),
}


def run_of(runs: Sequence[Run]) -> Run | None:
    """Any run of a folder gives its result, if it has a slot to be read by."""
    return next((run for run in runs if run.check and run.slots), None)


def page_id(names: Names, run: Run) -> str:
    name = str(run.check).replace(" ", "-")
    if len(names.sample.folders) == 1:
        return name
    return f"{name}:{run.folder}" if run.folder.isprintable() else names.check_route(run)


def pages(names: Names) -> list[Page]:
    return [
        Page(
            id=page_id(names, run),
            route=Route(names.check_route(run)),
            title=_title(names, run),
            inputs=(*REASONS, check_result),
            slots=[slot for one in runs for slot in one.slots],
            render=partial(_render, names, run),
        )
        for runs in names.folders.values()
        if (run := run_of(runs))
    ]


def _title(names: Names, run: Run) -> str:
    return str(run.check).capitalize() + f" {run.folder}" * (len(names.sample.folders) > 1)


def _verdicts(run: Run, found: Node | None) -> list[Node]:
    callouts = _KINDS[str(run.check)][0](found) if found else []
    text = "It gives its verdict once all its trials have ended."
    title = f"The {run.check} did not finish" if found is None else f"The {run.check} is empty"
    return callouts or [node("callout", tone="warning", title=title, text=text)]


def lead(names: Names, run: Run, input: ReportInput) -> list[Node]:
    *others, last = _verdicts(run, input.read_run(run.id, check_result).value)
    return [*others, last | {"children": [link("All that it found", names.check_route(run))]}]


def _render(names: Names, run: Run, input: ReportInput) -> PageContent:
    runs, found = names.folders[run.folder], input.read_run(run.id, check_result).value
    trials = load(input, (slot for one in runs for slot in one.slots))
    warnings, body = summary.warnings(names, runs, trials), _verdicts(run, found)
    if found:
        body += present(*_KINDS[str(run.check)][1](found, Folder(run.folder, trials, found)))
    text = paragraphs(summary.warning_text(warnings), *map(as_text, body))
    box = summary.warning_box(warnings, provenance(input, runs))
    return PageContent(_title(names, run), present(box, *body), text)
