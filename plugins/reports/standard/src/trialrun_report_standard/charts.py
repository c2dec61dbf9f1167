"""The charts that several pages share."""

from collections.abc import Sequence
from statistics import fmean

from trialrun_core.report import Run
from trialrun_report_standard.nodes import grid, node
from trialrun_report_standard.rates import Estimate, known, left_out, rate_of, repeated
from trialrun_report_standard.trials import Names, Node, Trial, experiment_route, group, tally_of

_RATE = {"label": "Pass rate", "format": "percent", "max": 1}
_MOST_BARS = 20


def _bounds(estimate: Estimate | None) -> Node:
    return {"low": estimate.low, "high": estimate.high} if estimate else {}


def experiment_charts(names: Names, runs: Sequence[Run], trials: Sequence[Trial]) -> Node | None:
    by_run, bars, points = group(trials, lambda trial: trial.run.id), [], []
    priced = any(trial.cost is not None for trial in trials)
    for run in runs:
        rate = rate_of(tally := tally_of(by_run[run.id]))
        spent = known(trial.cost if priced else trial.duration for trial in by_run[run.id])
        shared = {"label": names.short(run), "route": experiment_route(run), **_bounds(rate)}
        partial = f"{tally.judged:,} of {tally.total:,} trials" if tally.unrun else None
        bars.append({"value": rate and rate.value, "note": partial, **shared})
        points.append({"x": fmean(spent) if spent else None, "y": rate and rate.value, **shared})
    if not any(bar["value"] is not None for bar in bars):
        return None
    about = "With 95% intervals."
    if len(bars) > _MOST_BARS:
        bars = sorted(bars, key=lambda bar: bar["value"] or 0)[:_MOST_BARS]
        about += f" The {_MOST_BARS} lowest."
    cost = {"label": "Mean agent cost of a trial (USD)", "format": "usd"}
    time = {"label": "Mean duration of a trial", "format": "duration"}
    return grid(
        node("bars", title="Pass rate", description=about, axis=_RATE, items=bars)
        if len(runs) > 1
        else None,
        node(
            "scatter",
            title=f"{'Cost' if priced else 'Time'} against pass rate",
            description="Up and to the left is better." + " No cost is known." * (not priced),
            x=cost if priced else time,
            y=_RATE,
            series=[{"name": "Experiments", "points": points}],
        ),
        reliability(trials) if len(runs) == 1 else None,
    )


def reliability(trials: Sequence[Trial]) -> Node | None:
    if len(curve := repeated(trials)) < 2:
        return None

    def series(name: str, estimates: list[Estimate]) -> Node:
        points = [{"x": k, "y": one.value, **_bounds(one)} for k, one in enumerate(estimates, 1)]
        return {"name": name, "points": points}

    gaps = left_out(trials, len(curve)) or ""
    return node(
        "line",
        title="Reliability over repeated trials",
        description=f"Unbiased estimates, with 95% intervals. {gaps}".strip(),
        x={"label": "Trials (k)", "min": 1},
        y=_RATE | {"label": "Chance"},
        series=[
            series("pass@k: one of k passes", [one.any_passes for one in curve]),
            series("pass^k: all k pass", [one.all_pass for one in curve]),
        ],
    )
