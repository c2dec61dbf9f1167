"""What is printed as trials finish. Its length is bounded, however many there are."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from trialrun_core import Location, RunContext, TrialEvent
from trialrun_reporter_console.lines import BAD, BOLD, DIM, GOOD, WARN, Line, row, rows
from trialrun_reporting.findings import findings, fingerprint, trial_name
from trialrun_reporting.tally import Outcome
from trialrun_reporting.text import ScopeKey, duration, place, scope_key, score_text, short_path

_WORDS: dict[Outcome, tuple[str, str]] = {
    "passed": ("PASS", GOOD),
    "failed": ("FAIL", BAD),
    "error": ("ERROR", WARN),
    "skipped": ("SKIP", DIM),
    "ungraded": ("DONE", DIM),
}
_SMALL_RUN = 50
_FAILURES_PER_STIMULUS = 3
_FINDINGS_PER_TRIAL = 5
_LINES_PER_TEXT = 21


class TrialLog:
    def __init__(self, ctx: RunContext) -> None:
        self._ctx = ctx
        self.lists_every_trial = ctx.verbose or ctx.total_items <= _SMALL_RUN
        self.unexplained = 0
        """Failed and errored trials that were not explained, since enough others were."""
        self._explained = 0
        self._seen: dict[tuple[ScopeKey, str], dict[int, int]] = {}
        """For each stimulus, the first trial to fail in each way."""

    def lines(self, event: TrialEvent, kind: Outcome, width: int) -> list[Line]:
        note = ""
        if kind in ("failed", "error"):
            seen = self._seen.setdefault((scope_key(event.item), event.item.stimulus.name), {})
            key = fingerprint(event.result)
            if key in seen:
                note = f"like #{seen[key] + 1}"
            elif self._ctx.verbose or (
                len(seen) < _FAILURES_PER_STIMULUS
                and self._explained < self._ctx.config.max_failures
            ):
                seen[key] = event.item.trial_index
                self._explained += 1
                return [self._headline(event, kind, ""), *self._explanation(event, width), []]
            else:
                self.unexplained += 1
        return [self._headline(event, kind, note)] if self.lists_every_trial else []

    def _headline(self, event: TrialEvent, kind: Outcome, note: str) -> Line:
        item, result = event.item, event.result
        word, colour = _WORDS[kind]
        facts = [] if kind == "skipped" else [duration(result.duration_ms)]
        if result.grade and kind != "error" and item.run.threshold is not None:
            needed = item.run.threshold if kind == "failed" and not note else None
            facts.append(score_text(result.grade.score, needed))
        if result.reused_from:
            facts.append("reused, graded again" if result.reused_from.regraded else "reused")
        if result.attempt > 1:
            facts.append(f"attempt {result.attempt}")
        if note:
            facts.append(note)
        name = trial_name(item, scoped=len(self._ctx.evals) > 1)
        said = f"  {' · '.join(facts)}" if facts else ""
        return [(f"{word:5}", f"{BOLD} {colour}"), (f" {name}", ""), (said, DIM)]

    def _explanation(self, event: TrialEvent, width: int) -> Iterator[Line]:
        verbose = self._ctx.verbose
        found = findings(event.item, event.result, 20_000 if verbose else 4000)
        shown = found if verbose else found[:_FINDINGS_PER_TRIAL]
        for one in shown:
            where = f"  {place(one.location)}" if one.location else ""
            yield row("grader" if one.is_grader else "cause", (one.title, BOLD), (where, "cyan"))
            for label, text in one.rows:
                yield from rows(label, text, width, None if verbose else _LINES_PER_TEXT)
        if len(found) > len(shown):
            yield row("grader", (f"and {len(found) - len(shown)} more that failed", DIM))
        for label, path in self._evidence(event):
            yield row(label, (path, DIM))

    def _evidence(self, event: TrialEvent) -> Iterator[tuple[str, str]]:
        result, run_dir = event.result, self._ctx.run_dir
        if result.trajectory:
            record = event.record_location or Location(file=str(run_dir / "results.jsonl"))
            yield "trajectory", place(record)
            if result.trajectory.diff_path:
                patch = Path(run_dir, result.trajectory.diff_path)
                with suppress(OSError):
                    yield "patch", short_path(patch) if patch.stat().st_size else "no changes"
        if result.workspace_path:
            yield "workspace", short_path(result.workspace_path)
