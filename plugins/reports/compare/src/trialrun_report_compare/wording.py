"""A comparison in words and rows, the same for the terminal and the browser."""

from collections import defaultdict
from collections.abc import Sequence

from trialrun_core.report import Format, format_value
from trialrun_report_compare.comparison import Comparison, Task
from trialrun_reporting.text import one_line, percent, plural
from trialrun_stats import Side

Row = Sequence[str]
_COLLAPSES_SHOWN = 5
LABELS: dict[str, tuple[str, Format]] = {
    "score": ("Score", "number"),
    "totalTokens": ("Tokens", "number"),
    "costUsd": ("Cost", "usd"),
    "wallTimeMs": ("Agent time", "duration"),
}


def points(change: float) -> str:
    """The signed number alone, for a sentence that gives the unit once."""
    return format_value(change, "points").removesuffix(" points")


def _signed(value: float, format: Format) -> str:
    value = round(value, 9 if format != "number" else 3 if abs(value) < 10 else 0)
    return "+" * (value > 0) + format_value(value, format)


def interval_name(comparison: Comparison) -> str:
    return f"{comparison.decision.confidence * 100:.4g}% interval"


def headline(comparison: Comparison) -> str:
    names = (one_line(arm.name) for arm in (comparison.treatment, comparison.baseline))
    return f"{' against '.join(names)}: {comparison.decision.verdict}"


def _names(tasks: Sequence[Task]) -> str:
    return ", ".join(one_line(task.name, 60) for task in tasks[:3]) + ", …" * (len(tasks) > 3)


def _gaps(comparison: Comparison) -> list[str]:
    found = []
    for side, arm in (("baseline", comparison.baseline), ("treatment", comparison.treatment)):
        if tasks := [task for task in comparison.one_sided if not getattr(task, side)]:
            count_text = plural(len(tasks), "stimulus", "stimuli")
            found.append(
                f"Left out: {count_text} that {one_line(arm.name)} never planned: {_names(tasks)}."
            )
    if count := sum(len(task.reused) for task in comparison.tasks):
        found.append(f"Left out: {plural(count, 'reused trial')} that the baseline holds too.")
    if count := len(comparison.unplanned):
        found.append(f"{plural(count, 'eval')} could not run.")
    if tasks := comparison.unusable:
        has = "stimulus has" if len(tasks) == 1 else "stimuli have"
        found.append(f"{len(tasks):,} {has} no usable trial on one side or both: {_names(tasks)}.")
    if bounds := comparison.decision.bounds:
        count = sum(side.missing for task in comparison.usable for side in task.stratum)
        possible = " or ".join(comparison.decision.possible)
        found.append(
            f"{plural(count, 'missing trial')} could put the change anywhere from "
            f"{points(bounds[0])} to {points(bounds[1])} points, "
            + (f"and make the verdict {possible}." if possible else "with the same verdict.")
        )
    return found


def _other_specs(comparison: Comparison) -> list[str]:
    arms = comparison.baseline, comparison.treatment
    specs = [sorted({run.spec for run in arm.runs}) for arm in arms]
    if comparison.overlaps or not all(specs) or set(specs[0]) & set(specs[1]):
        return []
    ours, theirs = (one_line(", ".join(own), 80) for own in specs)
    lines = [f"The baseline ran {ours}, and the treatment ran {theirs}."]
    ours_stimuli, theirs_stimuli = ({trial.slot.stimulus for trial in a.trials} for a in arms)
    if ours_stimuli & theirs_stimuli:
        lines.append('If those are the same tasks, use "trialrun compare --any-eval".')
    return lines


def explanation(comparison: Comparison) -> list[str]:
    """Why the verdict is what it is, a sentence a line."""
    verdict, change = comparison.decision.verdict, comparison.decision.change
    if change is None and verdict == "underpowered":
        return ["Both sides hold the same work, which cannot show a change.", *_gaps(comparison)]
    if change is None:
        why = "No stimulus has a graded trial on both sides."
        return [why, *_other_specs(comparison), *_gaps(comparison)]
    effect, p = points(comparison.min_effect).lstrip("+"), comparison.p_value or 0
    # Rounding must not carry it across 0.05.
    p_text = "p < 0.001" if p < 0.001 else f"p = {min(p, 0.049) if p < 0.05 else p:.2g}"
    lines = [
        f"The pass rate went from {percent(change.baseline)} to {percent(change.treatment)}: "
        f"{points(change.estimate)} points ({interval_name(comparison)} "
        f"{points(change.low)} to {points(change.high)}, {p_text})."
    ]
    for task in comparison.collapsed[:_COLLAPSES_SHOWN]:
        ours, theirs = map(_count, task.stratum)
        lines.append(f"{one_line(task.name, 60)} collapsed, from {ours} to {theirs}.")
    if (more := len(comparison.collapsed) - _COLLAPSES_SHOWN) > 0:
        lines.append(f"So did {more:,} more.")
    if verdict == "no-difference":
        lines.append(f"That rules out a change of {effect} points either way.")
    elif comparison.rests_on_reuse:
        lines.append("Reused trials cannot rule out a change; run the treatment without --reuse.")
    elif verdict == "underpowered":
        lines.append(f"That could be noise, and it could be a change of {effect} points or more.")
        lines.append(
            f"About {comparison.runs_needed:,} runs of each stimulus, on each side, "
            "would settle it if these rates hold."
        )
    return lines + _gaps(comparison)


