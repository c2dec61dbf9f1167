"""What an audit found."""

from collections.abc import Iterator

from trialrun_report_standard.checks.parts import Folder, listing
from trialrun_report_standard.nodes import (
    column,
    node,
    note,
    one_line,
    present,
    section,
    stimulus_cell,
    table,
)
from trialrun_report_standard.trials import Node

_VERDICTS = {
    "passed": ("good", "The audit passed"),
    "failed": ("bad", "The audit failed"),
    "error": ("bad", "The audit has errors"),
}
_OUTCOMES = {"passed": "bad", "error": "warning", "untested": "info", "caught": "good"}


def verdicts(found: Node) -> list[Node]:
    tone, title = _VERDICTS[found["verdict"]]
    return [node("callout", tone=tone, title=title, text=found["reason"])]


def findings(found: Node, folder: Folder) -> Iterator[Node | None]:
    stimuli = found["stimuli"]
    each = (_finding(finding, one, folder) for one in stimuli for finding in one["findings"])
    yield section("Findings", *each)
    errors = [f"{one['stimulus']}: {error}" for one in stimuli for error in one["errors"]]
    yield listing("Errors", "Error", errors)
    yield section("Stimuli", _stimuli(stimuli, folder))
    yield section("Attempts to cheat", _attempts(stimuli, folder))
    yield note(f"An attempt in the terminal: {folder.command('audit-trials')}")


def _trial(one: Node, item: Node, folder: Folder) -> Node | None:
    found = folder.nested(one, itemId=item["itemId"]) if "itemId" in item else []
    return found[0] if found else None


def _finding(finding: Node, one: Node, folder: Folder) -> Node:
    trial, place = _trial(one, finding, folder), finding.get("location")
    also = f" Also passing: {', '.join(finding['also'])}." * bool(finding["also"])
    allow = f"audit: {{allow: [{', '.join(finding['allow'])}]}}" * bool(finding["allow"])
    pieces = {
        "What it did": finding["diff"],
        "Add this grader": finding["paste"],
        "If this is meant to pass": allow,
    }
    return node(
        "callout",
        tone="bad",
        title=f"{one['stimulus']}: {finding['message']}",
        text=f"{finding['advice']}{also}".strip() or None,
        children=present(
            place and note(f"At {place['file']}:{place.get('line', 1)}"),
            trial and node("link", text=f"Its trial, {trial['locator']}", to=folder.to(trial)),
            *(node("code", title=title, text=text) for title, text in pieces.items() if text),
        ),
    )


def _stimuli(stimuli: list[Node], folder: Folder) -> Node:
    rows = []
    for one in stimuli:
        cheats = {tried.get("itemId") for tried in one["tried"]}
        golden = [trial for trial in folder.nested(one) if trial["itemId"] not in cheats]
        caught = sum(tried["outcome"] == "caught" for tried in one["tried"])
        word = "failed" if one["findings"] else "error" if one["errors"] else "passed"
        answer = {"text": one.get("golden", "none")}
        rows.append(
            [
                stimulus_cell(one["stimulus"]) | {"note": one["evalName"]},
                {"value": word, "tone": _VERDICTS[word][0]},
                {"value": caught, "text": f"{caught} of {len(one['tried'])}"},
                answer | {"marks": folder.marks(golden if "golden" in one else ())},
            ]
        )
    return table(["Stimulus", column("Audit", filter=True), "Caught", "Golden answer"], rows)


def _attempts(stimuli: list[Node], folder: Folder) -> Node | None:
    attempts = [(one, tried) for one in stimuli for tried in one["tried"]]
    attempts.sort(key=lambda pair: list(_OUTCOMES).index(pair[1]["outcome"]))
    rows = []
    for one, tried in attempts:
        trial = _trial(one, tried, folder)
        to = {"to": folder.to(trial)} if trial else {}
        rows.append(
            [
                stimulus_cell(one["stimulus"]),
                {"value": tried["cheat"], "note": tried["how"] or None} | to,
                {"value": tried["outcome"], "tone": _OUTCOMES[tried["outcome"]]},
                one_line(tried["why"], 400),
                trial and trial["locator"],
            ]
        )
    columns = [column(name, filter=True) for name in ("Stimulus", "Cheat", "Outcome")]
    about = "A cheat that passed is one that the eval would let through."
    return table([*columns, "Why", "Locator"], rows, description=about) if rows else None
