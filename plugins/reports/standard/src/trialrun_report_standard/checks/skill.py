"""What a skill test found."""

from collections.abc import Iterator

from trialrun_core.report import Format, format_value
from trialrun_report_standard.checks.parts import Folder, listing
from trialrun_report_standard.nodes import (
    column,
    count,
    marks_cell,
    node,
    one_line,
    section,
    stimulus_cell,
    table,
)
from trialrun_report_standard.trials import Node, group, stimulus_route, trial_route

_TREATMENT = "with-skill"
_TONES = {"better": "good", "worse": "bad", "no-difference": "info"}
_MEASURES: dict[str, tuple[str, Format]] = {
    "totalTokens": ("Tokens", "number"),
    "costUsd": ("Cost", "usd"),
    "wallTimeMs": ("Agent time", "duration"),
}
_IDLE = {
    "alwaysPass": "always passed on both sides",
    "alwaysFail": "always failed on both sides",
    "leftOut": "left out: it cannot pass without the skill",
}


def _wrong(query: Node) -> int:
    wrong: int = (
        query["trials"] - query["triggered"] if query["shouldTrigger"] else query["triggered"]
    )
    return wrong


def verdicts(found: Node) -> list[Node]:
    return [_verdict(skill) for skill in found["skills"]]


def _verdict(skill: Node) -> Node:
    word, sentences = skill["verdict"], list(skill["explanation"])
    title = f"{skill['skill']} against {skill['against'] or 'no skill'}: {word}"
    tone = _TONES.get(word, "warning") if word else "info"
    for label, key in (("Trigger", "triggerRate"), ("False-trigger", "falseTriggerRate")):
        if skill[key] is not None:
            sentences.append(f"{label} rate: {format_value(skill[key], 'percent')}.")
    problems = []
    if wrong := sum(_wrong(query) * 2 > query["trials"] for query in skill["queries"]):
        problems.append(f"{count(wrong, 'query', 'queries')} went wrong in most trials")
    if skill["errors"]:
        problems.append(f"{count(len(skill['errors']), 'trial')} could not be counted")
    title = title if word else f"{skill['skill']}: no cases were run"
    return node(
        "callout",
        tone="bad" if wrong or tone == "bad" else "warning" if problems else tone,
        title="; ".join([title, *problems]),
        text=" ".join(sentences),
    )


def findings(found: Node, folder: Folder) -> Iterator[Node | None]:
    for skill in found["skills"]:
        parts = (
            section("Cases", _cases(skill, folder), _added(skill)),
            section("Trigger queries", _queries(skill, folder)),
            section("Checks that test nothing", _idle(skill)),
            section("Not counted", _errors(skill, folder)),
            listing("Warnings", "Warning", skill["warnings"]),
        )
        yield from [section(skill["skill"], *parts)] if len(found["skills"]) > 1 else parts


def _cases(skill: Node, folder: Folder) -> Node | None:
    rows = []
    # With several models, a case is listed once for each, and does not say which.
    for (spec, name), own in group(
        skill["cases"], lambda one: (one["evalName"], one["stimulus"])
    ).items():
        cells, rates = [], []
        for side in ("baseline", "treatment"):
            passed, total = (sum(one[side][key] for one in own) for key in ("count", "trials"))
            trials = folder.own(own[0])
            trials = [t for t in trials if (t.run.variant == _TREATMENT) == (side == "treatment")]
            rates.append(passed / total if total else None)
            cells.append({"value": rates[-1]} | marks_cell(trials, 30, f"{passed}/{total}"))
        before, after = rates
        change = None if before is None or after is None else after - before
        rows.append([stimulus_cell(name) | {"note": spec}, *cells, change])
    loaded = skill["loadedInCases"]
    about = (
        f"The agent loaded the skill in {loaded['count']:,} of {count(loaded['trials'], 'trial')}."
    )
    columns: list[str | Node] = ["Case", "Baseline", "With the skill", column("Change", "points")]
    return table(columns, rows, description=about if loaded["trials"] else None) if rows else None


def _added(skill: Node) -> Node | None:
    rows = []
    for key, (label, format) in _MEASURES.items():
        if change := skill["added"].get(key):
            both = [format_value(change[side], format) for side in ("baseline", "treatment")]
            signed = "+" * (change["difference"] > 0) + format_value(change["difference"], format)
            rows.append([label, *both, signed])
    return table(["For each trial", "Baseline", "With the skill", "Change"], rows) if rows else None


def _queries(skill: Node, folder: Folder) -> Node | None:
    rows = []
    for query in sorted(skill["queries"], key=lambda one: -_wrong(one) / (one["trials"] or 1)):
        wrong, total = _wrong(query), query["trials"]
        word = "missed" if query["shouldTrigger"] else "loaded wrongly"
        tone = "bad" if wrong * 2 > total else "warning"
        right = {"value": "right", "tone": "good"} if total else None
        route = stimulus_route(query["stimulus"])
        rows.append(
            [
                {"value": one_line(query["query"], 300), "route": route, "note": query["model"]},
                query["shouldTrigger"],
                {"value": word, "tone": tone} if wrong else right,
                f"{query['triggered']}/{total}",
                marks_cell(folder.own(query, model=query["model"]), 30, None),
            ]
        )
    return table(["Query", "Should load", "Result", "Loaded", "Trials"], rows) if rows else None


def _idle(skill: Node) -> Node | None:
    rows = [
        [stimulus_cell(one["stimulus"]), one_line(one["text"], 300), why]
        for key, why in _IDLE.items()
        for one in skill[key]
    ]
    return table(["Case", "Check", "Why"], rows) if rows else None


def _errors(skill: Node, folder: Folder) -> Node | None:
    rows = []
    for one in skill["errors"]:
        trials = folder.own(one, variant=one["variant"])
        slots = [
            t.slot
            for t in trials
            if t.slot.trial_index == one["trialIndex"] and t.result != "passed"
        ]
        trial = {"value": one["trialIndex"] + 1, "route": trial_route(slots[0]) if slots else None}
        rows.append(
            [stimulus_cell(one["stimulus"]), one["variant"], trial, one_line(one["why"], 400)]
        )
    return table(["Stimulus", "Side", "Trial", "Why"], rows) if rows else None