def context(comparison: Comparison) -> list[str]:
    tasks = comparison.usable
    if not tasks:
        return []
    sides = zip(*(task.stratum for task in tasks), strict=True)
    ours, theirs = (sum(side.trials for side in own) for own in sides)
    late = [
        sum(trial.result == "timed out" for task in tasks for trial in getattr(task, role))
        for role in ("baseline", "treatment")
    ]
    lines = [
        f"Counted: {plural(len(tasks), 'stimulus', 'stimuli')}, with {ours:,} baseline and "
        f"{theirs:,} treatment trials."
        + f" Of those, {late[0]:,} and {late[1]:,} timed out, which is a failure."
        * any(late)
    ]
    if similar := comparison.similar_tasks:
        lines.append(
            f"On similar tasks the change could be {points(similar.low)} to "
            f"{points(similar.high)} points. That is no part of the verdict."
        )
    if comparison.treatments > 1:
        lines.append(f"Intervals and p allow for {comparison.treatments} treatments.")
    return lines


def _label(comparison: Comparison, measure: str) -> str:
    """With how many trials have a value, unless all do."""
    shared = [task for task in comparison.tasks if task.baseline and task.treatment]
    ran = sum(trial.ran for task in shared for trial in (*task.baseline, *task.treatment))
    values = (task.values(measure) for task in shared)
    known = sum(len(ours) + len(theirs) for ours, theirs in values if ours and theirs)
    return LABELS[measure][0] + f" ({known:,} of {ran:,} trials)" * (known < ran)


def measure_rows(comparison: Comparison) -> list[Row]:
    """The first row of each table is its heading."""
    rows: list[Row] = [["Per trial", "Baseline", "Treatment", "Change", interval_name(comparison)]]
    if rate := comparison.decision.change:
        both = percent(rate.baseline), percent(rate.treatment)
        between = f"{points(rate.low)} to {points(rate.high)} points"
        rows.append(["Pass rate", *both, f"{points(rate.estimate)} points", between])
    for measure, change in comparison.changes.items():
        format, between = LABELS[measure][1], "too few trials"
        if change.low is not None and change.high is not None:
            between = f"{_signed(change.low, format)} to {_signed(change.high, format)}"
        both = format_value(change.baseline, format), format_value(change.treatment, format)
        rows.append([_label(comparison, measure), *both, _signed(change.estimate, format), between])
    return rows


def _count(side: Side) -> str:
    return f"{side.passed}/{side.trials}" if side.trials else "none"


def task_rows(tasks: Sequence[Task]) -> list[Row]:
    rows: list[Row] = [["Stimulus", "Baseline", "Treatment", "Change"]]
    for task in tasks:
        change = f"{points(task.stratum.change)} points" if task.stratum.usable else "n/a"
        rows.append(
            [task.name, *map(_count, task.stratum), "reused" if task.all_reused else change]
        )
    return rows


def left_out_rows(comparison: Comparison) -> list[Row]:
    """Trials that were left out for the same reason share a row."""
    numbers = defaultdict(list)
    for role, task, trial in comparison.left_out():
        why = f"{trial.result}: {trial.why}".removesuffix(": ")
        if trial.passed is not None:
            why = "unpaired: the other side has no usable trial"
        numbers[task.name, role, why].append(str(trial.slot.trial_index + 1))
    rows = [[name, role, ", ".join(own), why] for (name, role, why), own in numbers.items()]
    return [["Stimulus", "Side", "Trials", "Why"], *rows]


def table_text(rows: Sequence[Row], title: str = "", limit: int | None = None) -> str:
    if len(rows) < 2:
        return ""
    shown = [[one_line(cell, 110) for cell in row] for row in rows[: limit and limit + 1]]
    widths = [max(map(len, cells)) for cells in zip(*shown, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in shown]
    more = [f"  and {len(rows) - len(shown):,} more"] * (len(rows) > len(shown))
    return "\n".join(filter(None, (title, *lines, *more)))


def text(comparison: Comparison, *, verbose: bool = False) -> str:
    tasks = table_text(task_rows(comparison.moved), "Stimuli that moved most", 5)
    parts = (
        "\n".join([headline(comparison), *explanation(comparison), *context(comparison)]),
        "\n".join(f"warning: {one_line(one, 400)}" for one in comparison.warnings),
        table_text(measure_rows(comparison)),
        table_text(task_rows(comparison.tasks), "Stimuli") if verbose else tasks,
        table_text(left_out_rows(comparison), "Not counted", None if verbose else 20),
    )
    return "\n\n".join(filter(None, parts))
