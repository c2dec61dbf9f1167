"""What a gate found."""

from collections.abc import Iterator, Sequence

from trialrun_core.report import format_value
from trialrun_report_standard.checks.parts import Folder, listing
from trialrun_report_standard.nodes import (
    column,
    count,
    grid,
    link,
    marks_cell,
    node,
    note,
    present,
    result_cell,
    section,
    stimulus_cell,
    table,
)
from trialrun_report_standard.trials import Node, tone_of, trial_route
from trialrun_reporting.text import score_text, stimulus_page

_VERDICTS = {
    "passed": ("good", "The gate passed"),
    "failed": ("bad", "The gate failed"),
    "error": ("bad", "The gate has errors"),
    "incomplete": ("warning", "The gate did not finish"),
}
_STATUSES = {
    "broke": ("bad", "broke"),
    "missed": ("bad", "did not pass"),
    "error": ("warning", "has errors"),
    "unsettled": ("warning", "not settled"),
    "cleared": ("info", "within chance"),
    "already-failing": ("muted", "already failing"),
    "passed": ("good", "passed"),
}
_NEW = {"stimulus": "new", "prompt": "its prompt changed", "no-verdict": "no verdict before"}
_PARTS = {"gate-confirming": "confirming", "gate-baseline": "baseline, re-graded"}
_MOST_BREAKS = 20


def verdicts(found: Node) -> list[Node]:
    (tone, title), text = _VERDICTS[found["verdict"]], found["reason"]
    text = f"{text[:1].upper()}{text[1:]}."
    text += " It weakens the suite." * bool(found["weakened"])
    text += " There is no baseline yet, so this is eval's verdict." * ("baseline" not in found)
    return [node("callout", tone=tone, title=title, text=text)]


def findings(found: Node, folder: Folder) -> Iterator[Node | None]:
    stimuli = sorted(found["stimuli"], key=lambda one: list(_STATUSES).index(one["status"]))
    baseline = found.get("baseline", {}).get("folder")
    yield _totals(found)
    for one in [one for one in stimuli if "reproduce" in one][:_MOST_BREAKS]:
        yield _break(one, folder, baseline)
    yield listing("Errors", "Error", found["errors"])
    yield listing("Weakens the suite", "Change", [*map(_listed, found["weakened"])])
    yield listing("Warnings", "Warning", found["warnings"])
    yield section("Stimuli", _stimuli(stimuli, folder, baseline)) if stimuli else None
    yield listing("On the baseline, and not run here", "What", [*map(_listed, found["leftOut"])])
    for part in dict.fromkeys(one["part"] for one in found["trials"]):
        yield note(f"A trial of {part} in the terminal: {folder.command(part)}")


def _totals(found: Node) -> Node:
    spend, saved = found["spend"], found.get("savings")
    facts = {"Baseline": found.get("baseline", {}).get("folder", "none")}
    if overall := found.get("overall"):
        then, now = (format_value(overall[key], "percent") for key in ("baseline", "now"))
        change = format_value(overall["now"] - overall["baseline"], "points")
        low, high = (format_value(overall[key], "points") for key in ("low", "high"))
        facts["Pass rate of those compared"] = f"{then} to {now}: {change}"
        facts["95% interval"] = f"{low.removesuffix(' points')} to {high}"
    cost = format_value(spend.get("costUsd"), "usd")
    facts["Spent"] = f"{count(spend['totalTokens'], 'token')}, cost {cost}"
    return facts | ({"Reused": count(saved["trials"], "trial")} if saved else {})


def _listed(one: Node) -> str:
    return f"{one['evalName']}: {one['what']}: {', '.join(one['stimuli'])}".removesuffix(": ")


def _share(counted: Node) -> str:
    return f"{counted['passed']}/{counted['trials']}"


def _in_baseline(one: Node, baseline: str | None) -> Node:
    return {"to": {"runs": [baseline], "page": stimulus_page(one["stimulus"])}} if baseline else {}


