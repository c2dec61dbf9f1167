"""The top of a summary page: its tiles and its warnings."""

from collections import Counter
from collections.abc import Sequence

from trialrun_core.report import Run, format_coverage, format_value
from trialrun_report_standard.nodes import count, node, one_line
from trialrun_report_standard.rates import fraction, known, rate_of
from trialrun_report_standard.trials import TONES, Names, Node, Trial, rewards_of, tally_of
from trialrun_reporting.tally import reward_basis
from trialrun_stats import mean_reward

_MOST_WARNINGS = 8


def commit(about: Node) -> str | None:
    branch = f" on {one_line(about['branch'], 80)}" if "branch" in about else ""
    return one_line(about["commit"][:10]) + branch if "commit" in about else None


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


def unfinished(about: dict[str, Node]) -> str | None:
    """As in `incomplete, 3 of 8`, or None if these runs have all finished."""
    progress = (one.get("progress", {}) for one in about.values())
    texts = {str(one["text"]) for one in progress if one.get("state", "finished") != "finished"}
    if len(texts) == 1 and len({one["folder"] for one in about.values()}) == 1:
        return texts.pop()
    return "not every run has finished" if texts else None


def _mixes_variants(trials: Sequence[Trial]) -> bool:
    """One rate for them all would describe none of them."""
    return any(trial.run.variant != trials[0].run.variant for trial in trials)


def origin(about: Node) -> list[Node]:
    """What a run is, if its trials are no new work of an agent."""
    if about.get("work", "new") == "new":
        return []
    title, source = about["label"].capitalize(), about.get("gradedFrom", {}).get("folder")
    if about["work"] == "scripted":
        return [node("callout", title=title, text="No agent ran. Scripts made these trials.")]
    whose = f"the run {source}" if source else "an earlier run"
    text = f"No agent ran. These are the trials of {whose}, with new grades."
    text += " The agent's time and cost are those of that run."
    to = {"runs": [source], "page": "overview"}
    link = [node("link", text=f"First graded in {source}", to=to)] if source else []
    return [node("callout", title=title, text=text, children=link)]


def callout_text(*callouts: Node) -> str:
    return "\n".join(one_line(f"{one['title']}: {one['text']}", 1200) for one in callouts)


def _reward(trials: Sequence[Trial]) -> tuple[str, str] | None:
    mean = mean_reward(rewards := rewards_of(trials))
    return None if mean is None else (f"{mean:.3f}", reward_basis(rewards))


def tiles(
    runs: Sequence[Run],
    trials: Sequence[Trial],
    *,
    about: dict[str, Node],
    rate: Node | None = None,
    cost: Node | None = None,
) -> Node:
    """`rate` and `cost` stand in for the figures that would be counted here."""
    tally, stopped = tally_of(trials), unfinished(about)
    costs = [] if cost else known(trial.cost for trial in trials)
    estimate, headings = rate_of(tally), _headings(trials)

    def coverage(observed: int) -> str:
        return format_coverage(observed, tally.total, observed < tally.total)

    interval = estimate and f"95% CI {estimate.interval}"
    rate_tile = node(
        "stat",
        label="Pass rate" + " so far" * bool(stopped),
        value=tally.pass_rate,
        format="percent",
        note="\n".join(filter(None, (stopped, interval, None if rate else coverage(tally.judged))))
        or None,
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
    first = [] if _mixes_variants(trials) else [rate_tile | (rate or {})]
    if first and (reward := _reward(trials)):
        first.append(node("stat", label="Mean reward", value=reward[0], note=reward[1]))
    return node("grid", children=[*first, *counts, total, cost_tile])


def headline(trials: Sequence[Trial], about: dict[str, Node]) -> str:
    """The tiles' counts, as text."""
    tally, headings = tally_of(trials), _headings(trials)
    line = "Pass rate n/a: no trial passed or failed\n"
    if _mixes_variants(trials):
        line = ""
    elif estimate := rate_of(tally):
        rate, stopped = format_value(estimate.value, "percent"), unfinished(about)
        rest = f" so far: {stopped}" if stopped else ""
        line = f"Pass rate {rate} ({fraction(tally)}; 95% CI {estimate.interval}){rest}\n"
    if line and (reward := _reward(trials)):
        line += f"Mean reward {reward[0]} over {reward[1]}\n"
    counts = [
        f"{number:,} {name}" + (f" ({note})" if note else "")
        for name in sorted(TONES, key=lambda name: name != "passed")
        for number, note in [headings[name]]
        if number
    ]
    return f"{line}{count(tally.total, 'trial')}: {', '.join(counts) or 'none'}"


def warnings(names: Names, runs: Sequence[Run], trials: Sequence[Trial]) -> list[str]:
    found = list(names.sample.issues)
    found += [f"{names.full(run)}: {issue}" for run in runs for issue in run.issues]
    if missing := sum(trial.result == "not recorded" for trial in trials):
        found.append(f"{count(missing, 'planned trial has', 'planned trials have')} no result")
    found += [f"{one.name}: {issue}" for one in trials for issue in one.slot.issues]
    if len(found) > _MOST_WARNINGS:
        found[_MOST_WARNINGS:] = [f"and {len(found) - _MOST_WARNINGS:,} more"]
    return [one_line(text, 800) for text in found]


def is_live(about: dict[str, Node]) -> bool:
    """Whether all that is unfinished is still running."""
    states = {one["progress"]["state"] for one in about.values() if "progress" in one}
    return states - {"finished"} == {"running"}


def warning_box(found: Sequence[str], about: dict[str, Node]) -> Node | None:
    live = is_live(about)
    tone, title = ("info", "Still running") if live else ("warning", "The data is incomplete")
    return node("callout", tone=tone, title=title, text="\n".join(found)) if found else None


def warning_text(found: Sequence[str]) -> str:
    return "\n".join(f"warning: {text}" for text in found)
