"""The rows of the report's tables, each under its heading."""

from collections import Counter
from collections.abc import Sequence

from trialrun_core.report import Sample, format_value
from trialrun_report_compare.links import stimulus_route, to_trial
from trialrun_report_compare.nodes import Node, commit_of, table, tone_of, unfinished
from trialrun_report_compare.wording import table_text
from trialrun_report_history.breaks import Break
from trialrun_report_history.labels import Marks, pair_link, run_link, short_name, started
from trialrun_report_history.timeline import Step, by_stimulus
from trialrun_reporting.text import percent, plural, when
from trialrun_stats import Side

Rows = list[list[Node]]
_MOST_COLUMNS = 12
_MOST_TRIAL_MARKS = 20
_LINKED = "Run", "Pass rate"


def as_node(heading: Sequence[str], rows: Rows, **more: str) -> Node:
    return table([heading, *rows], **more)


def as_text(heading: Sequence[str], rows: Rows, title: str, limit: int | None = None) -> str:
    def words(cell: Node) -> str:
        return f"{cell['text']} ({cell['note']})" if cell.get("note") else str(cell["text"])

    return table_text([heading, *([words(cell) for cell in row] for row in rows)], title, limit)


def _of(count: Side) -> str:
    return f"{count.passed:,}/{count.trials:,}"


def _errors_of(count: Side) -> str:
    return f"{count.trials - count.passed:,}/{count.trials:,}"


def _run_cell(step: Step) -> Node:
    day = started(step)
    date = f"{day.day} {day:%b %Y}" if day else None
    note = " · ".join(filter(None, (date, commit_of(step.about))))
    return {"value": step.number, "text": f"run {step.number}", "note": note or None}


def change_of(one: Break) -> tuple[str, str | None]:
    """Its counts, and the size of the change."""
    if one.fall is None:
        errors = one.at.evidence.errors
        return f"{errors:,}/{errors:,} errored", None
    before, after = one.fall.before, one.fall.after
    if one.crash:
        size = format_value(before.rate - after.rate, "points")
        return f"{_errors_of(before)} → {_errors_of(after)} errored", size
    return f"{_of(before)} → {_of(after)}", format_value(after.rate - before.rate, "points")


def _recovery(one: Break) -> Node:
    if one.rise is None:
        newest = next(step for step in reversed(one.track) if not step.old)
        note = f"as of run {newest.number}"
        return {"text": "not yet", "note": note, "tone": "bad", **run_link(newest, one.stimulus)}
    cell = _run_cell(one.rise) | run_link(one.rise, one.stimulus)
    since = one.fall.since if one.fall and not one.crash else None
    words = f"{'recovered' if one.recovered else 'partly,'} in {cell['text']}"
    cell["note"] = f"{_of(since)} passed" if since else cell["note"]
    return cell | {"text": words, "tone": "good" if one.recovered else "warning"}


BREAKS = "Stimulus", "Broke in", "Trials", "Fall", "Recovered"


def break_rows(sample: Sample, breaks: Sequence[Break], *, several: bool) -> Rows:
    """`several` says that there is more than one experiment."""
    rows = []
    for one in breaks:
        pair, (counts, size) = pair_link(sample, one), change_of(one)
        sure = one.fall is None or one.fall.certain
        fall = "crashed" if one.fall is None else "beyond noise" if sure else "could be noise"
        note = one.at.run.experiment if several else None
        rows.append(
            [
                {"text": one.stimulus, "note": note, "route": stimulus_route(one.stimulus)},
                _run_cell(one.at) | pair,
                {"text": counts, "note": size},
                {"text": fall, "tone": "bad" if sure else "warning", **pair},
                _recovery(one),
            ]
        )
    return rows


def _state(step: Step) -> Node:
    old = Counter(trial.old for trial in step.trials if trial.old)
    words = [unfinished(step.about), step.about.get("label"), step.old]
    note = "no new point" if step.old else ", ".join(f"{n:,} {why}" for why, n in old.items())
    tone = "muted" if step.old else "warning" if words[0] else None
    text = ", ".join(dict.fromkeys(filter(None, words))) or "finished"
    return {"text": text, "note": note or None, "tone": tone}


