"""Result records on stdout."""

import sys

from trialrun_core import (
    Artifacts,
    Registry,
    Reporter,
    RunContext,
    RunStatus,
    RunSummary,
    TrialEvent,
    summary_record,
)
from trialrun_reporting.streams import flushed

__all__ = ["register_reporters"]


def _write(line: bytes) -> None:
    # As bytes, so that the records are UTF-8 in any locale.
    with flushed(sys.stdout):
        if hasattr(sys.stdout, "buffer"):
            sys.stdout.buffer.write(line)
        else:  # A notebook, or redirect_stdout.
            sys.stdout.write(line.decode())


class JsonlReporter:
    name = "jsonl"
    writes_stdout = True

    def on_run_start(self, ctx: RunContext) -> None:
        self._run_id = ctx.run_id

    def on_trial_result(self, event: TrialEvent) -> None:
        _write(event.record)

    def on_run_complete(self, summary: RunSummary, artifacts: Artifacts, status: RunStatus) -> None:
        # Scripts take a missing summary to mean that the run did not finish.
        if status == "completed":
            _write(summary_record(self._run_id, summary, artifacts))


def register_reporters(registry: Registry[Reporter]) -> None:
    registry.register(JsonlReporter())
