"""The reporter's callbacks."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from time import monotonic
from typing import TYPE_CHECKING, TextIO

from pydantic import Field

from trialrun_core import (
    Artifacts,
    Diagnostic,
    Phase,
    PhaseDetail,
    PluginConfig,
    RunContext,
    RunStatus,
    RunSummary,
    TrialEvent,
    TrialItem,
)
from trialrun_reporter_console.lines import BAD, BOLD, DIM, GOOD, Line, wrap
from trialrun_reporter_console.progress import Progress
from trialrun_reporter_console.summary import eval_sections
from trialrun_reporter_console.trials import TrialLog
from trialrun_reporting.findings import trial_name
from trialrun_reporting.streams import write_text
from trialrun_reporting.tally import Tally
from trialrun_reporting.text import (
    diagnostic_text,
    one_line,
    plural,
    savings_text,
    short_path,
    spend_text,
)
from trialrun_reporting.verdict import run_verdict

if TYPE_CHECKING:
    from trialrun_reporter_console.live import Terminal

_PLAIN_WIDTH = 80
_HEARTBEAT_SECONDS = 30
_WARNINGS_PER_CODE = 10
_PHASES = {"preparing": "preparing the workspace", "running-prompt": "agent working"}


def is_terminal(stream: TextIO) -> bool:
    """Some CI systems give a job a terminal, and keep every redrawn frame in the log."""
    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    return stream.isatty() and os.environ.get("TERM") != "dumb" and not in_ci


class ConsoleReporter:
    """Plain lines, for a log."""

    name = "console"
    shows_errors = True

    class Config(PluginConfig):
        k: int = Field(default=3, ge=1, description="The k of pass@k and pass^k.")
        max_failures: int = Field(
            default=20, ge=0, description="How many different failures to explain in full."
        )

    def on_run_start(self, ctx: RunContext) -> None:
        self._ctx = ctx
        self._stream = sys.stderr if ctx.stdout_taken or ctx.gated else sys.stdout
        self._terminal: Terminal | None = None
        self._progress = Progress(ctx.total_items)
        self._log = TrialLog(ctx)
        self._replayed = 0
        self._warnings: dict[str, set[str]] = {}
        self._printed_at = monotonic()
        self._after_gap = False
        self._open_display()
        counts = [plural(ctx.total_items, "trial"), plural(len(ctx.evals), "eval")]
        verb = "Resuming" if ctx.resumed else "Running"
        detail = f"  {plural(ctx.workers, 'worker')}"
        self._print([[(f"{verb} {' of '.join(counts)}", BOLD), (detail, DIM)], []])

    def on_diagnostics(self, diagnostics: Sequence[Diagnostic]) -> None:
        for one in diagnostics:
            text, seen = diagnostic_text(one), self._warnings.setdefault(one.code, set())
            limited = one.severity == "warning" and not self._ctx.verbose
            if text in seen or (limited and len(seen) > _WARNINGS_PER_CODE):
                continue
            seen.add(text)
            if limited and len(seen) > _WARNINGS_PER_CODE:
                text = f"warning: more of [{one_line(one.code)}] follow; --verbose shows them"
            write_text(sys.stderr, text.replace("\n", "\n  │ ") + "\n")

    def on_trial_result(self, event: TrialEvent) -> None:
        kind = self._progress.add(event.result)
        if event.replayed:
            self._replayed += 1
            return
        self._print(self._log.lines(event, kind, self._width))
        if self._terminal is None and not self._log.lists_every_trial:
            self._heartbeat()

    def on_run_complete(self, summary: RunSummary, artifacts: Artifacts, status: RunStatus) -> None:
        self._close_display()
        ctx, width = self._ctx, self._width
        if ctx.gated:  # A second verdict would confuse.
            return
        verdict = run_verdict(summary, status)
        word, colour = ("PASSED", GOOD) if verdict.passed else ("FAILED", BAD)
        self._print(
            [
                *([] if self._after_gap else [[]]),
                *eval_sections(summary, k=ctx.config.k, verbose=ctx.verbose, width=width),
                *self._totals(summary, artifacts),
                [],
                [(word, f"{BOLD} {colour}"), (f"  {verdict.reason}", "")],
            ]
        )

    def on_run_abort(self, summary: RunSummary, artifacts: Artifacts, status: RunStatus) -> None:
        """A partial summary would be taken for a result."""
        self._close_display()

    def _open_display(self) -> None:
        pass

    def _close_display(self) -> None:
        if self._terminal:
            self._terminal.stop()

    @property
    def _width(self) -> int:
        return min(self._terminal.width, 120) if self._terminal else _PLAIN_WIDTH

    def _print(self, lines: list[Line]) -> None:
        if not lines:
            return
        self._printed_at, self._after_gap = monotonic(), not lines[-1]
        if self._terminal:
            self._terminal.print(lines)
        else:
            write_text(self._stream, _plain(lines))

    def _heartbeat(self) -> None:
        """A line for each tenth of a large run, and more often if trials are slow."""
        progress = self._progress
        tenth = progress.done % -(-progress.total // 10) == 0 and progress.done < progress.total
        if tenth or monotonic() - self._printed_at > _HEARTBEAT_SECONDS:
            facts = (str(progress.tally), progress.elapsed, progress.spend)
            self._print([[(f"[{progress.fraction}] {' · '.join(filter(None, facts))}", "")]])

    def _totals(self, summary: RunSummary, artifacts: Artifacts) -> Iterator[Line]:
        skipped = sum(one.stimuli_skipped or 0 for one in summary.evals)
        trials = [
            str(Tally.of_evals(summary.evals)),
            f"{plural(skipped, 'stimulus', 'stimuli')} skipped" if skipped else "",
            f"{len(summary.unrun):,} not run" if summary.unrun else "",
        ]
        kept = f" ({self._replayed:,} from before the resume)" if self._replayed else ""
        unexplained = self._log.unexplained
        source = self._ctx.graded_from
        facts = {
            "re-graded": f"from {one_line(source)}; no agent ran" if source else "",
            "trials": (", ".join(filter(None, trials)) or "none") + kept,
            "": f"{unexplained:,} not explained above; --verbose explains all"
            if unexplained
            else "",
            "spend": spend_text(summary.spend),
            "saved": savings_text(summary.savings) if summary.savings else "",
            "time": self._progress.elapsed,
        }
        for label, text in facts.items():
            for index, part in enumerate(wrap(text, self._width - 10) if text else ()):
                yield [(f"{'' if index else label:10}", DIM), (part, "")]
        for label, path in {"results": str(self._ctx.run_dir), **artifacts.files}.items():
            yield [(f"{one_line(label):9} ", DIM), (short_path(path), "cyan")]


class LiveReporter(ConsoleReporter):
    """Also follows the running trials, which only a terminal can show."""

    def _open_display(self) -> None:
        # Records written to the same terminal would tear the display.
        if is_terminal(self._stream) and not (self._ctx.stdout_taken and sys.stdout.isatty()):
            from trialrun_reporter_console.live import Terminal

            self._terminal = Terminal(self._stream, self._progress)

    def on_trial_start(self, item: TrialItem) -> None:
        name = trial_name(item, scoped=len(self._ctx.evals) > 1)
        self._progress.running[item.id] = (name, "starting", monotonic())

    def on_trial_phase(self, item_id: str, phase: Phase, detail: PhaseDetail | None) -> None:
        if running := self._progress.running.get(item_id):
            text = _PHASES.get(phase, "grading" if phase == "running-graders" else "finishing")
            if detail:
                text += f" {detail.grader_index + 1}/{detail.grader_total}"
                text += f": {one_line(detail.grader_name)}"
            self._progress.running[item_id] = (running[0], text, running[2])


def _plain(lines: Iterable[Line]) -> str:
    return "".join("".join(text for text, _ in line).rstrip() + "\n" for line in lines)