def _stimuli(stimuli: Sequence[Node], folder: Folder, baseline: str | None) -> Node:
    rows = []
    for one in stimuli:
        (tone, word), model = _STATUSES[one["status"]], one.get("model")
        then, now, second = one.get("baseline"), one["planned"], one.get("confirming")
        regraded, confirming = (
            folder.marks(folder.nested(one, part=part, model=model))
            for part in ("gate-baseline", "gate-confirming")
        )
        stored = "baselineAsStored" in one and f"{_share(one['baselineAsStored'])} as stored"
        before = then and {"text": _share(then), "marks": regraded, "note": stored or None}
        change = None
        if then and then["trials"] and now["trials"] and "new" not in one:
            change = now["passed"] / now["trials"] - then["passed"] / then["trials"]
        rows.append(
            [
                stimulus_cell(one["stimulus"]) | {"note": _setting(one)},
                {"value": word, "tone": tone, "note": _held_to(one)},
                before and before | _in_baseline(one, baseline),
                marks_cell(folder.own(one, model=model), 30, _share(now)),
                second and {"text": _share(second), "marks": confirming},
                change,
            ]
        )
    second_look = "Confirming" * any(row[4] for row in rows)
    columns: list[str | Node] = [
        *("Stimulus", column("Status", filter=True), "Baseline", "Now"),
        *(second_look, column("Change", "points")),
    ]
    return table(columns, rows)


def _setting(one: Node) -> str:
    return " · ".join(filter(None, (one["evalName"], one.get("model"))))


def _held_to(one: Node) -> str | None:
    if "new" not in one:
        return None
    scored = "score" in one and f", {score_text(one['score'], one.get('threshold'))}"
    return _NEW[one["new"]] + (scored or "")


def _break(one: Node, folder: Folder, baseline: str | None) -> Node | None:
    """Its trials on every side, with enough of each to read where its own page is not at hand."""
    rows, model = [], one.get("model")
    for trial in folder.own(one, model=model):
        name = {"value": f"planned #{trial.slot.trial_index + 1}", "route": trial_route(trial.slot)}
        rows.append([name, result_cell(trial), trial.why or "", trial.slot.locator])
    for other in folder.nested(one, model=model):
        name = {"value": f"{_PARTS[other['part']]} #{other['trialIndex'] + 1}"}
        result = {"value": other["result"], "tone": tone_of(other["result"])}
        said = other["output"] and f"It said: {other['output']}"
        why = {"value": other["why"], "note": said or None}
        rows.append([name | {"to": folder.to(other)}, result, why, other["locator"]])
    figures = [_held_to(one) or f"{_share(one.get('baseline') or one['planned'])} on the baseline"]
    figures.append(f"{_share(one['planned'])} now")
    figures += [f"{_share(one['confirming'])} confirming"] if "confirming" in one else []
    changed = f" Changed: {', '.join(one['changed'][:8])}." * bool(one["changed"])
    label = {"broke": "Broke", "missed": "Did not pass"}.get(one["status"], "Fell")
    return section(
        f"{label}: {_setting(one)} › {one['stimulus']}",
        *(_example(one, key, folder, baseline) for key in ("failing", "passing")),
        table(["Trial", "Result", "Why", "Locator"], rows),
        node("code", title="Reproduce it", text=one["reproduce"]),
        description=f"{', '.join(figures)}.{changed}",
    )


def _example(one: Node, key: str, folder: Folder, baseline: str | None) -> Node | None:
    if not (trial := one.get(key)):
        return None
    theirs = _in_baseline(one, baseline) if trial["side"] == "baseline" else {}
    ways = [node("link", text=f"This stimulus in {baseline}", **theirs)] if theirs else []
    model, index = one.get("model"), trial["trialIndex"]
    if trial["side"] == "planned":
        slots = [t.slot for t in folder.own(one, model=model) if t.slot.trial_index == index]
        ways += [link("Open the trial", trial_route(slot)) for slot in slots[:1]]
    else:
        found = folder.nested(one, model=model, part=f"gate-{trial['side']}", trialIndex=index)
        ways += [node("link", text="Open the trial", to=folder.to(each)) for each in found[:1]]
    return node(
        "callout",
        tone="bad" if key == "failing" else "good",
        title=f"{key.capitalize()}: {trial['side']} trial #{trial['trialIndex'] + 1}",
        text=trial["why"] or None,
        children=[
            *[node("code", title="It said", text=trial["output"])] * bool(trial["output"]),
            *present(grid(*ways)),
        ],
    )
