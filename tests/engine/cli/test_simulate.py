import json

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from regress import Regex
from yamlcore import CCoreLoader

from support.judges import block
from support.mcp_server import stdio_server
from support.model_server import Call, ModelServer, Reply
from trialrun.inputs.documents.params import fill
from trialrun.stages.simulation.recording import Recording
from trialrun_core import parse_event


def pair(name, arguments, result, success=True, **call):
    shared = {"toolName": name, "toolCallId": "1"}
    return [
        {"type": "tool_call", "data": {**shared, "arguments": arguments, **call}},
        {"type": "tool_result", "data": {**shared, "success": success, "result": result}},
    ]


def trajectory(*pairs):
    events = [event for events in pairs for event in events]
    return {"id": "t", "stimulus": {"name": "s", "prompt": "p"}, "events": events}


def overrides(done):
    assert done.exit_code == 0, done.stderr
    found = yaml.safe_load(done.stdout)["simulation"]["tool_overrides"]
    return {tool: override["patterns"] for tool, override in found.items()}


def test_a_recorded_run_replays_without_running_its_tools(project, tmp_path):
    marker = tmp_path / "ran"
    calls = [
        Call("bash", {"command": f"touch {marker}; echo '${{HOME}} é' $(date +%N) | tr -d [a]"}),
        Call("bash", {"command": "echo broke; exit 2"}),
        Call("db-lookup", {"key": "a.b"}),
    ]
    with ModelServer() as server:
        server.script("", Reply(*calls), Reply("Done."))
        executor = {"name": "api", "config": {"provider": block(server)}}
        spec = {
            "name": "replay",
            "defaults": {"executor": executor, "model": "m"},
            "environment": {"mcpServers": {"db": stdio_server()}},
            "stimuli": [{"name": "s", "prompt": "Go."}],
        }
        text = yaml.safe_dump(spec, sort_keys=False)
        project.write("eval.yaml", text)
        first = project.evaluate("eval.yaml")
        marker.unlink()
        done = project.cli("simulate", "record", str(first.run_dir), "-o", str(tmp_path / "s.yaml"))
        assert (done.exit_code, done.stdout) == (0, "")
        recorded = (tmp_path / "s.yaml").read_text().splitlines(keepends=True)
        project.write("eval.yaml", text + "".join(f"  {line}" for line in recorded))
        (trial,) = project.evaluate("eval.yaml").trials()

    assert trial.trajectory.metrics.simulated_tool_call_count == 3
    assert server.requests[3].tool_results == server.requests[1].tool_results
    assert not marker.exists()


def test_what_is_kept_and_what_is_left_out(project):
    blocks = [{"type": "text", "text": "one"}, {"type": "image", "data": "x"}]
    document = trajectory(
        pair("bash", {"command": "ls a.*"}, {"content": "first"}),
        pair("Bash", {"command": "ls a.*"}, "second", kind="shell"),
        pair("az-list", {"b": 1, "a": 2}, {"content": blocks, "structuredContent": {"k": 1}}),
        pair("mcp__az__get", None, {"id": 7}),
        pair("view", {"path": "x"}, "denied", success=False),
        pair("edit", {"path": "x"}, "fine"),
        pair("az-put", {"key": "[REDACTED:KEY]"}, "ok"),
        pair("early", {}, "")[1:],
        pair("late", {}, "")[:1],
    )
    done = project.cli("simulate", "record", "-", "--mcp-server", "az", stdin=json.dumps(document))
    found = overrides(done)
    assert found.pop("az-put")
    assert found == {
        "shell": [{"pattern": r'^\{"command":"ls a\.\*"\}$', "output": "first"}],
        "az-list": [
            {"pattern": r'^\{"b":1,"a":2\}$', "output": "one", "structured_output": {"k": 1}}
        ],
        "az-get": [{"pattern": r"^\{\}$", "output": '{"id":7}'}],
        "view": [{"pattern": r'^\{"path":"x"\}$', "output": "denied", "is_error": True}],
    }
    warned = [line.split('"')[1] for line in done.stderr.splitlines()]
    assert warned == ["az-list", "edit", "az-put", "early", "late"]


ONE, TWO = (trajectory(pair("bash", {"command": name}, name)) for name in ("one", "two"))
RECORDS = [{"type": "trial-result", "status": "success", "trajectory": one} for one in (ONE, TWO)]
ATIF = {
    "schema_version": "ATIF-v1.6",
    "session_id": "s",
    "agent": {"name": "a", "version": "1"},
    "steps": [
        {
            "step_id": 1,
            "source": "agent",
            "message": "",
            "tool_calls": [
                {"tool_call_id": "1", "function_name": "bash", "arguments": {"command": "two"}}
            ],
            "observation": {"results": [{"source_call_id": "1", "content": "two"}]},
        }
    ],
}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([ONE, RECORDS[1]]),
        "\ufeff" + json.dumps([ONE, ATIF], indent=1).replace("\n", "\r\n"),
        "\r\n".join(map(json.dumps, [*RECORDS, {"type": "run-summary"}])) + '\n{"type": "tri',
    ],
    ids=["array", "windows-with-atif", "jsonl-cut-short"],
)
def test_input_forms(project, text):
    done = project.cli("simulate", "record", str(project.write("in.json", text)))
    assert [case["output"] for case in overrides(done)["shell"]] == ["one", "two"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "cannot read"),
        ("", "holds no trajectory"),
        ("name: eval", "not JSON or JSONL"),
        ("[1]", "item 1: not a JSON object"),
        ('{"events": 3}', "in.json:1: trajectory."),
        (json.dumps({**ATIF, "steps": [{}]}), "in.json:1: "),
    ],
)
def test_bad_input_leaves_the_output_alone(project, text, problem):
    if text is not None:
        project.write("in.json", text)
    kept = project.write("out.yaml", "mine")
    done = project.cli("simulate", "record", "in.json", "-o", "out.yaml")
    assert (done.exit_code, kept.read_text()) == (1, "mine")
    assert problem in done.stderr and "Traceback" not in done.stderr


def test_the_input_is_never_overwritten(project):
    path = project.write("in.json", json.dumps(ONE))
    assert project.cli("simulate", "record", "in.json", "-o", "./in.json").exit_code == 1
    assert json.loads(path.read_text()) == ONE


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text() | st.text("${}=A \n\r\t\x85\\|-#:01eo"))
@example("0o17")
@example("1e3")
@example("$${A}")
def test_any_text_comes_back_as_it_was(text):
    recording = Recording(warn=pytest.fail)
    recording.add([parse_event(event) for event in pair("bash", {"command": text}, text)], ())
    found = yaml.load(recording.to_yaml(), CCoreLoader)["simulation"]["tool_overrides"]
    (case,) = found["shell"]["patterns"]
    assert fill(case["output"], {"A": "a param"}) == text
    arguments = json.dumps({"command": text}, separators=(",", ":"), ensure_ascii=False)
    assert Regex(fill(case["pattern"], {})).find(arguments)
