"""The pages: a history, one stimulus's, the trials around its breaks, and one run."""

import shlex
from collections.abc import Sequence

from trialrun_core.report import (
    PageContent,
    ReportInput,
    Sample,
    Slot,
    conversation,
    exchange,
)
from trialrun_report_compare.links import stimulus_route, to_trial
from trialrun_report_compare.nodes import Node, commit_of, link, row_of, text
from trialrun_report_compare.side_by_side import column
from trialrun_report_compare.trials import read_trial
from trialrun_report_history import tables
from trialrun_report_history.breaks import Break, find_breaks
from trialrun_report_history.charts import charts
from trialrun_report_history.labels import marks_of, pair_link, short_name
from trialrun_report_history.timeline import Step, by_experiment, by_stimulus, read_steps
from trialrun_report_history.views import View, choosers
from trialrun_reporting.text import one_line, plural

EVIDENCE = (exchange, conversation)
"""Not the diff: an old run may have lost its patches, and that would fail an export."""
_MOST_NOTES = 3
_MOST_ROWS_IN_TEXT = 40


def _notes(sample: Sample, steps: Sequence[Step], spec: str | None) -> list[str]:
    """What the table of runs does not say."""
    shown, since = {step.run.folder for step in steps}, steps[0].number if steps else 1
    recent = set(sample.folders[since - 1 :])
    found = ["A history needs more than one run: pass --all."] * (len(sample.folders) == 1)
    older = tuple(f"{folder}: " for folder in set(sample.folders) - (shown if spec else recent))
    said = tuple(f"{s.run.folder}: the run is {s.about['progress']['text']}" for s in steps)
    found += [issue for issue in sample.issues if not issue.startswith(older + said)]
    unplanned = (run for run in sample.runs if not run.slots and spec in (None, run.spec))
    return found + [
        f"{run.folder}: {run.experiment}: {issue}"
        for run in unplanned
        for issue in (run.issues if run.folder in recent else ())
    ]


def _warnings(notes: Sequence[str]) -> list[Node]:
    found = [text(note, "warning") for note in notes]
    if len(found) <= _MOST_NOTES:
        return found
    title = plural(len(found), "warning")
    return [{"type": "section", "title": title, "collapsed": True, "children": found}]


def _tables(
    sample: Sample, steps: Sequence[Step], found: Sequence[Break], stimulus: str | None = None
) -> tuple[Node, Node, str]:
    """The breaks, the runs, and the text of both."""
    several = len({step.run.experiment for step in steps}) > 1
    broke = tables.BREAKS, tables.break_rows(sample, found, several=several)
    runs = tables.run_rows(sample, steps, stimulus)
    title, none = "Where a stimulus broke", "No stimulus broke."
    about = "A break opens its first failing trial beside the last passing one." * bool(found)
    texts = (
        tables.as_text(*broke, title) or none,
        tables.as_text(*runs, "Runs", _MOST_ROWS_IN_TEXT),
    )
    return (
        tables.as_node(*broke, title=title, description=about, empty=none),
        tables.as_node(*runs, title="Runs", description="Cost and time are the mean of a trial."),
        "\n\n".join(filter(None, texts)),
    )


def history(
    views: Sequence[View], view: View, slots: Sequence[Slot], input: ReportInput
) -> PageContent:
    sample, steps = input.report.sample, read_steps(input, slots, measured=True)
    found = find_breaks(steps)  # On every run, so that a period cannot hide or make one.
    marks = marks_of(sample, found)
    if view.period and (steps := view.period.of(steps)):
        found = [
            one
            for one in found
            if not (one.recovered and one.rise and one.rise.number < steps[0].number)
        ]
    count = len({step.number for step in steps}) if view != View() else len(sample.folders)
    title = f"History of {plural(count, 'run')}" + f" of {view.spec}" * (view.spec is not None)
    notes = _notes(sample, steps, view.spec)
    broke, runs, words = _tables(sample, steps, found)
    matrices = [tables.matrix(name, own, marks) for name, own in by_experiment(steps).items()]
    body = [
        *choosers(views, view),
        *_warnings(notes),
        broke,
        *charts(steps, marks),
        {"type": "section", "title": "Stimuli", "children": matrices},
        runs,
    ]
    return PageContent(title, body, "\n".join([*map(one_line, (title, *notes)), "", words]))


