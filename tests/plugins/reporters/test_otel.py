import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from pydantic import ValidationError

from support.staged_run import errored, passing
from trialrun_core import GraderResult
from trialrun_reporter_otel import OtelReporter

START = 1_767_225_600


def at(second):
    return f"2026-01-01T00:00:{second:02}.000Z"


def event(second, kind, agent=None, **data):
    return {"type": kind, "timestamp": at(second), "data": data, "agentId": agent}


def usage(second, agent=None):
    counts = {"input_tokens": 10, "output_tokens": 2, "cache_read_tokens": 4}
    return event(second, "token_usage", agent, model="claude-x", **counts)


CALL = event(3, "tool_call", tool_name="bash", tool_call_id="c", arguments={"run": "PRIVATE"})
RESULT = event(6, "tool_result", tool_call_id="c", success=False, result="PRIVATE")
ASKED = event(1, "user_message", content="PRIVATE")
ANSWER = event(8, "assistant_message", content="PRIVATE")


def trial(*events):
    metadata = {"executor": "claude", "started_at": at(1), "completed_at": at(9)}
    grader = GraderResult(
        name="check", passed=False, evidence="PRIVATE", started_at=at(10), duration_ms=2000
    )
    trajectory = {"events": events, "metadata": metadata, "output": "PRIVATE"}
    return {
        "graders": [grader],
        "trajectory": trajectory,
        "started_at": at(0),
        "duration_ms": 13_000,
    }


FULL = (ASKED, CALL, usage(3), RESULT, ANSWER, usage(8))


@pytest.fixture
def play(staged):
    def play(**options):
        staged.play(OtelReporter(), **options)
        path = staged.run_dir / "otel-spans.jsonl"
        return (
            [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else None
        )

    return play


@pytest.fixture
def receiver(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.requests.append(
                (self.path, self.headers, ExportTraceServiceRequest.FromString(body))
            )
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def outline(spans):
    names = {span["spanId"]: span["name"] for span in spans}
    return sorted(
        (
            s["startTime"][0] - START,
            s["endTime"][0] - START,
            s["name"],
            names.get(s.get("parentSpanId")),
        )
        for s in spans
    )


@pytest.mark.parametrize(
    "events",
    [
        FULL,
        # Marked turns, with the usage reported only after the tool has run.
        (
            *(ASKED, event(1, "turn_start"), CALL, RESULT, usage(6), event(6, "turn_end")),
            *(event(6, "turn_start"), ANSWER, usage(8), event(8, "turn_end")),
        ),
    ],
)
def test_spans_nest_and_have_the_events_times(staged, play, events):
    staged.add({"fix": [trial(*events)]})
    spans = play()
    assert outline(spans) == [
        (0, 13, "trial fix", None),
        (1, 3, "chat claude-x", "invoke_agent claude"),
        (1, 9, "invoke_agent claude", "trial fix"),
        (3, 6, "execute_tool bash", "invoke_agent claude"),
        (6, 8, "chat claude-x", "invoke_agent claude"),
        (10, 12, "grade check", "trial fix"),
    ]
    assert len({span["traceId"] for span in spans}) == 1


def test_a_trial_with_no_start_of_its_own_begins_with_its_setup(staged, play):
    staged.add({"fix": [{**trial(), "started_at": None, "timings": {"setup": 1000}}]})
    assert outline(play())[0] == (0, 13, "trial fix", None)


def test_attributes_follow_the_conventions(staged, play):
    staged.add({"fix": [trial(*FULL)]})
    spans = {span["name"]: span for span in play(config={"capture_content": True})}
    used = {key for span in spans.values() for key in span["attributes"] if "gen_ai" in key}
    assert used <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}
    chat, tool = spans["chat claude-x"], spans["execute_tool bash"]
    assert chat["kind"] == "CLIENT"
    assert chat["attributes"]["gen_ai.provider.name"] == "anthropic"
    assert chat["attributes"]["gen_ai.usage.cache_read.input_tokens"] == 4
    assert json.loads(tool["attributes"]["gen_ai.tool.call.arguments"]) == {"run": "PRIVATE"}
    assert tool["status"]["code"] == "ERROR"
    assert spans["grade check"]["attributes"]["gen_ai.evaluation.score.label"] == "fail"


def test_content_is_left_out_by_default(staged, play):
    staged.add({"fix": [trial(*FULL), errored("timeout", "PRIVATE")]})
    spans = play()
    assert "PRIVATE" not in json.dumps(spans)
    assert spans[-1]["attributes"]["error.type"] == "timeout"


def test_a_subagent_is_under_its_call_and_odd_events_are_tolerated(staged, play):
    launch = event(2, "tool_call", tool_name="task", launched_agent_ids=["sub"])
    staged.add({"a": [trial(launch, {**usage(0, "sub"), "timestamp": "soon"}, RESULT)]})
    assert outline(play())[2:4] == [
        (2, 2, "chat claude-x", "execute_tool task"),
        (2, 9, "execute_tool task", "invoke_agent claude"),
    ]


@pytest.mark.parametrize("suffix", ["", "/", "/v1/traces"])
def test_spans_reach_an_endpoint(staged, play, receiver, suffix, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=evals")
    staged.add({"fix": [trial(*FULL)]})
    assert play(config={"endpoint": receiver.url + suffix}) is None
    ((path, headers, request),) = receiver.requests
    spans = request.resource_spans[0].scope_spans[0].spans
    assert (path, headers["x-team"], len(spans)) == ("/v1/traces", "evals", 6)
    assert spans[0].start_time_unix_nano == START * 10**9


def test_a_refusing_endpoint_is_left_alone_and_loses_nothing(staged, play, receiver, capsys):
    receiver.status = 401
    staged.add({"fix": [trial(*FULL)] * 3})
    assert len(play(config={"endpoint": receiver.url})) == 18 and len(receiver.requests) == 1
    assert "18 spans could not be sent" in capsys.readouterr().err


def test_a_resume_neither_doubles_the_file_nor_sends_again(staged, play, receiver):
    staged.add({"a": [{**passing(), "replayed": True}, passing()]})
    assert len(play()) == len(play(resumed=True)) == 6
    play(resumed=True, config={"endpoint": receiver.url})
    assert len(receiver.requests) == 1


@pytest.mark.parametrize("url", ["", "localhost:4318", "grpc://host", "http://host:port"])
def test_a_bad_endpoint_is_refused(url):
    with pytest.raises(ValidationError):
        OtelReporter.Config(endpoint=url)


@pytest.mark.parametrize(("regraded", "count"), [(False, 1), (True, 2)])
def test_a_reused_trial_is_saved_and_not_spent_again(staged, play, regraded, count):
    origin = {"run_id": "run-0", "item_id": "i", "work_id": "w", "ran_at": at(1), "saved_usd": 0.5}
    staged.add({"s": [trial(*FULL) | {"reused_from": origin | {"regraded": regraded}}]})
    spans = play()
    text = json.dumps(spans)
    assert (len(spans), ".usage." in text) == (count, False)
    assert "trialrun.saved.cost_usd" in text
    assert "run-0" in text
