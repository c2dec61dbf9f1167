"""The summary pages beside the overview."""

import shlex

from trialrun_core.report import PageContent, ReportInput, Run, format_value
from trialrun_report_standard import charts, overview, summary, tables
from trialrun_report_standard.nodes import (
    column,
    grid,
    link,
    node,
    note,
    one_line,
    paragraphs,
    present,
    section,
    table,
    table_text,
)
from trialrun_report_standard.rates import repeated
from trialrun_report_standard.trials import (
    EVERYTHING,
    REASONS,
    TONES,
    VERDICTS,
    Names,
    Node,
    load,
    provenance,
    trial_route,
)


def _titled_text(table: Node | None, without: tuple[str, ...] = ()) -> str | None:
    return f"{table['title']}\n{table_text(table, without=without)}" if table else None


def failures(names: Names, input: ReportInput) -> PageContent:
    trials = load(input, names.runs, REASONS)
    warnings = summary.warnings(names, names.runs, trials)
    grouped = [tables.by_reason(trials, result, 12) for result in ("failed", "errored")]
    flaky = tables.flaky(names, trials)
    rows = [
        [
            {"value": trial.name, "route": trial_route(trial.slot)},
            names.short(trial.run),
            {"value": trial.result, "tone": TONES[trial.result]},
            one_line(trial.why or "", 300),
        ]
        for trial in sorted(trials, key=lambda trial: trial.rank)
        if trial.result in ("failed", "errored")
    ]
    several = len(names.runs) > 1
    columns: list[str | Node] = [
        *("Trial", column("Experiment" * several, filter=True)),
        *(column("Result", filter=True), "Why"),
    ]
    clean = "No trial failed or errored."
    each = table(columns, rows, title="Every failed or errored trial") if rows else note(clean)
    text = paragraphs(
        summary.warning_text(warnings),
        *(_titled_text(one, without=("Trials",)) for one in grouped),
        _titled_text(flaky),
        overview.problem_lines(names, trials) or clean,
    )
    body = present(summary.warning_box(warnings), *grouped, flaky, each)
    return PageContent("Failures", body, text)


def matrix(names: Names, input: ReportInput) -> PageContent:
    trials = load(input, names.runs, VERDICTS)
    found, warnings = tables.matrix(names, trials), summary.warnings(names, names.runs, trials)
    body = present(
        note(f"Each mark opens a trial: {tables.LEGEND}"), summary.warning_box(warnings), found
    )
    text = paragraphs(summary.warning_text(warnings), table_text(found), tables.LEGEND)
    return PageContent("Matrix", body, text)


def all_trials(names: Names, input: ReportInput) -> PageContent:
    trials = load(input, names.runs, EVERYTHING)
    found = tables.trial_table(names, trials, provenance(input, names.runs))
    return PageContent("Trials", found, tables.trial_text(found, trials))


def spec(names: Names, name: str, input: ReportInput) -> PageContent:
    runs = names.specs[name]
    trials, about = load(input, runs, EVERYTHING), provenance(input, runs)
    description, warnings = (
        about[runs[0].id].get("description"),
        summary.warnings(names, runs, trials),
    )
    body = present(
        note(description) if description else None,
        summary.warning_box(warnings),
        summary.tiles(runs, trials),
        *overview.explain(names, runs, trials, about),
    )
    text = paragraphs(
        one_line(name),
        summary.warning_text(warnings),
        summary.headline(trials),
        overview.explain_text(names, runs, trials, about),
    )
    return PageContent(name, body, text)


def experiment(names: Names, run: Run, input: ReportInput) -> PageContent:
    trials, about = load(input, [run], EVERYTHING), provenance(input, [run])
    own, curve, warnings = about[run.id], repeated(trials), summary.warnings(names, [run], trials)
    gate = tables.gate(own)
    facts = {
        "Verdict": gate and node("text", text=gate["value"], tone=gate["tone"]),
        "Score": format_value(own["score"]) if "score" in own else None,
        "Threshold": format_value(own["threshold"]) if "threshold" in own else None,
        "Spec": link(run.spec, names.spec_route(run.spec)),
        "Variant": run.variant,
        "Model": run.model or own.get("agentModel"),
        "Agent": own.get("executor"),
        "Judge": own.get("judgeModel"),
        "Started": summary.when(own["startedAt"]) if "startedAt" in own else None,
        "Id for --experiment": run.experiment,
    }
    estimates = table(
        ["k", column("pass@k", "percent"), column("pass^k", "percent"), "Stimuli with k verdicts"],
        [
            [one.k, tables.percent(one.any_passes), tables.percent(one.all_pass), one.stimuli]
            for one in curve
        ],
    )
    slots = tables.trial_table(names, trials, about)
    command = shlex.join(own.get("argv", ()))
    body = present(
        {key: value for key, value in facts.items() if value},
        summary.warning_box(warnings),
        summary.tiles([run], trials),
        section(
            "What failed", *(tables.by_reason(trials, one, 12) for one in ("failed", "errored"))
        ),
        section("Stimuli", tables.matrix(names, trials), description=tables.LEGEND),
        section("Reliability", grid(charts.reliability(curve), estimates)) if curve[1:] else None,
        section("Trials", slots),
        node("code", title="Command line", text=command) if command else None,
    )
    text = paragraphs(
        one_line(names.full(run)),
        summary.warning_text(warnings),
        summary.headline(trials),
        table_text(estimates) if curve[1:] else None,
        tables.trial_text(slots, trials),
    )
    return PageContent(names.full(run), body, text)
