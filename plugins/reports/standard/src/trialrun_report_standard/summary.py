"""The top of a summary page: its tiles and its warnings."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from trialrun_core.report import Run, format_coverage, format_value
from trialrun_report_standard.nodes import count, node, one_line
from trialrun_report_standard.rates import fraction, known, rate_of
from trialrun_report_standard.trials import TONES, Names, Node, Trial, tally_of

_MOST_WARNINGS = 8


def when(timestamp: str | None) -> str:
    try:
        moment = datetime.fromisoformat(timestamp or "").astimezone(UTC)
    except (ValueError, OverflowError):
        return "at an unknown time"
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


def blames(trials: Sequence[Trial]) -> str:
    found = Counter(trial.reasons[0].name for trial in trials if trial.result == "errored")
    return ", ".join(f"{number:,} {blame}" for blame, number in found.most_common())


def _headings(trials: Sequence[Trial]) -> dict[str, tuple[int, str | None]]:
    """How many trials each heading has, with a note on them."""
    tally = tally_of(trials)
    return {
        "passed": (tally.passed, None),
        "failed": (tally.failed, f"{tally.timed_out:,} timed out" if tally.timed_out else None),
        "errored": (tally.errors, blames(trials) or None),
        "skipped": (tally.skipped, None),
        "ungraded": (tally.ungraded, None),
        "not recorded": (tally.unrun, None),
        "invalid": (tally.damaged, None),
    }


def size(runs: Sequence[Run], trials: Sequence[Trial]) -> str:
    stimuli = len({(trial.run.spec, trial.slot.stimulus) for trial in trials})
    return f"{count(stimuli, 'stimulus', 'stimuli')}\n{count(len(runs), 'experiment')}"


def tiles(
    runs: Sequence[Run],
    trials: Sequence[Trial],
    *,
    rate: Node | None = None,
    cost: Node | None = None,
) -> Node:
    """`rate` and `cost` stand in for the figures that would be counted here."""
    tally, costs = tally_of(trials), known(trial.cost for trial in trials)
    estimate, headings = rate_of(tally), _headings(trials)

    def coverage(observed: int) -> str:
        return format_coverage(observed, tally.total, observed < tally.total)

    interval = estimate and f"95% CI {estimate.interval}"
    rate_tile = node(
        "stat",
        label="Pass rate",
        value=tally.pass_rate,
        format="percent",
        note=interval if rate else "\n".join(filter(None, (interval, coverage(tally.judged)))),
    )
    cost_tile = cost or node(
        "stat",
        label="Agent cost",
        value=sum(costs) if costs else None,
        format="usd",
        note=coverage(len(costs)),
    )
    counts = [
        node("stat", label=name.capitalize(), value=number, tone=TONES[name], note=note)
        for name, (number, note) in headings.items()
        if number or name in ("passed", "failed", "errored")
    ]
    total = node("stat", label="Trials", value=tally.total, note=size(runs, trials))
    return node("grid", children=[rate_tile | (rate or {}), *counts, total, cost_tile])


def headline(trials: Sequence[Trial]) -> str:
    """The tiles' counts, as text."""
    tally, headings = tally_of(trials), _headings(trials)
    line = "Pass rate n/a: no trial passed or failed"
    if estimate := rate_of(tally):
        rate = format_value(estimate.value, "percent")
        line = f"Pass rate {rate} ({fraction(tally)}; 95% CI {estimate.interval})"
    counts = [
        f"{number:,} {name}" + (f" ({note})" if note else "")
        for name in sorted(TONES, key=lambda name: name != "passed")
        for number, note in [headings[name]]
        if number
    ]
    return f"{line}\n{count(tally.total, 'trial')}: {', '.join(counts) or 'none'}"


def warnings(names: Names, runs: Sequence[Run], trials: Sequence[Trial]) -> list[str]:
    found = list(names.sample.issues)
    found += [f"{names.full(run)}: {issue}" for run in runs for issue in run.issues]
    if missing := sum(trial.result == "not recorded" for trial in trials):
        found.append(f"{count(missing, 'planned trial has', 'planned trials have')} no result")
    found += [f"{one.name}: {issue}" for one in trials for issue in one.slot.issues]
    if len(found) > _MOST_WARNINGS:
        found[_MOST_WARNINGS:] = [f"and {len(found) - _MOST_WARNINGS:,} more"]
    return [one_line(text, 400) for text in found]


def warning_box(found: Sequence[str]) -> Node | None:
    if not found:
        return None
    return node("callout", tone="warning", title="The data is incomplete", text="\n".join(found))


def warning_text(found: Sequence[str]) -> str:
    return "\n".join(f"warning: {text}" for text in found)
