"""The first page. However large the run, it shows only the worst of each list."""

from collections.abc import Sequence

from trialrun_core.report import (
    Calculation,
    FactRequirement,
    Observed,
    PageContent,
    ReportInput,
    Run,
    check_result,
    define_calculation,
    format_value,
    overhead,
    result,
    usage,
)
from trialrun_report_standard import charts, checks, summary, tables, variants
from trialrun_report_standard.nodes import (
    count,
    grid,
    link,
    node,
    note,
    one_line,
    paragraphs,
    present,
    section,
    table_text,
)
from trialrun_report_standard.trials import EVERYTHING, Names, Node, Trial, load, provenance
from trialrun_reporting.text import when
from trialrun_stats import Tally

_MOST_REASONS = 6
_MOST_STIMULI = 25
_MOST_TRIALS = 200


def _pass_rate(input: ReportInput) -> Observed:
    slots = input.report.sample.included
    tally = Tally.of(input.read_attempt(slot, result).value for slot in slots)
    return Observed(tally.pass_rate, tally.judged)


def _spend(input: ReportInput) -> Observed:
    """A trial counts as observed only if everything that it used has a price."""
    prices, tokens, priced, saved = [], 0, 0, 0
    for slot in input.report.sample.included:
        own = input.read_attempt(slot, usage).value
        if own and own.get("reused"):
            saved += own.get("costUsd", 0)
            own = {"totalTokens": 0, "costUsd": 0}
        parts = [*filter(None, [own]), *input.read_attempt(slot, overhead).value.values()]
        prices += [part["costUsd"] for part in parts if "costUsd" in part]
        tokens += sum(part["totalTokens"] for part in parts)
        priced += bool(own) and all("costUsd" in part for part in parts)
    found = {"usd": sum(prices) if prices else None, "tokens": tokens or None}
    found |= {"savedUsd": saved} if saved else {}
    return Observed(found if prices or tokens else None, priced)


pass_rate = define_calculation("pass-rate", [result], "allow_partial", _pass_rate)
cost = define_calculation("cost", [usage, overhead], "allow_partial", _spend)


def calculations(names: Names) -> tuple[Calculation, ...]:
    return (cost,) if names.has_variants else (pass_rate, cost)


def inputs(names: Names) -> tuple[FactRequirement, ...]:
    return (*EVERYTHING, *variants.inputs(names), *[check_result] * bool(_checked(names)))


def _checked(names: Names) -> Run | None:
    """A run to read the verdict of a gate, audit or skill test from, if the sample is one."""
    return checks.run_of(names.runs) if len(names.sample.folders) == 1 else None


def _first(table: Node | None, limit: int) -> Node | None:
    if table is None or len(table["rows"]) <= limit:
        return table
    about = f"{table.get('description', '')} The worst {limit} of {len(table['rows']):,}."
    return table | {
        "rows": table["rows"][:limit],
        "description": about.strip(),
        "search_in": "/trials",
    }


def _verdict(about: dict[str, Node], trials: Sequence[Trial]) -> tuple[str, str] | None:
    """The verdict that the run itself gave. An unfinished one has none."""
    if stopped := summary.unfinished(about):
        return "info" if summary.is_live(about) else "warning", stopped.capitalize()
    if failed := sum(one.get("passed") is False for one in about.values()):
        many = f"{failed:,} of {count(len(about), 'experiment')} failed"
        return "bad", many if len(about) > 1 else "The run failed"
    passed = all(one.get("passed") and one.get("runPassed") for one in about.values())
    graded = any(trial.result == "passed" for trial in trials)
    return ("good", "The run passed") if passed and graded else None


def explain(
    names: Names, runs: Sequence[Run], trials: list[Trial], about: dict[str, Node]
) -> tuple[list[Node], str]:
    """From the matrix to the list of trials, as nodes and as text. A spec's page has the same."""
    failed, errors = (tables.by_reason(trials, one, 6) for one in ("failed", "errored"))
    matrix = tables.matrix(names, trials, 30, _MOST_STIMULI)
    experiments = tables.experiments(names, runs, trials, about)
    worst = sorted(trials, key=lambda trial: trial.rank)[:_MOST_TRIALS]
    cut = f"The worst {len(worst)} of {len(trials):,}." if len(worst) < len(trials) else None
    if cut or "description" in matrix:
        matrix["search_in"] = "/trials"
    compared = section(
        "Variants" if names.has_variants else "Experiments",
        experiments,
        charts.experiment_charts(names, runs, trials),
    )
    nodes = present(
        compared if names.has_variants else None,
        section(
            "Stimuli",
            matrix,
            link("The whole matrix", "/matrix"),
            description=tables.legend(trials),
        ),
        section(
            "What failed",
            _first(failed, _MOST_REASONS),
            errors,
            link("All failures, errors and flaky stimuli", "/failures")
            if failed or errors
            else None,
        ),
        None if names.has_variants else compared,
        section(
            "Trials",
            tables.trial_table(names, worst, about) | ({"search_in": "/trials"} if cut else {}),
            grid(
                link(f"All {count(len(names.slots), 'trial')}", "/trials") if cut else None,
                node("link", text="Download CSV", download="downloads/trials.csv"),
                node("link", text="Download JSON", download="downloads/trials.json"),
            ),
            description=cut,
        ),
    )
    text = paragraphs(
        _described("Experiments", experiments, 40),
        _described("Stimuli", matrix, None),
        problem_lines(names, trials, 10),
    )
    return nodes, text


