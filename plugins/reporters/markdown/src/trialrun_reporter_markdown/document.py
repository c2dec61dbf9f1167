"""A run as a Markdown document."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from trialrun_core import Diagnostic, EvalSummary, RunContext, RunStatus, RunSummary, TrialEvent
from trialrun_reporter_markdown.table import StimulusNotes, environment_text, stimulus_table
from trialrun_reporting.files import Extent, Spool
from trialrun_reporting.findings import findings, fingerprint, rows_text, trial_name
from trialrun_reporting.markup import escape, fenced
from trialrun_reporting.tally import Tally, outcome, reward_text
from trialrun_reporting.text import (
    ScopeKey,
    diagnostic_text,
    place,
    plan_error_text,
    plural,
    printable,
    savings_text,
    scope_key,
    scope_name,
    short_path,
    spend_text,
)
from trialrun_reporting.verdict import eval_verdict, run_verdict

_FAILURES_PER_STIMULUS = 3
_DIAGNOSTICS_PER_EVAL = 50
_TEXT_LIMIT = 2000


@dataclass(slots=True)
class _Failure:
    title: str
    body: Extent
    trials: int = 1


@dataclass
class _Notes:
    stimuli: dict[str, StimulusNotes] = field(default_factory=dict)
    failures: dict[str, dict[int, _Failure]] = field(default_factory=dict)
    failures_left_out: int = 0
    diagnostics: dict[str, None] = field(default_factory=dict)
    diagnostics_left_out: int = 0


class RunDocument:
    """Give it a run's events, then render it. Evidence waits on disk; `close` frees it."""

    def __init__(self, ctx: RunContext, *, k: int) -> None:
        self._ctx = ctx
        self._k = k
        self._plans = {scope_key(plan): plan for plan in ctx.evals}
        self._notes: defaultdict[ScopeKey | None, _Notes] = defaultdict(_Notes)
        self._spool = Spool(ctx.run_dir)

    def close(self) -> None:
        self._spool.close()

    def add_diagnostics(self, diagnostics: Iterable[Diagnostic]) -> None:
        for one in diagnostics:
            key = scope_key(one.scope) if one.scope else None
            notes = self._notes[key if key in self._plans else None]
            text = escape(diagnostic_text(one), 500)
            if len(notes.diagnostics) < _DIAGNOSTICS_PER_EVAL:
                notes.diagnostics[text] = None
            elif text not in notes.diagnostics:
                notes.diagnostics_left_out += 1

    def add_trial(self, event: TrialEvent) -> None:
        item, result = event.item, event.result
        kind = outcome(result)
        if kind == "skipped":
            return
        notes, name = self._notes[scope_key(item)], item.stimulus.name
        if name not in notes.stimuli:
            environment = environment_text(item.stimulus.environment)
            notes.stimuli[name] = StimulusNotes(environment, item.total_trials)
        if result.grade:
            notes.stimuli[name].count(result.grade)
        if kind in ("failed", "error"):
            known, key = notes.failures.setdefault(name, {}), fingerprint(result)
            if key in known:
                known[key].trials += 1
            elif len(known) < _FAILURES_PER_STIMULUS:
                title = escape(trial_name(item, scoped=False), 300)
                known[key] = _Failure(title, self._spool.add(_explanation(event)))
            else:
                notes.failures_left_out += 1

    def render(
        self, summary: RunSummary, status: RunStatus, *, max_rows: int | None = None
    ) -> Iterator[str]:
        """The parts of the document, after any of which it may be cut. Failed evals come first.

        `max_rows` bounds each eval's table and lists.
        """
        verdict = run_verdict(summary, status)
        partial = status != "completed"
        yield f"## Eval results{' (partial)' if partial else ''}\n\n"
        word = (
            "⏹️ **Partial**" if partial else "✅ **Passed**" if verdict.passed else "❌ **Failed**"
        )
        if self._ctx.gated and not partial:
            yield "These are the planned trials of a gate. **Its verdict is in `gate.md`.**\n\n"
        else:
            yield f"{word}: {escape(verdict.reason, 600)}\n\n"
        if source := self._ctx.graded_from:
            yield f"- Re-graded: the trials of {escape(source, 300)}. No agent ran.\n"
        yield f"- Trials: {str(Tally.of_evals(summary.evals)) or 'none'}\n"
        yield f"- Spend: {escape(spend_text(summary.spend), 400)}\n"
        if summary.savings:
            yield f"- Saved: {escape(savings_text(summary.savings))}\n"
        if partial:
            command = f"trialrun resume {shlex.quote(short_path(self._ctx.run_dir))}"
            yield f"- To finish an agent's run: {escape(command, 600)}\n"
        yield f"- Run: {escape(self._ctx.run_id)}\n\n"
        yield from _diagnostics(self._notes[None])
        for one in sorted(summary.evals, key=lambda one: one.passed):
            yield from self._eval(one, max_rows)
        yield (
            "<sub>A timeout is a failure; pass rates leave out other errors."
            " Durations and counts are medians."
            " Trajectories are in `results.jsonl`, and paths are in the run folder.</sub>\n"
        )

    def _eval(self, summary: EvalSummary, max_rows: int | None) -> Iterator[str]:
        plan, notes = self._plans[scope_key(summary)], self._notes[scope_key(summary)]
        verdict = eval_verdict(summary)
        mark = "❌" if not verdict.passed else "✅" if summary.stimuli_run else "⏭️"
        yield f"### {mark} {escape(scope_name(summary))}\n\n"
        if plan.eval_description:
            yield f"{escape(plan.eval_description, 1000)}\n\n"
        facts = {
            "Result": verdict.reason,
            "Mean reward": reward_text(summary),
            "Spec": short_path(summary.eval_file_path),
            "Executor": plan.executor_name,
            "Judge": plan.judge_model,
        }
        yield " · ".join(f"{name}: {escape(text)}" for name, text in facts.items() if text) + "\n\n"
        if summary.error:
            yield fenced(plan_error_text(summary.error))
        yield from stimulus_table(summary, plan, notes.stimuli, self._k, max_rows)
        yield from _diagnostics(notes)
        if skipped := summary.skipped_stimuli:
            yield f"#### Skipped ({len(skipped):,})\n\n"
            for one in skipped[:max_rows]:
                yield f"- {escape(one.stimulus_name)}: {escape(one.reason, 500)}\n"
            yield "\n"
        if notes.failures:
            yield "#### Failures\n\n"
            order = {one.stimulus_name: index for index, one in enumerate(summary.stimuli)}
            names = sorted(notes.failures, key=lambda name: order.get(name, 0))
            failures = [failure for name in names for failure in notes.failures[name].values()]
            shown = failures[:max_rows]
            for failure in shown:
                others = plural(failure.trials - 1, "other trial")
                alike = f", and {others} alike" if failure.trials > 1 else ""
                yield f"**{failure.title}**{alike}\n\n{self._spool.read(failure.body)}"
            if rest := notes.failures_left_out + sum(f.trials for f in failures[len(shown) :]):
                yield f"Not shown: {plural(rest, 'failed or errored trial')}.\n\n"


def _diagnostics(notes: _Notes) -> Iterator[str]:
    if notes.diagnostics:
        yield "#### Diagnostics\n\n"
        yield from (f"- {text}\n" for text in notes.diagnostics)
        yield (
            f"- and {notes.diagnostics_left_out:,} more\n\n" if notes.diagnostics_left_out else "\n"
        )


def _explanation(event: TrialEvent) -> str:
    parts = []
    for one in findings(event.item, event.result, _TEXT_LIMIT):
        where = f"  ({place(one.location)})" if one.location else ""
        parts.append(f"{one.title}{where}\n{rows_text(one.rows)}".rstrip())
    if event.result.trial_dir:
        parts.append(f"files:  {printable(event.result.trial_dir)}/")
    return fenced("\n\n".join(parts))
