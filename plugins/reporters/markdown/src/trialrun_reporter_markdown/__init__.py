"""A Markdown summary in the run folder."""

from collections.abc import Sequence
from contextlib import closing

from pydantic import Field

from trialrun_core import (
    Artifacts,
    Diagnostic,
    PluginConfig,
    Registry,
    Reporter,
    RunContext,
    RunStatus,
    RunSummary,
    TrialEvent,
)
from trialrun_reporter_markdown.document import RunDocument
from trialrun_reporting.files import write_atomically

__all__ = ["RunDocument", "register_reporters"]


class MarkdownReporter:
    name = "markdown"
    output_file = "eval-results.md"

    class Config(PluginConfig):
        k: int = Field(default=3, ge=1, description="The k of pass@k and pass^k.")

    def on_run_start(self, ctx: RunContext) -> None:
        self._path = ctx.run_dir / self.output_file
        self._document = RunDocument(ctx, k=ctx.config.k)

    def on_diagnostics(self, diagnostics: Sequence[Diagnostic]) -> None:
        self._document.add_diagnostics(diagnostics)

    def on_trial_result(self, event: TrialEvent) -> None:
        self._document.add_trial(event)

    def on_run_complete(self, summary: RunSummary, artifacts: Artifacts, status: RunStatus) -> None:
        with closing(self._document):
            write_atomically(self._path, self._document.render(summary, status))


def register_reporters(registry: Registry[Reporter]) -> None:
    registry.register(MarkdownReporter())
