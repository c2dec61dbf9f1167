"""The first page. However large the run, it shows only the worst of each list."""

from collections.abc import Sequence

from trialrun_core.report import (
    Observed,
    PageContent,
    ReportInput,
    Run,
    define_calculation,
    format_value,
    overhead,
    result,
    usage,
)
from trialrun_report_standard import charts, summary, tables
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
from trialrun_stats import Tally

_MOST_REASONS = 6
_MOST_STIMULI = 25
_MOST_TRIALS = 200
_GATES = {
    "passed": ("good", "The gate passed"),
    "failed": ("bad", "The gate failed"),
    "error": ("bad", "The gate has errors"),
}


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
CALCULATIONS = (pass_rate, cost)


def _first(table: Node | None, limit: int) -> Node | None:
    if table is None or len(table["rows"]) <= limit:
        return table
    about = f"{table.get('description', '')} The worst {limit} of {len(table['rows']):,}."
    return table | {"rows": table["rows"][:limit], "description": about.strip()}


def _gate(about: dict[str, Node], trials: Sequence[Trial]) -> tuple[str, str] | None:
    """The verdict that the run itself gave. With no summary there is none."""
    runs = {one.get("runId"): one for one in about.values()}
    if len(runs) == 1 and (own := next(iter(runs.values()))).get("kind") == "gate":
        return _GATES.get(own.get("gate", {}).get("verdict"), ("bad", "The gate did not finish"))
    if failed := sum(one.get("passed") is False for one in about.values()):
        many = f"{failed:,} of {count(len(about), 'experiment')} failed"
        return "bad", many if len(about) > 1 else "The run failed"
    passed = all(one.get("passed") and one.get("runPassed") for one in about.values())
    graded = any(trial.result == "passed" for trial in trials)
    return ("good", "The run passed") if passed and graded else None


def explain(
    names: Names, runs: Sequence[Run], trials: list[Trial], about: dict[str, Node]
) -> list[Node]:
    """From the matrix to the list of trials. A spec's own page has the same."""
    failed, errors = (tables.by_reason(trials, one, 6) for one in ("failed", "errored"))
    matrix = tables.matrix(names, trials, 30)
    worst = sorted(trials, key=lambda trial: trial.rank)[:_MOST_TRIALS]
    cut = f"The worst {len(worst)} of {len(trials):,}." if len(worst) < len(trials) else None
    return present(
        section(
            "Stimuli",
            _first(matrix, _MOST_STIMULI),
            link("The whole matrix", "/matrix"),
            description=f"Each mark opens a trial: {tables.LEGEND}",
        ),
        section(
            "What failed",
            _first(failed, _MOST_REASONS),
            errors,
            link("All failures, errors and flaky stimuli", "/failures")
            if failed or errors
            else None,
        ),
        section(
            "Experiments",
            tables.experiments(names, runs, trials, about),
            charts.experiment_charts(names, runs, trials),
        ),
        section(
            "Trials",
            tables.trial_table(names, worst, about),
            grid(
                link(f"All {count(len(names.slots), 'trial')}", "/trials") if cut else None,
                node("link", text="Download CSV", download="downloads/trials.csv"),
                node("link", text="Download JSON", download="downloads/trials.json"),
            ),
            description=cut,
        ),
    )


def problem_lines(names: Names, trials: Sequence[Trial], limit: int | None = None) -> str | None:
    """Each failed or errored trial, with why, and the locator that opens it."""
    found = [trial for trial in trials if trial.result in ("failed", "errored")]
    lines = []
    for trial in sorted(found, key=lambda trial: trial.rank)[:limit]:
        where = f" ({names.short(trial.run)})" * (len(names.runs) > 1)
        lines.append(f"  {trial.result}  {one_line(trial.name + where)}  {trial.slot.locator}")
        lines += [f"      {one_line(f'{one.name}: {one.text}', 160)}" for one in trial.reasons[:3]]
    if limit is not None and len(found) > limit:
        lines.append(f"  and {len(found) - limit:,} more, on --page failures")
    hint = "Add --page @LOCATOR for one trial in full, or use trialrun view."
    return "\n".join(["What failed", *lines, "", hint]) if found else None


def explain_text(
    names: Names, runs: Sequence[Run], trials: list[Trial], about: dict[str, Node]
) -> str:
    return paragraphs(
        "Experiments\n" + table_text(tables.experiments(names, runs, trials, about), 40),
        "Stimuli\n" + table_text(tables.matrix(names, trials, 20), _MOST_STIMULI),
        problem_lines(names, trials, 10),
    )


def render(names: Names, input: ReportInput) -> PageContent:
    runs, folders = names.runs, names.sample.folders
    trials, about = load(input, runs, EVERYTHING), provenance(input, runs)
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
    context = f"Last run {summary.when(started)} · {source}"
    gate, warnings = _gate(about, trials), summary.warnings(names, runs, trials)
    specs = [link(spec, names.spec_route(spec)) for spec in names.specs]
    body = present(
        grid(node("text", tone=gate[0], text=gate[1]) if gate else None, note(context)),
        summary.warning_box(warnings),
        summary.tiles(runs, trials, rate={"calculation": pass_rate.id}, cost=cost_tile),
        *explain(names, runs, trials, about),
        section("Specs", grid(*specs)) if len(specs) > 1 else None,
    )
    money = f"Cost {format_value(spent.get('usd'), 'usd')}" + (f" ({tokens})" if tokens else "")
    text = paragraphs(
        f"{one_line(title)}{f': {gate[1].lower()}' if gate else ''}\n{context}",
        summary.warning_text(warnings),
        f"{summary.headline(trials)}\n{money}",
        explain_text(names, runs, trials, about),
    )
    return PageContent(title, body, text)
