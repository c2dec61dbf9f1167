"""The closing summary."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trialrun_core import EvalSummary, RunSummary
from trialrun_reporter_console.lines import (
    BAD,
    BOLD,
    DIM,
    GOOD,
    WARN,
    Line,
    Span,
    fit,
    rows,
    width_of,
    wrap,
)
from trialrun_reporting.tally import Tally, choose_k, k_rates, left_out_text, reward_text
from trialrun_reporting.text import (
    blames_text,
    one_line,
    plan_error_text,
    plural,
    scope_name,
    short_path,
)
from trialrun_reporting.verdict import eval_verdict

# A run with more stimuli than this lists only those in trouble.
_ALL_ROWS = 40
_EVALS_SHOWN = 20
_SKIPPED_SHOWN = 5
_NAME_WIDTH = 16
"""Names get at least this much before the errors move to a line of their own."""


class _Row(NamedTuple):
    mark: Span
    name: Span
    cells: Sequence[str]
    errors: str


def _stimulus_row(name: str, tally: Tally, k: int) -> _Row:
    if tally.troubled:
        mark = ("!", WARN) if tally.errors else ("~", WARN) if tally.flaky else ("✗", BAD)
    else:
        mark = ("✓", GOOD) if tally.judged else ("·", DIM)
    # Of a single trial, a rate and an interval say nothing that the fraction does not.
    rates = [tally.rate, tally.interval] if tally.counts.total() > 1 else ["", ""]
    fraction = tally.fraction or ("–" if tally.errors else "ungraded")
    cells = [fraction, *rates, *k_rates([tally], k), tally.flakiness]
    return _Row(mark, (one_line(name), ""), cells, blames_text(tally.errors))


def _lay_out(table: list[_Row], width: int) -> Iterator[Line]:
    """The first row is the header. Columns with nothing in them are left out."""
    sizes = {
        index: max(map(len, column))
        for index, column in enumerate(zip(*(row.cells for row in table), strict=True))
        if any(column[1:])
    }
    room = width - 4 - sum(size + 2 for size in sizes.values())
    errors_width = min(max(len(row.errors) + 2 if row.errors else 0 for row in table), 13)
    longest = max(width_of(row.name[0]) for row in table)
    name_width = min(longest, max(room - errors_width, _NAME_WIDTH))
    for row in table:
        name, style = row.name
        cells = "".join(f"  {row.cells[index]:>{size}}" for index, size in sizes.items())
        line = [("  ", ""), row.mark, (f" {fit(name, name_width)}{cells}", style)]
        if not row.errors:
            yield line
        elif name_width + 2 + len(row.errors) <= room:
            yield [*line, (f"  {row.errors}", DIM if row is table[0] else WARN)]
        else:
            yield line
            if row is not table[0]:
                yield [(f"      errors: {row.errors}", WARN)]


def _table(summary: EvalSummary, k: int, limit: int | None, width: int) -> Iterator[Line]:
    stimuli = [(one.stimulus_name, Tally.of(one.results)) for one in summary.stimuli]
    stimuli = [pair for pair in stimuli if pair[1].counts.total() > pair[1].counts["skipped"]]
    if not stimuli:
        return
    tallies = [tally for _, tally in stimuli]
    k = choose_k(tallies, k)
    shown = stimuli
    if limit is not None and len(stimuli) > 1:
        troubled = [pair for pair in stimuli if pair[1].troubled]
        shown = sorted(troubled, key=lambda pair: -pair[1].troubled)[:limit]

    blank, total = (" ", ""), Tally.of_evals([summary])
    header = ["passed", "rate", "95% CI", f"pass@{k}", f"pass^{k}", "flaky"]
    table = [_Row(blank, ("stimulus", DIM), header, "errors" if total.errors else "")]
    table += [_stimulus_row(name, tally, k) for name, tally in shown]
    if len(stimuli) > 1:
        cells = [total.fraction or "–", total.rate, total.interval, *k_rates(tallies, k), ""]
        table.append(_Row(blank, (f"all {len(stimuli):,}", BOLD), cells, blames_text(total.errors)))
    yield from _lay_out(table, width)
    if k > 1 and (left_out := left_out_text({name: one.figures for name, one in stimuli}, k)):
        yield from ([(f"    {part}", WARN)] for part in wrap(left_out, width - 4))
    if rest := sum(bool(t.troubled) for t in tallies) - sum(bool(t.troubled) for _, t in shown):
        more = plural(rest, "more stimulus", "more stimuli")
        yield [(f"    {more} with failures or errors; --verbose lists all", DIM)]


def _eval(summary: EvalSummary, k: int, limit: int | None, width: int) -> Iterator[Line]:
    yield [(scope_name(summary), BOLD), (f"  {short_path(summary.eval_file_path)}", DIM)]
    if summary.error:
        text = plan_error_text(summary.error)
        yield from rows("plan error", text, width, None if limit is None else 9)
    yield from _table(summary, k, limit, width)
    if reward := reward_text(summary):
        yield from ([(f"    {part}", "")] for part in wrap(f"mean reward {reward}", width - 4))
    skipped = summary.skipped_stimuli
    shown = skipped if limit is None else skipped[:_SKIPPED_SHOWN]
    for one in shown:
        text = one_line(f"{one.stimulus_name} skipped: {one.reason}", 500)
        for index, part in enumerate(wrap(text, width - 6)):
            yield [(f"    │ {part}" if index else f"  – {part}", DIM)]
    if len(skipped) > len(shown):
        yield [(f"  – and {len(skipped) - len(shown):,} more skipped", DIM)]
    verdict = eval_verdict(summary)
    word = ("failed", BAD) if not verdict.passed else ("passed", GOOD)
    if verdict.passed and not summary.stimuli_run:
        word = ("not run", DIM)
    first, *rest = wrap(verdict.reason, width - 11)
    yield [("  ", ""), word, (f": {first}", "")]
    yield from ([(f"    {part}", "")] for part in rest)
    yield []


def eval_sections(summary: RunSummary, *, k: int, verbose: bool, width: int) -> Iterator[Line]:
    """Failed evals come last, next to the verdict."""
    evals = sorted(summary.evals, key=lambda one: not one.passed)
    limit = None
    if not verbose:
        if len(evals) > _EVALS_SHOWN:
            failed = [one for one in evals if not one.passed]
            evals = failed[:_EVALS_SHOWN]
            left = {"passed": len(summary.evals) - len(failed), "failed": len(failed) - len(evals)}
            said = " and ".join(f"{plural(n, 'eval')} that {how}" for how, n in left.items() if n)
            yield [(f"Not shown: {said}; --verbose lists all", DIM)]
            yield []
        if sum(one.stimuli_total for one in summary.evals) > _ALL_ROWS:
            limit = max(3, _ALL_ROWS // 2 // max(len(evals), 1))
    for one in evals:
        yield from _eval(one, k, limit, width)
