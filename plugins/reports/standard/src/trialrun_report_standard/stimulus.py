"""One stimulus: its trials under every variant and model. No chart, to keep exports small."""

from collections.abc import Sequence

from trialrun_core.report import PageContent, ReportInput, Slot, exchange
from trialrun_report_standard import overview, summary, tables
from trialrun_report_standard.nodes import (
    column,
    grid,
    link,
    marks_cell,
    node,
    one_line,
    paragraphs,
    present,
    section,
    table,
    table_text,
)
from trialrun_report_standard.rates import fraction, left_out, rate_of
from trialrun_report_standard.trials import (
    EVERYTHING,
    Names,
    Node,
    Trial,
    group,
    load,
    provenance,
    tally_of,
)
from trialrun_reporting.text import cut_middle, stimulus_page

INPUTS = (*EVERYTHING, exchange)
_LONGEST_PROMPT = 2000
_MOST_TRIALS = 500


def _results(names: Names, trials: Sequence[Trial], about: dict[str, Node]) -> Node:
    by_run, k = group(trials, lambda trial: trial.run.id), tables.usual_k(trials)
    runs = [own[0].run for own in by_run.values()]
    tallies = {key: tally_of(own) for key, own in by_run.items()}
    moved, rows, gaps = tables.changes(runs, tallies, about), [], []
    for run, name in tables.named_runs(names, runs, about):
        own, tally = by_run[run.id], tallies[run.id]
        if k > 1 and (gap := left_out(own, k)):
            gaps.append(f"{one_line(names.short(run))}: " * (len(by_run) > 1) + gap)
        rows.append(
            [
                name,
                {"value": tally.pass_rate} | marks_cell(own, 100, fraction(tally)),
                tables.percent(rate_of(tally)),
                moved.get(run.id),
                *(tables.at_k(own, k) if k > 1 else (None, None)),
            ]
        )
    columns: list[str | Node] = [
        *("Experiment", "Trials", column("Pass rate", "percent")),
        column("Change" * bool(moved), "points"),
        *(column(f"pass{sign}{k}" * (k > 1), "percent") for sign in "@^"),
    ]
    return table(columns, rows, description=" ".join(gaps[:4]) or None)


def _prompt(input: ReportInput, trials: Sequence[Trial]) -> str | None:
    said = (input.read_attempt(trial.slot, exchange).value for trial in trials if trial.input)
    prompt = next((one["prompt"] for one in said if one and one["prompt"]), None)
    return prompt and cut_middle(prompt, _LONGEST_PROMPT)


def render(names: Names, slots: Sequence[Slot], input: ReportInput) -> PageContent:
    name, trials = slots[0].stimulus, load(input, slots)
    runs = [*{trial.run.id: trial.run for trial in trials}.values()]
    about, warnings = provenance(input, runs), summary.warnings(names, runs, trials)
    origin = summary.origin(about[runs[0].id]) if len(names.folders) == 1 else []
    results, prompt = _results(names, trials, about), _prompt(input, trials)
    worst = sorted(trials, key=lambda trial: trial.rank)[:_MOST_TRIALS]
    cut = f"The worst {len(worst)} of {len(trials):,}." if len(worst) < len(trials) else None
    listed = tables.trial_table(names, worst, about)
    specs = dict.fromkeys(run.spec for run in runs) if len(names.specs) > 1 else ()
    history = {"report": "history", "page": stimulus_page(name)}
    body = present(
        grid(
            *(link(spec, names.spec_route(spec)) for spec in specs),
            node("link", text="History of this stimulus", to=history),
        ),
        summary.warning_box(warnings, about),
        *origin,
        section("Results", results, description=tables.legend(trials)),
        section(
            "What failed", *(tables.by_reason(trials, one, 12) for one in ("failed", "errored"))
        ),
        section("Trials", listed, description=cut),
        node("code", title="Prompt", text=prompt) if prompt else None,
    )
    text = paragraphs(
        one_line(name),
        summary.warning_text(warnings),
        summary.callout_text(*origin),
        table_text(results),
        results.get("description"),
        tables.trial_text(listed, worst),
        cut,
        overview.problem_lines(names, trials, 10),
    )
    return PageContent(name, body, text)
