"""A job summary and annotations for GitHub Actions."""

import os
import sys
from collections.abc import Iterable, Sequence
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
from trialrun_reporter_github.annotations import Annotations
from trialrun_reporter_markdown import RunDocument
from trialrun_reporting.streams import write_text

__all__ = ["register_reporters"]

# GitHub discards the whole of a step's summary if it is larger.
_SUMMARY_BYTES = 1024 * 1024
_CUT = b"\n\n**Cut at GitHub's size limit.** The run folder has the rest.\n"
_ROWS_PER_EVAL = 100


def _append_summary(path: str, parts: Iterable[str]) -> None:
    with open(path, "ab") as file:
        # Earlier commands of the same step count towards the limit.
        room = _SUMMARY_BYTES - file.tell() - len(_CUT) - 1
        if room < 0:
            return
        if file.tell():
            file.write(b"\n")
        for part in map(str.encode, parts):
            room -= len(part)
            if room < 0:
                file.write(_CUT)
                return
            file.write(part)


class GithubReporter:
    """It does nothing outside GitHub Actions, so a project file can leave it on."""

    name = "github"

    class Config(PluginConfig):
        summary: bool = Field(default=True, description="Write a job summary.")
        annotations: bool = Field(default=True, description="Annotate failing spec lines.")
        k: int = Field(default=3, ge=1, description="The k of pass@k and pass^k.")

    def on_run_start(self, ctx: RunContext) -> None:
        self._stream = sys.stderr if ctx.stdout_taken else sys.stdout
        self._path = os.environ.get("GITHUB_STEP_SUMMARY", "")
        on_github = self._path or os.environ.get("GITHUB_ACTIONS") == "true"
        self._annotations = Annotations() if on_github and ctx.config.annotations else None
        wanted = self._path and ctx.config.summary and not ctx.gated
        self._document = RunDocument(ctx, k=ctx.config.k) if wanted else None
        self._parts: list[Annotations | RunDocument] = [
            part for part in (self._annotations, self._document) if part
        ]

    def on_diagnostics(self, diagnostics: Sequence[Diagnostic]) -> None:
        for part in self._parts:
            part.add_diagnostics(diagnostics)

    def on_trial_result(self, event: TrialEvent) -> None:
        for part in self._parts:
            part.add_trial(event)

    def on_run_complete(self, summary: RunSummary, artifacts: Artifacts, status: RunStatus) -> None:
        if self._annotations:
            write_text(self._stream, "".join(self._annotations.commands(summary, status)))
        if self._document:
            with closing(self._document):
                parts = self._document.render(summary, status, max_rows=_ROWS_PER_EVAL)
                _append_summary(self._path, parts)


def register_reporters(registry: Registry[Reporter]) -> None:
    registry.register(GithubReporter())
