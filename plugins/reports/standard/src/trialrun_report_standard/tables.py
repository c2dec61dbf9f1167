"""The tables that several pages share."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from statistics import fmean, median
from typing import Any

from trialrun_core.report import Run
from trialrun_report_standard.nodes import (
    column,
    marks_cell,
    node,
    one_line,
    result_cell,
    stimuli_cell,
    stimulus_cell,
    table,
    table_text,
)
from trialrun_report_standard.rates import Estimate, fraction, known, left_out, rate_of, repeated
from trialrun_report_standard.trials import (
    TONES,
    Names,
    Node,
    Trial,
    experiment_route,
    group,
    rewards_of,
    tally_of,
    trial_route,
)
from trialrun_reporting.text import progress_text
from trialrun_stats import Tally, mean_reward

_USUAL_K = 3  # As on the console. An experiment's own page has every k.
_MOST_GAPS = 4
STATES = {"running": "info", "incomplete": "warning", "unknown": "warning"}
LEGEND = "✓ passed, ✕ failed, ! errored or damaged, i not graded, – skipped or not recorded."


def legend(trials: Sequence[Trial]) -> str:
    reused = " A dashed one is reused from an earlier run."
    return f"Each mark opens a trial: {LEGEND}" + reused * any(one.reused for one in trials)


def matrix(
    names: Names,
    trials: Sequence[Trial],
    most_marks: int | None = None,
    most_rows: int | None = None,
) -> Node:
    """Stimuli against whatever else varies, worst first."""
    runs = {trial.run.id: trial.run for trial in trials}
    labels = {key: names.column(run) or "Trials" for key, run in runs.items()}
    keys = {label: f"trials-{n}" for n, label in enumerate(dict.fromkeys(labels.values()))}
    several_specs = len({run.spec for run in runs.values()}) > 1
    stimuli = group(trials, lambda trial: (trial.run.spec, trial.slot.stimulus))
    ranked = sorted(((_standing(own), key) for key, own in stimuli.items()), key=itemgetter(0))
    rows = []
    for (_, _, state), (spec, stimulus) in ranked[:most_rows]:
        row: Node = {"Stimulus": stimulus_cell(stimulus)}
        if most_rows:  # The matrix's own page reads no evidence.
            whys = dict.fromkeys(filter(None, (trial.why for trial in stimuli[spec, stimulus])))
            row["Stimulus"]["search"] = one_line(" · ".join(whys), 2000)
        row |= {"Spec": {"value": spec, "route": names.spec_route(spec)}} if several_specs else {}
        for label, cell in group(stimuli[spec, stimulus], lambda t: labels[t.run.id]).items():
            tally = tally_of(cell)
            text = fraction(tally) if len(cell) > 1 else None
            row[keys[label]] = {"value": tally.pass_rate} | marks_cell(cell, most_marks, text)
        rows.append(row | {"State": {"value": state, "tone": TONES.get(state, "warning")}})
    columns = [column("Spec", filter=True)] * several_specs + [column("Stimulus")]
    columns += [{"key": key, "label": label} for label, key in keys.items()]
    columns.append(column("State", filter=True))
    cut = f"The worst {len(rows)} of {len(ranked):,}." if len(rows) < len(ranked) else None
    return node("table", columns=columns, rows=rows, empty="No trials.", description=cut)


def _standing(trials: Sequence[Trial]) -> tuple[float, float, str]:
    """What a stimulus is sorted by, and its state."""
    worst = min(trials, key=lambda trial: trial.rank)
    passing = [trial.run.id for trial in trials if trial.counts_as == "passed"]
    share = len(passing) / len(trials)
    if worst.result == "failed" and set(passing).issuperset(
        trial.run.id for trial in trials if trial.result == "failed"
    ):
        return 0.5, share, "flaky"
    return worst.rank, share, worst.result


def flaky(names: Names, trials: Sequence[Trial]) -> Node | None:
    rows = [
        [stimulus_cell(stimulus), names.short(own[0].run), marks_cell(own, 20, fraction(tally))]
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
        [(usual, _)] = Counter(reason.text for reason, _ in found).most_common(1)
        own = [trial for _, trial in found]
        more = f"+{len(own) - most_marks:,}" if len(own) > most_marks else None
        rows.append(
            [
                name,
                stimuli_cell(stimuli),
                one_line(usual),
                len(own),
                marks_cell(own, most_marks, more),
            ]
        )
    if not rows:
        return None
    if result == "failed":
        columns: list[str | Node] = [
            "Grader or limit",
            "Stimuli",
            "Most common evidence",
            column("Count", "number"),
            "Trials",
        ]
        return table(columns, rows, title="Failures by grader")
    about = "An error is no verdict on the agent, so the pass rate leaves it out."
    columns = ["Blame", "Stimuli", "Most common message", column("Count", "number"), "Trials"]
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


def verdict(about: Node, trials: Sequence[Trial]) -> Node | None:
    """Of one experiment. It has none while its run is unfinished."""
    state = about.get("progress", {}).get("state", "finished")
    if state == "finished":  # A gate judges a change, and may pass with an eval that fails.
        return None if about.get("kind") == "gate" else gate(about)
    recorded = sum(trial.slot.state == "included" for trial in trials)
    planned = len(trials) if "planned" in about["progress"] else None
    if recorded == planned:
        return None
    return {"value": progress_text(state, recorded, planned), "tone": STATES[state]}


def usual_k(trials: Sequence[Trial]) -> int:
    return min(max((trial.slot.trial_index + 1 for trial in trials), default=1), _USUAL_K)


def at_k(trials: Sequence[Trial], k: int) -> list[Node | None]:
    """The cells of one experiment's pass@k and pass^k."""
    curve, gaps = repeated(trials, k), left_out(trials, k)
    if len(curve) < k:
        return [{"text": "left out"} if gaps else None] * 2
    total, found = len({trial.slot.stimulus for trial in trials}), curve[-1]
    cells = [percent(found.any_passes) or {}, percent(found.all_pass) or {}]
    some = f", on {found.stimuli:,} of {total:,} stimuli" if gaps else ""
    return [cell | {"note": cell["note"] + some} for cell in cells]


