"""OpenTelemetry spans, to a file or an endpoint."""

import sys
from time import monotonic
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from trialrun_core import (
    Artifacts,
    PluginConfig,
    Registry,
    Reporter,
    RunContext,
    RunStatus,
    RunSummary,
    TrialEvent,
)
from trialrun_reporting.streams import write_text
from trialrun_reporting.text import plural, short_path

__all__ = ["register_reporters"]

_SPANS_PER_REQUEST = 256
# A dead endpoint costs a timeout for each request, which would hold up the run.
_PAUSE_SECONDS = 60


class OtelReporter:
    name = "otel"
    output_file = "otel-spans.jsonl"

    class Config(PluginConfig):
        endpoint: str | None = Field(
            default=None, description="An OTLP/HTTP receiver to send to, in place of the file."
        )
        capture_content: bool = Field(
            default=False,
            description="Include prompts, answers, tool arguments and results, and evidence.",
        )

        @field_validator("endpoint")
        @classmethod
        def _check_url(cls, url: str | None) -> str | None:
            if url is not None:
                parts = urlsplit(url)
                if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                    raise ValueError("expected an OTLP/HTTP URL, such as http://localhost:4318")
            return url

    def on_run_start(self, ctx: RunContext) -> None:
        from trialrun_reporter_otel.sinks import Endpoint
        from trialrun_reporter_otel.spans import Tracing

        self._tracing = Tracing(ctx)
        self._path = ctx.run_dir / self.output_file
        self._endpoint = Endpoint(ctx.config.endpoint) if ctx.config.endpoint else None
        self._paused_until = 0.0
        self._unsent = 0
        if self._endpoint is None:
            # A resumed run replays its kept trials, so the file starts again.
            self._path.write_bytes(b"")

    def on_trial_result(self, event: TrialEvent) -> None:
        from trialrun_reporter_otel.sinks import append_spans

        if event.result.status == "skipped" or (event.replayed and self._endpoint):
            return
        spans = self._tracing.trace(event.item, event.result)
        for first in range(0, len(spans), _SPANS_PER_REQUEST):
            batch = spans[first : first + _SPANS_PER_REQUEST]
            if self._endpoint and monotonic() >= self._paused_until:
                if self._endpoint.send(batch):
                    continue
                self._paused_until = monotonic() + _PAUSE_SECONDS
            self._unsent += len(batch)
            append_spans(self._path, batch)

    def on_run_complete(self, summary: RunSummary, artifacts: Artifacts, status: RunStatus) -> None:
        if self._endpoint:
            self._endpoint.close()
            if self._unsent:
                write_text(
                    sys.stderr,
                    f"warning: otel: {plural(self._unsent, 'span')} could not be sent to "
                    f"{self._endpoint.host}, and went to {short_path(self._path)}\n",
                )


def register_reporters(registry: Registry[Reporter]) -> None:
    registry.register(OtelReporter())
