"""The pass rate, errors, cost and duration, run by run."""

from collections.abc import Callable, Sequence

from trialrun_report_compare.nodes import Node, commit_of, unfinished
from trialrun_report_history.labels import Mark, Marks, run_link, short_name
from trialrun_report_history.timeline import Step, by_experiment
from trialrun_reporting.text import one_line

_SHARE = {"format": "percent", "min": 0, "max": 1}
_MOST_INTERVALS = 60  # More would hide the line.
_MOST_SPECS_APART = 4


def _marked(step: Step, marks: Sequence[Mark], *, named: bool) -> Node:
    """The worst of a run's marks, with how far it got if it is unfinished."""
    state = unfinished(step.about)
    if not marks:
        return {"tone": "muted", "label": state} if state else {}
    first = marks[0]
    count = len({mark.stimulus for mark in marks if mark.verb == first.verb})
    who = f"{count:,} stimuli " if count > 1 else f"{one_line(first.stimulus, 30)} " * named
    label = who + first.verb + f" ({state})" * bool(state)
    return {"tone": first.tone, "label": label, **first.link}


def _charts(
    steps: Sequence[Step], stimulus: str | None, title: str, y: Node, point: Callable[[Step], Node]
) -> list[Node]:
    """One chart with a line for each experiment, or none if no run has a value."""

    def plain(step: Step) -> Node:
        label = " · ".join(filter(None, (step.run.folder, commit_of(step.about))))
        return {"x": names[step.number], "label": label, **run_link(step, stimulus)}

    names = {step.number: short_name(step) for step in steps}
    lines = {
        name: [plain(step) | point(step) for step in own]
        for name, own in by_experiment(steps).items()
    }
    if all(one["y"] is None for points in lines.values() for one in points):
        return []
    x = {"label": "Run, oldest first", "names": list(names.values())}
    series = [{"name": name, "points": points} for name, points in lines.items()]
    return [{"type": "line", "title": title, "x": x, "y": y, "series": series}]


def charts(steps: Sequence[Step], marks: Marks, stimulus: str | None = None) -> list[Node]:
    """A run with no new trial has no point."""
    steps = [step for step in steps if not step.old]

    def marked(step: Step, *, only_crashes: bool = False) -> Node:
        own = [mark for mark in marks.get(step.run.id, ()) if mark.crash or not only_crashes]
        return _marked(step, own, named=stimulus is None)

    def rates(own: Sequence[Step], title: str) -> list[Node]:
        roomy = len(own) <= _MOST_INTERVALS

        def point(step: Step) -> Node:
            low, high = (roomy and step.tally.interval) or (None, None)
            return {"y": step.tally.pass_rate, "low": low, "high": high} | marked(step)

        title += ", with 95% intervals" * roomy
        return _charts(own, stimulus, title, {"label": "Pass rate", **_SHARE}, point)

    def errors(step: Step) -> Node:
        ended = step.tally.judged + step.tally.ungraded + step.tally.errors
        share = step.tally.errors / ended if ended else None
        return {"y": share} | marked(step, only_crashes=True)

    def mean(title: str, y: Node, measure: str) -> list[Node]:
        return _charts(steps, stimulus, title, y, lambda step: {"y": step.mean(measure)})

    specs = sorted({step.run.spec for step in steps})
    if 1 < len(specs) <= _MOST_SPECS_APART:
        found = [
            chart
            for spec in specs
            for chart in rates([s for s in steps if s.run.spec == spec], f"Pass rate of {spec}")
        ]
    else:
        found = rates(steps, "Pass rate")
    if any(mark.crash for step in steps for mark in marks.get(step.run.id, ())):
        title = "Trials that errored, which the pass rate leaves out"
        found += _charts(steps, stimulus, title, {"label": "Errored", **_SHARE}, errors)
    smaller = mean("Cost of a trial", {"label": "Cost", "format": "usd"}, "cost")
    smaller += mean("Duration of a trial", {"label": "Agent time", "format": "duration"}, "time")
    return found + [{"type": "grid", "children": smaller}] * bool(smaller)
