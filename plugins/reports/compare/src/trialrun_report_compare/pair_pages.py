"""The pages beneath the verdict: a stimulus, each of its pairs, and each trial."""

import shlex
from collections.abc import Callable, Sequence

from trialrun_core.report import PageContent, ReportInput, Slot, run_provenance
from trialrun_report_compare import wording
from trialrun_report_compare.comparison import Comparison
from trialrun_report_compare.links import Link, stimulus_route, to_trial
from trialrun_report_compare.nodes import Node, commit_of, link, row_of, table, text, tone_of
from trialrun_report_compare.pairing import Pair, pairs
from trialrun_report_compare.side_by_side import column
from trialrun_report_compare.trials import Trial, read_trial
from trialrun_reporting.text import one_line, stimulus_page

Load = Callable[[ReportInput], Sequence[Comparison]]


def pair_route(stimulus: str, number: int) -> str:
    return f"{stimulus_route(stimulus)}/pairs/{number}"


def trial_route(slot: Slot) -> str:
    return f"{stimulus_route(slot.stimulus)}/trials/{slot.attempt_id}"


def _own_page(input: ReportInput, trial: Trial | None) -> Link:
    if trial is None:
        return {}
    here = {"route": trial_route(trial.slot)} if trial.slot.state == "included" else {}
    return here | to_trial(input.report.sample, trial.slot)


def _beside(input: ReportInput, *sides: tuple[str, Trial | None]) -> Node:
    columns = [column(input, name, trial, _own_page(input, trial)) for name, trial in sides]
    return {"type": "grid", "children": columns}


def _columns(input: ReportInput, pair: Pair) -> Node:
    arms = pair.comparison.baseline, pair.comparison.treatment
    return _beside(input, (arms[0].name, pair.baseline), (arms[1].name, pair.treatment))


def _pair_rows(input: ReportInput, found: Sequence[Pair]) -> list[list[Node]]:
    several = len({id(pair.task) for pair in found}) > 1

    def cell(trial: Trial | None) -> Node:
        if trial is None:
            return {"text": "none", "tone": "muted"}
        said = {"text": f"trial {trial.slot.trial_index + 1}", "tone": tone_of(trial.result)}
        return said | {"note": "reused" if trial.reused else None} | _own_page(input, trial)

    return [
        [
            {
                "value": number,
                "text": f"{number}. {pair.results}",
                "note": f"{pair.task.name}, in {pair.comparison.treatment.name}" * several or None,
                "route": pair_route(pair.task.key.stimulus, number),
            },
            cell(pair.baseline),
            cell(pair.treatment),
        ]
        for number, pair in enumerate(found, 1)
    ]


def stimulus(load: Load, name: str, input: ReportInput) -> PageContent:
    comparisons = load(input)
    history = {"report": "history", "page": stimulus_page(name)}
    body = [row_of(link("Back to the comparison", route="/"), link("Its history", to=history))]
    texts = []
    for one in (one for one in comparisons if one.tasks):
        rows = wording.task_rows(one.tasks)
        body += [
            text(
                f"{task}: {ours} passed in {one.baseline.name}, "
                f"and {theirs} in {one.treatment.name} ({change})."
            )
            for task, ours, theirs, change in rows[1:]
        ]
        title = f"{one_line(one.treatment.name)} against the baseline"
        texts.append(wording.table_text(rows, title))
    found = pairs(comparisons)
    about = "Those that still fail come first. Open a pair, or either trial."
    heading = "Pair", "Baseline", "Treatment"
    body.append(table([heading, *_pair_rows(input, found)], title="Pairs", description=about))
    body += [
        {"type": "section", "title": "The first pair", "children": [_columns(input, first)]}
        for first in found[:1]
    ]
    return PageContent(name, body, "\n\n".join(texts))


def pair(load: Load, name: str, number: int, input: ReportInput) -> PageContent:
    found = pairs(load(input))
    number = min(number, len(found))
    ways = [link("All pairs", route=stimulus_route(name))]
    ways += [
        link(label, route=pair_route(name, other))
        for label, other in (("Previous pair", number - 1), ("Next pair", number + 1))
        if 1 <= other <= len(found)
    ]
    shown = found[number - 1]
    title = f"{shown.task.name}, pair {number:,} of {len(found):,}: {shown.results}"
    return PageContent(title, [row_of(*ways), _columns(input, shown)], one_line(title))


def trial(slot: Slot, input: ReportInput) -> PageContent:
    """For an export, which has no other report to lead to."""
    found, folder = read_trial(input, slot), input.report.sample.run(slot.run_id).folder
    command = f"trialrun show --report standard --run {shlex.quote(folder)} --page {slot.locator}"
    body = [
        link("All pairs", route=stimulus_route(slot.stimulus)),
        column(input, folder, found),
        {"type": "code", "title": "To see all of it", "text": command},
    ]
    title = f"{slot.stimulus} #{slot.trial_index + 1}"
    return PageContent(title, body, f"{one_line(title)}: {found.result}")


def two_trials(slots: Sequence[Slot], input: ReportInput) -> tuple[list[Node], str]:
    """The body and the text of two trials that were chosen, which may have nothing in common."""
    sample, sides, lines = input.report.sample, [], []
    runs = {slot.id: sample.run(slot.run_id) for slot in slots}
    for slot in sorted(slots, key=lambda slot: sample.folders.index(runs[slot.id].folder)):
        run, found = runs[slot.id], read_trial(input, slot)
        about = input.read_run(run.id, run_provenance).value
        name = " · ".join(filter(None, (run.folder, commit_of(about), about.get("label"))))
        if len({one.experiment for one in runs.values()}) > 1:
            name += f" · {run.experiment}"
        if slots[0].stimulus != slots[1].stimulus:
            name += f" · {slot.stimulus}"
        sides.append((name, found))
        lines.append(one_line(f"{name} · trial {slot.trial_index + 1}: {found.result}"))
    folders = sorted({run.folder for run in runs.values()}, key=sample.folders.index)
    history = {"report": "history", "page": stimulus_page(slots[0].stimulus)}
    ways = [link("Its history", to=history)] * (slots[0].stimulus == slots[1].stimulus)
    whole = {"runs": folders, "report": "compare"}
    ways += [link("Compare the whole runs", to=whole)] * (len(folders) > 1)
    return [row_of(*ways), _beside(input, *sides)], "\n".join(lines)
