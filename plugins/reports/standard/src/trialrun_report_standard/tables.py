"""The tables that several pages share."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median
from typing import Any

from trialrun_core.report import Run
from trialrun_report_standard.nodes import column, marks, node, one_line, table, table_text
from trialrun_report_standard.rates import Estimate, fraction, known, rate_of, repeated
from trialrun_report_standard.trials import (
    TONES,
    Names,
    Node,
    Trial,
    experiment_route,
    group,
    tally_of,
    trial_route,
)
from trialrun_stats import Tally

_USUAL_K = 3  # As on the console. An experiment's own page has every k.
LEGEND = "✓ passed, ✕ failed, ! errored or damaged, i not graded, – skipped or not recorded."


def matrix(names: Names, trials: Sequence[Trial], most_marks: int | None = None) -> Node:
    """Stimuli against whatever else varies, worst first."""
    labels = {trial.run.id: trial.run for trial in trials}
    labels_of = {key: names.column(run) or "Trials" for key, run in labels.items()}
    keys = {label: f"trials-{n}" for n, label in enumerate(dict.fromkeys(labels_of.values()))}
    several_specs = len({run.spec for run in labels.values()}) > 1
    rows = []
    for (spec, stimulus), own in group(trials, lambda t: (t.run.spec, t.slot.stimulus)).items():
        row: Node = {"Stimulus": stimulus}
        row |= {"Spec": {"value": spec, "route": names.spec_route(spec)}} if several_specs else {}
        tallies = []
        for label, cell in group(own, lambda trial: labels_of[trial.run.id]).items():
            tallies.append(tally := tally_of(cell))
            row[keys[label]] = {
                "value": tally.pass_rate,
                "text": fraction(tally) if len(cell) > 1 else None,
                "marks": marks(cell, most_marks),
            }
        rank, row["State"] = _state(own, tallies)
        rows.append(((rank, sum(one.passed for one in tallies) / len(own)), row))
    columns = [column("Spec", filter=True)] * several_specs + [column("Stimulus")]
    columns += [{"key": key, "label": label} for label, key in keys.items()]
    columns.append(column("State", filter=True))
    rows.sort(key=lambda ranked: ranked[0])
    return node("table", columns=columns, rows=[row for _, row in rows], empty="No trials.")


def _state(trials: Sequence[Trial], tallies: Sequence[Tally]) -> tuple[float, Node]:
    worst = min(trials, key=lambda trial: trial.rank)
    if worst.result == "failed" and all(one.passed or not one.judged for one in tallies):
        return 0.5, {"value": "flaky", "tone": "warning"}
    return worst.rank, {"value": worst.result, "tone": TONES[worst.result]}


def flaky(names: Names, trials: Sequence[Trial]) -> Node | None:
    rows = [
        [stimulus, names.short(own[0].run), {"marks": marks(own, 20), "text": fraction(tally)}]
        for (_, stimulus), own in group(trials, lambda t: (t.run.id, t.slot.stimulus)).items()
        if (tally := tally_of(own)).flaky
    ]
    about = "Under the same settings, each both passed and failed."
    columns = ["Stimulus", "Experiment" * (len(names.runs) > 1), "Trials"]
    return table(columns, rows, title="Flaky stimuli", description=about) if rows else None


def by_reason(trials: Sequence[Trial], result: str, most_marks: int) -> Node | None:
    """Failures by grader, or errors by whose they were. The most common comes first."""
    pairs = [
        (reason, trial)
        for trial in trials
        if trial.result == result
        for reason in {one.name: one for one in trial.reasons}.values()
    ]
    groups = sorted(group(pairs, lambda pair: pair[0].name).items(), key=lambda one: -len(one[1]))
    rows = []
    for name, found in groups:
        stimuli = list(dict.fromkeys(trial.slot.stimulus for _, trial in found))
        where = ", ".join(stimuli) if len(stimuli) <= 3 else f"{len(stimuli):,} stimuli"
        [(usual, _)] = Counter(reason.text for reason, _ in found).most_common(1)
        own = [trial for _, trial in found]
        more = f"+{len(own) - most_marks:,}" if len(own) > most_marks else None
        rows.append(
            [
                {"value": name, "note": one_line(where, 90)},
                one_line(usual),
                len(own),
                {"marks": marks(own, most_marks), "text": more},
            ]
        )
    if not rows:
        return None
    if result == "failed":
        columns: list[str | Node] = [
            "Grader or limit",
            "Most common evidence",
            column("Count", "number"),
            "Trials",
        ]
        return table(columns, rows, title="Failures by grader")
    about = "An error is no verdict on the agent, so the pass rate leaves it out."
    columns = ["Blame", "Most common message", column("Count", "number"), "Trials"]
    return table(columns, rows, title="Errors, by whose they were", description=about)


def percent(estimate: Estimate | None) -> Node | None:
    return estimate and {"value": estimate.value, "note": estimate.interval}


def _typical(summary: Any, values: Sequence[float | None]) -> Node | None:
    """A mean or median, which says so if some trials have no value."""
    if not (found := known(values)):
        return None
    partial = f"{len(found):,} / {len(values):,} · partial" if len(found) < len(values) else None
    return {"value": summary(found), "note": partial}


def gate(about: Node) -> Node | None:
    """The verdict that the run itself gave, with its threshold applied."""
    if about.get("passed") is None:
        return None
    word = "passed" if about["passed"] else "failed"
    scored = "score" in about and "threshold" in about
    needs = f"score {about['score']:.3g}, needs {about['threshold']:g}" if scored else None
    return {"value": word, "tone": TONES[word], "note": needs}


def experiments(
    names: Names, runs: Sequence[Run], trials: Sequence[Trial], about: dict[str, Node]
) -> Node:
    by_run, rows = group(trials, lambda trial: trial.run.id), []
    k = min(max((trial.slot.trial_index + 1 for trial in trials), default=1), _USUAL_K)
    for run in runs:
        own = by_run[run.id]
        tally, curve = tally_of(own), repeated(own)
        at_k = curve[k - 1] if len(curve) >= k else None
        rows.append(
            [
                {"value": names.short(run), "route": experiment_route(run)},
                gate(about[run.id]),
                percent(rate_of(tally)),
                {"value": tally.passed, "text": fraction(tally)},
                tally.errors,
                percent(at_k and at_k.any_passes),
                percent(at_k and at_k.all_pass),
                _typical(median, [trial.duration for trial in own]),
                _typical(fmean, [trial.cost for trial in own]),
            ]
        )
    columns: list[str | Node] = [
        "Experiment",
        "Verdict" * any(row[1] for row in rows),
        column("Pass rate", "percent"),
        column("Passed", "number"),
        column("Errors", "number"),
        column(f"pass@{k}" * (k > 1), "percent"),
        column(f"pass^{k}" * (k > 1), "percent"),
        column("Median time", "duration"),
        column("Cost a trial", "usd"),
    ]
    return table(columns, rows, empty="No experiments.")


def trial_table(names: Names, trials: Sequence[Trial], about: dict[str, Node]) -> Node:
    rows = []
    for trial in trials:
        run, slot = trial.run, trial.slot
        model = run.model or about[run.id].get("agentModel")
        rows.append(
            [
                {"value": names.short(run), "route": experiment_route(run)},
                slot.stimulus,
                {"value": slot.trial_index + 1, "route": trial_route(slot)},
                {"value": trial.result, "tone": TONES[trial.result], "route": trial_route(slot)},
                model,
                about[run.id].get("executor"),
                *(trial.score, trial.duration, trial.tokens, trial.cost),
                slot.locator and {"value": slot.locator, "route": trial_route(slot)},
            ]
        )
    several = len({trial.run.id for trial in trials}) > 1
    columns: list[str | Node] = [
        column("Experiment" * several, filter=True),
        column("Stimulus", filter=True),
        "Trial",
        column("Result", filter=True),
        column("Model", filter=True),
        column("Agent", filter=True),
        column("Score", "number"),
        column("Duration", "duration"),
        column("Tokens", "number"),
        column("Cost", "usd"),
        "Locator" * (not several),
    ]
    return table(columns, rows, empty="No trials.")


def trial_text(table: Node, trials: Sequence[Trial]) -> str:
    """A terminal has no links, so every row needs its locator."""
    columns = [one for one in table["columns"] if one["key"] != "Locator"] + [column("Locator")]
    rows = [
        row | {"Locator": trial.slot.locator}
        for row, trial in zip(table["rows"], trials, strict=True)
    ]
    return table_text({"columns": columns, "rows": rows})
