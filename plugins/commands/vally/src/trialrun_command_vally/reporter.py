"""Terminal output in Vally's layout, which takes the place of the console reporter's."""

import sys
from collections.abc import Iterable, Sequence

from trialrun_command_vally import NAME, block
from trialrun_core import (
    Artifacts,
    Diagnostic,
    Registry,
    Reporter,
    RunContext,
    RunStatus,
    RunSummary,
    TrialEvent,
)
from trialrun_reporting.streams import write_text
from trialrun_reporting.text import (
    diagnostic_text,
    one_line,
    plural,
    printable,
    scope_key,
    scope_name,
    spend_text,
)
from trialrun_reporting.verdict import eval_verdict, run_verdict

__all__ = ["register_reporters"]

_LABELS = {"markdown": "Markdown", "junit": "JUnit", "otel": "OpenTelemetry traces"}


class VallyReporter:
    name = NAME
    shows_errors = True

    def on_run_start(self, ctx: RunContext) -> None:
        self._ctx = ctx
        self._stream = sys.stderr if ctx.stdout_taken else sys.stdout
        self._unfinished: dict[object, tuple[str, block.Trials]] = {}
        self._said: set[str] = set()
        counts = f"{plural(ctx.total_items, 'trial')} of {plural(len(ctx.evals), 'eval')}"
        self._print([f"Running {counts} with {plural(ctx.workers, 'worker')}", ""])

    def on_diagnostics(self, diagnostics: Sequence[Diagnostic]) -> None:
        for text in map(diagnostic_text, diagnostics):
            if text not in self._said:
                self._said.add(text)
                write_text(sys.stderr, text.replace("\n", "\n    ") + "\n")

    def on_trial_result(self, event: TrialEvent) -> None:
        item, result = event.item, event.result
        heading = f"━━━ {scope_name(item)} · {one_line(item.stimulus.name)} ━━━"
        if result.status == "skipped":
            if item.trial_index == 0:
                self._print([heading, f"  Skipped: {one_line(result.skip_reason or '')}", ""])
        elif item.total_trials == 1:
            self._print([heading, *self._answer(event), *block.of_one_trial(result)])
        else:
            key = scope_key(item), item.stimulus.name
            _, trials = self._unfinished.setdefault(key, (heading, block.Trials()))
            trials.add(result)
            if trials.count == item.total_trials:
                del self._unfinished[key]
                self._print([heading, *trials.lines()])

    def on_run_complete(self, summary: RunSummary, artifacts: Artifacts, status: RunStatus) -> None:
        for heading, trials in self._unfinished.values():  # A shard, or a run that stopped.
            self._print([heading, *trials.lines()])
        lines = ["Summary", "─" * 43]
        for one in summary.evals:
            passed, reason = eval_verdict(one)
            lines.append(f"{block.mark(passed)} {scope_name(one)}  {reason}")
        passed, reason = run_verdict(summary, status)
        lines += [f"{'PASSED' if passed else 'FAILED'}  {reason}"]
        lines += [f"Spend: {spend_text(summary.spend)}", "", "Saved artifacts"]
        files = {"JSONL": artifacts.jsonl, **artifacts.files, "Session logs": self._ctx.run_dir}
        for label, path in files.items():
            if path:
                lines.append(one_line(f"{_LABELS.get(label, label)} → {path}", 4096))
        self._print(lines)

    def _answer(self, event: TrialEvent) -> list[str]:
        """Behind a bar, so that nothing that the agent says can pass for a row or a heading."""
        trajectory = event.result.trajectory
        if not (self._ctx.verbose and trajectory and trajectory.output):
            return []
        return [*(f"  │ {line}" for line in printable(trajectory.output).split("\n")), ""]

    def _print(self, lines: Iterable[str]) -> None:
        write_text(self._stream, "".join(f"{line}\n" for line in lines))


def register_reporters(registry: Registry[Reporter]) -> None:
    registry.register(VallyReporter())
