"""The summary pages beside the overview."""

import shlex

from trialrun_core.report import PageContent, ReportInput, Run, Slot, format_value
from trialrun_report_standard import charts, overview, summary, tables, trial_page, variants
from trialrun_report_standard.nodes import (
    column,
    grid,
    link,
    node,
    note,
    one_line,
    paragraphs,
    present,
    result_cell,
    section,
    stimulus_cell,
    table,
    table_text,
    titled_text,
)
from trialrun_report_standard.rates import left_out, repeated
from trialrun_report_standard.trials import (
    Names,
    Node,
    load,
    provenance,
    trial_route,
)
from trialrun_reporting.text import when


def failures(names: Names, input: ReportInput) -> PageContent:
    trials, about = load(input, names.slots), provenance(input, names.runs)
    warnings = summary.warnings(names, names.runs, trials)
    grouped = [tables.by_reason(trials, result, 12) for result in ("failed", "errored")]
    flaky = tables.flaky(names, trials)
    rows = [
        [
            stimulus_cell(trial.slot.stimulus) | {"search": trial.searchable},
            {"value": trial.slot.trial_index + 1, "route": trial_route(trial.slot)},
            names.short(trial.run),
            result_cell(trial),
            one_line(trial.why or "", 300),
        ]
        for trial in sorted(trials, key=lambda trial: trial.rank)
        if trial.result in ("failed", "errored")
    ]
    several = len(names.runs) > 1
    columns: list[str | Node] = [
        *("Stimulus", "Trial", column("Experiment" * several, filter=True)),
        *(column("Result", filter=True), "Why"),
    ]
    clean = "No trial failed or errored."
    each = table(columns, rows, title="Every failed or errored trial") if rows else note(clean)
    text = paragraphs(
        summary.warning_text(warnings),
        *(titled_text(one, without=("Trials",)) for one in grouped),
        titled_text(flaky),
        overview.problem_lines(names, trials) or clean,
    )
    body = present(summary.warning_box(warnings, about), *grouped, flaky, each)
    return PageContent("Failures", body, text)


def matrix(names: Names, input: ReportInput) -> PageContent:
    trials, about = load(input, names.slots), provenance(input, names.runs)
    found, warnings = tables.matrix(names, trials), summary.warnings(names, names.runs, trials)
    body = present(summary.warning_box(warnings, about), note(tables.legend(trials)), found)
    text = paragraphs(summary.warning_text(warnings), table_text(found), tables.LEGEND)
    return PageContent("Matrix", body, text)


def all_trials(names: Names, input: ReportInput) -> PageContent:
    trials, about = load(input, names.slots), provenance(input, names.runs)
    found = tables.trial_table(names, trials, about)
    warnings = summary.warnings(names, names.runs, trials)
    text = paragraphs(summary.warning_text(warnings), tables.trial_text(found, trials))
    return PageContent("Trials", present(summary.warning_box(warnings, about), found), text)


def spec(names: Names, name: str, input: ReportInput) -> PageContent:
    runs = names.specs[name]
    trials, about = load(input, (s for run in runs for s in run.slots)), provenance(input, runs)
    verdicts = variants.verdicts(names, input, trials, about)
    explained, explanation = overview.explain(names, runs, trials, about)
    description, warnings = (
        about[runs[0].id].get("description"),
        summary.warnings(names, runs, trials),
    )
    body = present(
        note(description) if description else None,
        summary.warning_box(warnings, about),
        *verdicts,
        summary.tiles(runs, trials, about=about),
        *explained,
    )
    text = paragraphs(
        one_line(name),
        summary.warning_text(warnings),
        summary.callout_text(*verdicts),
        summary.headline(trials, about),
        explanation,
    )
    return PageContent(name, body, text)


def experiment(names: Names, run: Run, input: ReportInput) -> PageContent:
    trials, about = load(input, run.slots), provenance(input, [run])
    own, curve, warnings = about[run.id], repeated(trials), summary.warnings(names, [run], trials)
    gate = tables.verdict(own, trials)
    facts = {
        "Verdict": gate and node("text", text=gate["value"], tone=gate["tone"]),
        "Score": format_value(own["score"]) if "score" in own else None,
        "Threshold": format_value(own["threshold"]) if "threshold" in own else None,
        "Spec": link(run.spec, names.spec_route(run.spec)),
        "Variant": run.variant,
        "Model": run.model or own.get("agentModel"),
        "Agent": own.get("executor"),
        "Judge": own.get("judgeModel"),
        "Started": when(own["startedAt"]) if "startedAt" in own else None,
        "Commit": summary.commit(own),
        "Id for --experiment": run.experiment,
    }
    gaps = left_out(trials, len(curve)) if curve[1:] else None
    estimates = table(
        ["k", column("pass@k", "percent"), column("pass^k", "percent"), "Stimuli with k verdicts"],
        [
            [one.k, tables.percent(one.any_passes), tables.percent(one.all_pass), one.stimuli]
            for one in curve
        ],
        description=gaps,
    )
    slots = tables.trial_table(names, trials, about)
    command = shlex.join(own.get("argv", ()))
    body = present(
        {key: value for key, value in facts.items() if value},
        summary.warning_box(warnings, about),
        *summary.origin(own),
        summary.tiles([run], trials, about=about),
        section(
            "What failed", *(tables.by_reason(trials, one, 12) for one in ("failed", "errored"))
        ),
        section("Stimuli", tables.matrix(names, trials), description=tables.legend(trials)),
        section("Reliability", grid(charts.reliability(trials), estimates)) if curve[1:] else None,
        section("Trials", slots),
        node("code", title="Command line", text=command) if command else None,
    )
    text = paragraphs(
        one_line(names.full(run)),
        summary.warning_text(warnings),
        summary.callout_text(*summary.origin(own)),
        summary.headline(trials, about),
        table_text(estimates) if curve[1:] else None,
        gaps,
        tables.trial_text(slots, trials),
    )
    return PageContent(names.full(run), body, text)


def trial(names: Names, slot: Slot, input: ReportInput) -> PageContent:
    """With what its run is, for whoever comes to it straight from a link."""
    page, run = trial_page.render(names, slot, input), names.sample.run(slot.run_id)
    about = provenance(input, [run])
    said = [summary.unfinished(about), about[run.id].get("label")]
    if not any(said):
        return page
    text = f"Its run: {' · '.join(filter(None, said))}"
    line = node("text", text=text, tone="warning" if said[0] else "info")
    return PageContent(page.title, [line, *page.body], f"{page.text_alternative}\n\n{text}")