def _newest_failures(steps: Sequence[Step]) -> list[Break]:
    """Of one stimulus, in each experiment. A failure needs no mark to be worth a look."""
    return [
        Break(track, failing[-1], None)
        for track in by_experiment(steps).values()
        if (failing := [step for step in track if step.evidence.failed])
    ]


def _in(one: Break, steps: Sequence[Step]) -> str:
    several = any(step.run.experiment != one.at.run.experiment for step in steps)
    return f" in run {one.at.number}" + f", {one.at.run.experiment}" * several


def stimulus(name: str, slots: Sequence[Slot], input: ReportInput) -> PageContent:
    sample, steps = input.report.sample, read_steps(input, slots, measured=True)
    found = find_breaks(steps)
    broke, runs, words = _tables(sample, steps, found, name)
    latest = _newest_failures(steps)
    ways = [
        link("The newest failure" + _in(one, steps), **pair_link(sample, one)) for one in latest
    ]
    body = [*[row_of(*ways)] * bool(ways), broke]
    body += [*charts(steps, marks_of(sample, found), name), runs]
    title = f"History of {name}"
    return PageContent(title, body, f"{one_line(title)}\n\n{words}")


def _around(input: ReportInput, one: Break, title: str) -> Node:
    def side(role: str, slot: Slot | None) -> Node:
        if slot is None:
            return {"type": "section", "title": role, "children": [text("It had never passed.")]}
        # A trial that was graded later has the slot of another run than its step's.
        step = next(own for own in one.track if any(seen.slot == slot for seen in own.trials))
        trial = read_trial(input, slot)
        name = " · ".join(filter(None, (role, short_name(step), commit_of(step.about))))
        return column(input, name, trial, to_trial(input.report.sample, slot), EVIDENCE)

    columns = [side("Last pass", one.last_pass), side("Failure", one.first_failure)]
    return {"title": title, "children": [{"type": "grid", "children": columns}]}


def breaks(name: str, slots: Sequence[Slot], input: ReportInput) -> PageContent:
    """An export cannot open the compare report, so it has this."""
    steps = read_steps(input, slots, measured=False)
    found = find_breaks(steps)
    shown = [(one, one.verb.capitalize() + _in(one, steps)) for one in found]
    shown += [
        (one, "Newest failure" + _in(one, steps))
        for one in _newest_failures(steps)
        if all(one.first_failure != other.first_failure for other in found)
    ]
    tabs = [_around(input, one, said) for one, said in shown]
    lines = [one_line(f"{said}: {one.first_failure.locator}") for one, said in shown]
    none = "It has never failed."
    body = [
        link(f"History of {name}", route=stimulus_route(name)),
        {"type": "tabs", "tabs": tabs} if tabs else text(none),
    ]
    return PageContent(f"Failures of {name}", body, "\n".join(lines) or none)


def run(folder: str, slots: Sequence[Slot], input: ReportInput) -> PageContent:
    """An export cannot open the run's own report, so it has this."""
    sample, steps = input.report.sample, read_steps(input, slots, measured=False)
    runs = tables.run_rows(sample, steps)
    body = [tables.as_node(*runs)]
    for step in steps:
        rows: tables.Rows = [
            [
                {"text": name, "route": stimulus_route(name)},
                tables.count_cell(part) | {"marks": tables.trial_marks(sample, part)},
            ]
            for name, (part,) in by_stimulus([step]).items()
        ]
        body.append(tables.as_node(("Stimulus", "Passed"), rows, title=step.run.experiment))
    command = f"trialrun view --report standard --run {shlex.quote(folder)}"
    body.append({"type": "code", "title": "To see all of it", "text": command})
    return PageContent(f"Run {steps[0].number}: {folder}", body, tables.as_text(*runs, ""))
