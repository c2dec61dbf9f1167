"""What a run or a mark is called, and where it leads: by `to` in the viewer, else by `route`."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from trialrun_core.report import Sample
from trialrun_report_compare.links import Link, segment, stimulus_route, to_run, to_trial
from trialrun_report_history.breaks import Break
from trialrun_report_history.timeline import Step
from trialrun_reporting.text import moment, stimulus_page


def started(step: Step) -> datetime | None:
    return moment(step.about.get("startedAt"))


def short_name(step: Step) -> str:
    """`3 Jan #12`."""
    day = started(step)
    return f"{day.day} {day:%b} #{step.number}" if day else f"#{step.number}"


def run_route(folder: str) -> str:
    return f"/runs/{segment(folder)}"


def breaks_route(stimulus: str) -> str:
    return f"{stimulus_route(stimulus)}/breaks"


def run_link(step: Step, stimulus: str | None = None) -> Link:
    page = "overview" if stimulus is None else stimulus_page(stimulus)
    return {"route": run_route(step.run.folder), **to_run(step.run.folder, page)}


def pair_link(sample: Sample, one: Break) -> Link:
    """To its first failing trial, beside the last passing one if there is any."""
    here = {"route": breaks_route(one.stimulus)}
    if (last_pass := one.last_pass) is None:
        return here | to_trial(sample, one.first_failure)
    slots = last_pass, one.first_failure
    runs, trials = [sample.run(s.run_id).folder for s in slots], [s.locator for s in slots]
    return here | {"to": {"runs": runs, "report": "compare", "trials": trials}}


class Mark(NamedTuple):
    tone: str
    stimulus: str
    verb: str
    link: Link
    crash: bool


Marks = dict[str, list[Mark]]
"""By the id of the run. Breaks come before recoveries."""


def marks_of(sample: Sample, breaks: Iterable[Break]) -> Marks:
    found: Marks = defaultdict(list)
    for one in breaks:
        tone = "bad" if one.fall is None or one.fall.certain else "warning"
        found[one.at.run.id].append(
            Mark(tone, one.stimulus, one.verb, pair_link(sample, one), one.crash)
        )
        if one.rise:
            verb = "recovered" if one.recovered else "partly recovered"
            mark = Mark("good", one.stimulus, verb, run_link(one.rise, one.stimulus), one.crash)
            found[one.rise.run.id] += [mark] * (mark not in found[one.rise.run.id])
    for own in found.values():
        own.sort(key=lambda mark: ("bad", "warning", "good").index(mark.tone))
    return found