def _described(title: str, table: Node, limit: int | None) -> str:
    more = f"\n  {table['description']}" if "description" in table else ""
    return f"{title}\n{table_text(table, limit)}{more}"


def problem_lines(names: Names, trials: Sequence[Trial], limit: int | None = None) -> str | None:
    """Each failed or errored trial, with why, and the locator that opens it."""
    found = [trial for trial in trials if trial.result in ("failed", "errored")]
    lines = []
    for trial in sorted(found, key=lambda trial: trial.rank)[:limit]:
        where = f" ({names.short(trial.run)})" * (len(names.runs) > 1) + ", reused" * trial.reused
        lines.append(f"  {trial.result}  {one_line(trial.name + where)}  {trial.slot.locator}")
        lines += [f"      {one_line(f'{one.name}: {one.text}', 160)}" for one in trial.reasons[:3]]
    if limit is not None and len(found) > limit:
        lines.append(f"  and {len(found) - limit:,} more, on --page failures")
    hint = "Add --page @LOCATOR for one trial in full, or use trialrun view."
    return "\n".join(["What failed", *lines, "", hint]) if found else None


def render(names: Names, input: ReportInput) -> PageContent:
    runs, folders = names.runs, names.sample.folders
    trials, about = load(input, names.slots), provenance(input, runs)
    spent = input.calculation(cost).value or {}
    tokens = spent.get("tokens") and f"{format_value(spent['tokens'])} tokens"
    saved = spent.get("savedUsd") and f"{format_value(spent['savedUsd'], 'usd')} saved by reuse"
    tokens = ", ".join(filter(None, (tokens, saved))) or None
    cost_tile = node(
        "stat", label="Cost", value=spent.get("usd"), format="usd", note=tokens, calculation=cost.id
    )

    title = (
        " and ".join(names.specs) if 0 < len(names.specs) <= 2 else count(len(names.specs), "spec")
    )
    started = max((one.get("startedAt", "") for one in about.values()), default=None)
    source = folders[0] if len(folders) == 1 else count(len(folders), "run folder")
    own = next((one for one in about.values() if "progress" in one and len(folders) == 1), {})
    facts = f"Last run {when(started)}", source, own.get("label"), summary.commit(own)
    context = " · ".join(filter(None, facts))
    verdict, warnings = _verdict(about, trials), summary.warnings(names, runs, trials)
    callouts = summary.origin(own)
    if checked := _checked(names):
        # Its trials may pass where it fails, so theirs must not be taken for its verdict.
        verdict = verdict if summary.unfinished(about) else None
        callouts = [*checks.lead(names, checked, input), *callouts]
    callouts += variants.verdicts(names, input, trials, about)
    explained, explanation = explain(names, runs, trials, about)
    specs = [link(spec, names.spec_route(spec)) for spec in names.specs]
    body = present(
        grid(node("text", tone=verdict[0], text=verdict[1]) if verdict else None, note(context)),
        summary.warning_box(warnings, about),
        *callouts,
        summary.tiles(
            runs, trials, about=about, rate={"calculation": pass_rate.id}, cost=cost_tile
        ),
        *explained,
        section("Specs", grid(*specs)) if len(specs) > 1 else None,
    )
    money = f"Cost {format_value(spent.get('usd'), 'usd')}" + (f" ({tokens})" if tokens else "")
    word = verdict[1].lower() if verdict else ""
    if checked and checked.check != "skill test":  # That has a verdict for each skill.
        word = ", ".join(filter(None, (callouts[0]["title"].lower(), word)))
    text = paragraphs(
        one_line(f"{title}: {word}" if word else title, 400) + f"\n{context}",
        summary.warning_text(warnings),
        summary.callout_text(*callouts),
        f"All that it found: --page {checks.page_id(names, checked)}" if checked else None,
        f"{summary.headline(trials, about)}\n{money}",
        explanation,
    )
    return PageContent(title, body, text)
