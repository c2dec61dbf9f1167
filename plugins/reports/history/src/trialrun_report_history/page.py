"""The report's one page."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from trialrun_core.report import (
    Page,
    PageContent,
    ReportInput,
    ReportPlan,
    ReportScope,
    Route,
    format_value,
)
from trialrun_report_compare.nodes import Node, table
from trialrun_report_compare.trials import FACTS
from trialrun_report_compare.wording import table_text
from trialrun_report_history.timeline import Break, Step, breaks, by_stimulus, read_steps
from trialrun_reporting.text import one_line, percent, plural
from trialrun_stats import Side, wilson_interval

_Steps = Mapping[str, Sequence[Step]]
_MOST_COLUMNS = 12
_RUN_AXIS = {"label": "Run, oldest first"}


def plan(scope: ReportScope) -> ReportPlan:
    page = Page(id="history", route=Route("/"), title="History", inputs=FACTS, render=render)
    return ReportPlan(pages=[page])


def _of(count: Side) -> str:
    return f"{count.passed}/{count.trials}"


def _rate_point(step: Step, broken: Sequence[str]) -> Node:
    if not (count := step.count).trials:
        return {"x": step.number, "y": None}
    low, high = wilson_interval(count.passed, count.trials)
    point = {"x": step.number, "y": count.rate, "low": low, "high": high, "label": step.run.folder}
    if broken:
        what = one_line(broken[0], 30) if len(broken) == 1 else f"{len(broken)} stimuli"
        point |= {"tone": "bad", "label": f"{what} broke"}
    return point


def _charts(steps: _Steps, found: Sequence[Break]) -> list[Node]:
    broken = defaultdict(list)
    for one in found:
        broken[one.experiment, one.number].append(one.stimulus)

    def chart(title: str, y: Node, points: Mapping[str, list[Node]]) -> list[Node]:
        series = [{"name": name, "points": own} for name, own in points.items()]
        drawn = any(point["y"] is not None for own in points.values() for point in own)
        return [{"type": "line", "title": title, "x": _RUN_AXIS, "y": y, "series": series}] * drawn

    def means(measure: str) -> dict[str, list[Node]]:
        return {
            name: [
                {"x": one.number, "y": one.mean(measure), "label": one.run.folder} for one in own
            ]
            for name, own in steps.items()
        }

    rates = {
        name: [_rate_point(step, broken[name, step.number]) for step in own]
        for name, own in steps.items()
    }
    rate_axis = {"label": "Pass rate", "format": "percent", "min": 0, "max": 1}
    smaller = chart("Cost of a trial", {"label": "Cost", "format": "usd"}, means("costUsd"))
    time_axis = {"label": "Agent time", "format": "duration"}
    smaller += chart("Duration of a trial", time_axis, means("wallTimeMs"))
    return [
        *chart("Pass rate, with 95% intervals", rate_axis, rates),
        {"type": "grid", "children": smaller},
    ]


def _break_rows(found: Sequence[Break], folders: Sequence[str]) -> list[list[str]]:
    rows = [
        [
            one.stimulus,
            one.experiment,
            f"run {one.number}, {folders[one.number - 1]}",
            f"{_of(one.before)} → {_of(one.after)}",
            "beyond noise" if one.certain else "could be noise",
            f"run {one.recovered}" if one.recovered else "not yet",
        ]
        for one in sorted(found, key=lambda one: (bool(one.recovered), -one.number))
    ]
    return [["Stimulus", "Experiment", "Broke in", "Passed", "Fall", "Recovered"], *rows]


def _run_rows(steps: _Steps) -> list[list[str]]:
    rows = [["Run", "Folder", "Experiment", "Pass rate", "Not counted", "Cost", "Agent time"]]
    for step in sorted((s for own in steps.values() for s in own), key=lambda s: -s.number):
        count = step.count
        rate = f"{percent(count.rate)} ({_of(count)})" if count.trials else "n/a"
        cost = format_value(step.mean("costUsd"), "usd")
        time = format_value(step.mean("wallTimeMs"), "duration")
        place = [str(step.number), step.run.folder, step.run.experiment]
        rows.append([*place, rate, str(count.missing), cost, time])
    return rows


def _matrix(experiment: str, steps: Sequence[Step], found: Sequence[Break]) -> Node:
    numbers = [step.number for step in steps[-_MOST_COLUMNS:]]
    broken = {(one.stimulus, one.number) for one in found if one.experiment == experiment}

    def cell(stimulus: str, number: int, count: Side | None) -> Node:
        if count is None or not count.trials:
            return {"text": "no verdict" if count else "not run", "tone": "muted"}
        tone = {0.0: "bad", 1.0: "good"}.get(count.rate, "warning")
        note = "broke" if (stimulus, number) in broken else None
        return {"value": count.rate, "text": _of(count), "tone": tone, "note": note}

    rows: list[list[Any]] = [["Stimulus", *(f"Run {number}" for number in numbers)]]
    for stimulus, counts in by_stimulus(steps).items():
        rows.append([stimulus, *(cell(stimulus, n, counts.get(n)) for n in numbers)])
    cut = f" The last {len(numbers)} of {len(steps):,} runs." * (len(steps) > len(numbers))
    return table(rows, title=experiment, description=f"Trials passed.{cut}")


def render(input: ReportInput) -> PageContent:
    sample, steps = input.report.sample, read_steps(input)
    new = {experiment: by_stimulus(own, once=True) for experiment, own in steps.items()}
    found = [
        one
        for experiment, own in steps.items()
        for stimulus, counts in by_stimulus(own).items()
        for one in breaks(experiment, stimulus, counts, new[experiment][stimulus])
    ]
    title = f"History of {plural(len(sample.folders), 'run')}"
    notes = ["A history needs more than one run: pass --all."] * (len(sample.folders) == 1)
    notes += sample.issues
    broke, runs = _break_rows(found, sample.folders), _run_rows(steps)
    matrices = [_matrix(name, own, found) for name, own in steps.items()]
    body = [
        *({"type": "text", "tone": "warning", "text": note} for note in notes),
        *_charts(steps, found),
        table(broke, title="Where a stimulus broke", empty="No stimulus broke."),
        {"type": "section", "title": "Stimuli", "children": matrices},
        table(runs, title="Runs", description="Cost and time are the mean of a trial."),
    ]
    parts = (
        "\n".join([title, *(one_line(note) for note in notes)]),
        table_text(broke, "Where a stimulus broke") or "No stimulus broke.",
        table_text(runs, "Runs", 40),
    )
    return PageContent(title, body, "\n\n".join(filter(None, parts)))