def _run_cells(step: Step) -> dict[str, Node]:
    tally, day = step.tally, started(step)
    rate = "n/a" if tally.pass_rate is None else percent(tally.pass_rate)
    counts = f" ({_of(Side(tally.passed, tally.judged))})" if tally.judged else ""
    cost, time = step.mean("cost"), step.mean("time")
    return {
        "Run": {"value": step.number, "text": f"run {step.number}", "note": step.run.folder},
        "Started": {"value": day and day.timestamp(), "text": when(step.about.get("startedAt"))},
        "Commit": {"text": commit_of(step.about) or "n/a", "note": step.about.get("branch")},
        "State": _state(step),
        "Experiment": {"text": step.run.experiment},
        "Pass rate": {"value": tally.pass_rate, "text": rate + counts},
        "Not counted": {"value": tally.missing, "text": f"{tally.missing:,}"},
        "Cost": {"value": cost, "text": format_value(cost, "usd")},
        "Agent time": {"value": time, "text": format_value(time, "duration")},
    }


def trial_marks(sample: Sample, step: Step) -> list[Node]:
    """Failures come first, so that they are among those shown."""
    trials = sorted(step.trials, key=lambda trial: trial.result == "passed")
    return [
        {
            "tone": tone_of(one.result),
            "text": f"trial {one.slot.trial_index + 1}: {one.result}, {one.old}".removesuffix(", "),
            **to_trial(sample, one.slot),
        }
        for one in trials[:_MOST_TRIAL_MARKS]
    ]


def run_rows(
    sample: Sample, steps: Sequence[Step], stimulus: str | None = None
) -> tuple[list[str], Rows]:
    """Newest first, without the columns that no run has a value for."""
    steps = sorted(steps, key=lambda step: -step.number)
    found = [_run_cells(step) for step in steps]
    optional = ("Commit", "Cost", "Agent time")
    heading = [
        name
        for name in (found[0] if found else ())
        if name not in optional or any(cells[name]["text"] != "n/a" for cells in found)
    ]
    rows = []
    for step, cells in zip(steps, found, strict=True):
        link = run_link(step, stimulus)
        cells = {name: cells[name] | (link if name in _LINKED else {}) for name in heading}
        if stimulus is not None:
            cells["Pass rate"]["marks"] = trial_marks(sample, step)
        rows.append(list(cells.values()))
    return heading, rows


def count_cell(step: Step, verbs: Sequence[str] = ()) -> Node:
    """One stimulus in one run."""
    tally = step.tally
    gaps = (tally.errors, "errored"), (tally.timed_out, "timed out"), (tally.unrun, "not run")
    notes = [f"{count:,} {what}" for count, what in gaps if count]
    if tally.pass_rate is None:
        text, tone = (notes.pop(0) if notes else "no verdict"), "bad" if tally.errors else "muted"
    else:
        text = _of(Side(tally.passed, tally.judged))
        tone = {0.0: "bad", 1.0: "good"}.get(tally.pass_rate, "warning")
    note = ", ".join(filter(None, (*verbs, step.old, *notes))) or None
    return {"value": tally.pass_rate, "text": text, "tone": tone, "note": note}


def matrix(experiment: str, steps: Sequence[Step], marks: Marks) -> Node:
    fresh = [step for step in steps if not step.old]
    shown, rows = fresh[-_MOST_COLUMNS:], []
    tracks = by_stimulus(shown)
    for stimulus in sorted({trial.slot.stimulus for step in steps for trial in step.trials}):
        row: list[Node] = [{"text": stimulus, "route": stimulus_route(stimulus)}]
        parts = {part.number: part for part in tracks.get(stimulus, ())}
        for step in shown:
            if (part := parts.get(step.number)) is None:
                row.append({"text": "not planned", "tone": "muted", **run_link(step)})
                continue
            own = [mark for mark in marks.get(step.run.id, ()) if mark.stimulus == stimulus]
            link = own[0].link if own else run_link(step, stimulus)
            row.append(count_cell(part, [mark.verb for mark in own]) | link)
        rows.append(row)
    about = f"Trials passed, in the last {len(shown)} of {plural(len(fresh), 'run')}."
    about = about if len(fresh) > len(shown) else "Trials passed." if shown else "No new trials."
    heading = ["Stimulus", *map(short_name, shown)]
    return as_node(heading, rows, title=experiment, description=about)
