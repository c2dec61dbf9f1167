"""Where spans go."""

import json
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.trace import format_span_id, format_trace_id

_TRACES_PATH = "/v1/traces"


def _line(span: ReadableSpan) -> str:
    """In the shape of Vally's file, where a time is `[seconds, nanoseconds]`."""
    context, scope, status = span.context, span.instrumentation_scope, span.status
    assert context is not None and scope is not None
    fields = {
        "type": "span",
        "traceId": format_trace_id(context.trace_id),
        "spanId": format_span_id(context.span_id),
        **({"parentSpanId": format_span_id(span.parent.span_id)} if span.parent else {}),
        "name": span.name,
        "kind": span.kind.name,
        "startTime": divmod(span.start_time or 0, 10**9),
        "endTime": divmod(span.end_time or 0, 10**9),
        "attributes": dict(span.attributes or {}),
        "status": {
            "code": status.status_code.name,
            **({"message": status.description} if status.description else {}),
        },
        "events": [],
        "resource": {"attributes": dict(span.resource.attributes)},
        "instrumentationScope": {"name": scope.name, "version": scope.version},
    }
    return json.dumps(fields, separators=(",", ":")) + "\n"


def append_spans(path: Path, spans: Sequence[ReadableSpan]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.writelines(map(_line, spans))


class Endpoint:
    def __init__(self, url: str) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        parts = urlsplit(url)
        path = parts.path.rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH
        self.host = parts.netloc.rpartition("@")[2]
        self._exporter = OTLPSpanExporter(parts._replace(path=path).geturl())

    def send(self, spans: Sequence[ReadableSpan]) -> bool:
        return self._exporter.export(spans) is SpanExportResult.SUCCESS

    def close(self) -> None:
        self._exporter.shutdown()  # type: ignore[no-untyped-call]
