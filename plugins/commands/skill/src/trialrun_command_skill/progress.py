"""A reporter that shows warnings and a count of trials on stderr, and leaves stdout alone."""

import sys
from collections.abc import Sequence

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
from trialrun_core.verdicts import result_of
from trialrun_reporting.streams import write_text
from trialrun_reporting.text import diagnostic_text, one_line

__all__ = ["register_reporters"]

_WARNINGS_SHOWN = 10


class Progress:
    name = "skill-progress"
    shows_errors = True

    def __init__(self) -> None:
        self._done = self._total = 0
        self._verbose = False

    def on_run_start(self, ctx: RunContext) -> None:
        self._done, self._total, self._verbose = 0, ctx.total_items, ctx.verbose
        self._say()

    def on_diagnostics(self, diagnostics: Sequence[Diagnostic]) -> None:
        found = sorted(diagnostics, key=lambda one: one.severity != "error")
        shown = found if self._verbose else found[:_WARNINGS_SHOWN]
        more = len(found) - len(shown)
        rest = [f"and {more:,} more, which --dry-run or --verbose lists"] * bool(more)
        self._say(*map(diagnostic_text, shown), *rest)

    def on_trial_result(self, event: TrialEvent) -> None:
        self._done, item = self._done + 1, event.item
        line = f"{item.variant} / {item.stimulus.name}: {result_of(event.result)}"
        self._say(*[one_line(line)] * self._verbose)

    def on_run_complete(self, summary: RunSummary, artifacts: Artifacts, status: RunStatus) -> None:
        self._total = 0
        self._say()

    def _say(self, *lines: str) -> None:
        text = "".join(f"{line}\n" for line in lines)
        if sys.stderr.isatty():
            text = f"\r\x1b[K{text}" + f"{self._done:,}/{self._total:,} trials" * bool(self._total)
        write_text(sys.stderr, text)


def register_reporters(registry: Registry[Reporter]) -> None:
    registry.register(Progress())