def changes(
    runs: Sequence[Run], tallies: dict[str, Tally], about: dict[str, Node]
) -> dict[str, Node]:
    """Cells by run id: each variant's pass rate against its baseline's."""
    by_setting = {(run.folder, run.spec, run.model, run.variant): run for run in runs}
    found: dict[str, Node] = {}
    for run in runs:
        base = by_setting.get((run.folder, run.spec, run.model, about[run.id].get("baseline", "")))
        if base is None or base is run:
            continue
        before, after = tallies[base.id], tallies[run.id]
        if before.pass_rate is not None and after.pass_rate is not None:
            whole = all(one.judged == one.total for one in (before, after))
            change = after.pass_rate - before.pass_rate
            found[run.id] = {"value": change, "note": None if whole else "partial"}
            found[base.id] = {"text": "–"}
    return found


def named_runs(names: Names, runs: Sequence[Run], about: dict[str, Node]) -> list[tuple[Run, Node]]:
    """Each with the cell that starts its row. Baselines come first."""
    roles = {run.id: "baseline" for run in runs if about[run.id].get("baseline") == run.variant}
    return [
        (
            run,
            {"value": names.short(run), "route": experiment_route(run), "note": roles.get(run.id)},
        )
        for run in sorted(runs, key=lambda run: run.id not in roles)
    ]


def experiments(
    names: Names, runs: Sequence[Run], trials: Sequence[Trial], about: dict[str, Node]
) -> Node:
    by_run, k, rows, gaps = group(trials, lambda trial: trial.run.id), usual_k(trials), [], []
    tallies = {run.id: tally_of(by_run[run.id]) for run in runs}
    moved = changes(runs, tallies, about)
    for run, name in named_runs(names, runs, about):
        own = by_run[run.id]
        tally, reward = tallies[run.id], mean_reward(rewards_of(own))
        if k > 1 and (gap := left_out(own, k)):
            gaps.append(f"{one_line(names.short(run))}: " * (len(runs) > 1) + gap)
        rows.append(
            [
                name,
                verdict(about[run.id], own),
                percent(rate_of(tally)),
                moved.get(run.id),
                {"value": tally.passed, "text": fraction(tally)},
                tally.errors,
                *(at_k(own, k) if k > 1 else (None, None)),
                None if reward is None else {"value": reward, "text": f"{reward:.3f}"},
                _typical(median, [trial.duration for trial in own]),
                _typical(fmean, [trial.cost for trial in own]),
            ]
        )
    columns: list[str | Node] = [
        "Experiment",
        "Verdict" * any(row[1] for row in rows),
        column("Pass rate", "percent"),
        column("Change" * bool(moved), "points"),
        column("Passed", "number"),
        column("Errors", "number"),
        column(f"pass@{k}" * (k > 1), "percent"),
        column(f"pass^{k}" * (k > 1), "percent"),
        column("Mean reward" * any(row[-3] for row in rows), "number"),
        column("Median time", "duration"),
        column("Cost a trial", "usd"),
    ]
    gaps[_MOST_GAPS:] = [f"So for {len(gaps) - _MOST_GAPS:,} more."] * (len(gaps) > _MOST_GAPS)
    return table(columns, rows, empty="No experiments.", description=" ".join(gaps) or None)


def trial_table(names: Names, trials: Sequence[Trial], about: dict[str, Node]) -> Node:
    rows = []
    for trial in trials:
        run, slot = trial.run, trial.slot
        model = run.model or about[run.id].get("agentModel")
        rows.append(
            [
                {"value": names.short(run), "route": experiment_route(run)},
                stimulus_cell(slot.stimulus) | {"search": trial.searchable},
                {"value": slot.trial_index + 1, "route": trial_route(slot)},
                result_cell(trial),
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
