"""What is particular to the `api` agent. The contract suite covers the rest."""

import json
import os
import socket
import subprocess
import sys

import pytest

from support.judges import APIS, block
from support.mcp_server import stdio_server
from support.model_server import Call, Fail, ModelServer, Reply, Tokens
from trialrun.testing import execute
from trialrun_core import TrialrunError

DONE = Reply("Done.")


@pytest.fixture
def server(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    with ModelServer() as server:
        yield server


def run(server, *steps, api="completions", provider=None, **stimulus):
    server.script("", *steps)
    config = {"provider": block(server, api, **(provider or {}))}
    return execute("api", prompt="Go.", config=config, model="m", timeout="120s", stimulus=stimulus)


def data(trial, kind):
    assert trial.trajectory, trial.error
    return [event.data for event in trial.trajectory.events if event.type == kind]


def results(server, *calls, **options):
    trial = run(server, Reply(*calls), DONE, **options)
    assert trial.status == "success", trial.error
    return [(result.success, result.result) for result in data(trial, "tool_result")]


def bash(command, **more):
    return Call("bash", {"command": command, **more})


@pytest.mark.parametrize("api", APIS)
def test_the_file_tools_on_each_api(server, api):
    calls = [
        Call("create", {"path": "src/a.txt", "file_text": "one\ntwo\nthree\n"}),
        Call("edit", {"path": "src/a.txt", "old_str": "two", "new_str": "2"}),
        Call("view", {"path": "src/a.txt", "view_range": [2, -1]}),
        Call("view", {"path": "."}),
        bash("cat src/a.txt"),
    ]
    first = Reply("On it.", *calls, reasoning="Hm", tokens=Tokens(100, 5, cached=60))
    trial = run(server, first, DONE, api=api)
    assert trial.trajectory.output == "Done."
    assert [call.kind for call in data(trial, "tool_call")] == [
        *("edit", "edit", "read", "read", "shell")
    ]
    assert server.requests[1].tool_results[2:] == ["2\t2\n3\tthree", "src/", "one\n2\nthree\n"]
    assert server.requests[0].tools == ["bash", "view", "create", "edit"]
    metrics = trial.trajectory.metrics
    usage = metrics.token_usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (200, 60, 15)
    assert (metrics.turn_count, data(trial, "reasoning")[0].content) == (2, "Hm")


def test_the_file_tools_stay_inside_the_workspace(server, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("private")
    links = f"ln -s {outside} folder; ln -s {outside}/file link; ln -s {outside}/new dangling"
    calls = [
        call
        for path in (f"{outside}/file", "../x", "folder/file", "folder/a/b", "link", "dangling")
        for call in (
            Call("view", {"path": path}),
            Call("create", {"path": path, "file_text": "changed"}),
            Call("edit", {"path": path, "old_str": "private", "new_str": "changed"}),
        )
    ]
    inside = bash("echo fine > real; ln -s real alias"), Call("view", {"path": "alias"})
    _, *refused, _, allowed = results(server, bash(links), *calls, *inside)
    assert all(not ok and "outside the working folder" in text for ok, text in refused)
    assert (os.listdir(outside), (outside / "file").read_text()) == (["file"], "private")
    assert allowed == (True, "1\tfine")


def test_a_link_made_after_the_check_is_not_followed(tmp_path, monkeypatch):
    from trialrun_executor_api.confined import open_inside

    root = tmp_path / "workspace"
    root.mkdir()
    (root / "folder").symlink_to(tmp_path)
    monkeypatch.setattr(os.path, "realpath", os.path.normpath)  # As if it was no link back then.
    with pytest.raises(OSError), open_inside(root, "folder/file", os.O_WRONLY | os.O_CREAT):
        pass
    assert not (tmp_path / "file").exists()


def test_a_bad_call_is_a_failed_result_and_the_agent_goes_on(server):
    problems = {
        "no such tool": Call("fly"),
        "must be a JSON object": Call("bash", '{"command": '),
        "command: Field required": Call("bash"),
        "null byte": bash("echo \0"),
        "No such file": Call("view", {"path": "missing"}),
        "not a regular file": Call("view", {"path": "pipe"}),
        "not UTF-8 text": Call("view", {"path": "blob"}),
        "there are 1": Call("view", {"path": "twice", "view_range": [5, 6]}),
        "Is a directory": Call("create", {"path": ".", "file_text": ""}),
        "more than once": Call("edit", {"path": "twice", "old_str": "aa", "new_str": "b"}),
        "is not in": Call("edit", {"path": "twice", "old_str": "z", "new_str": "b"}),
        "oops\n[exit code 3]": bash("echo oops >&2; exit 3"),
        "stopped after 0.2 s": bash("sleep 100", timeout=0.2),
    }
    setup = bash("mkfifo pipe; printf '\\0' > blob; echo aaa > twice")
    _, *outcomes = results(server, setup, *problems.values())
    for problem, (ok, text) in zip(problems, outcomes, strict=True):
        assert not ok and problem in text


def test_edit_keeps_the_rest_of_a_file_byte_for_byte(server):
    edit = Call("edit", {"path": "f", "old_str": "a\nb", "new_str": "x\ny\nz"})
    make = bash(r"printf '\357\273\277a\r\nb\r\n\351\r\n' > f")
    check = bash(r"printf '\357\273\277x\r\ny\r\nz\r\n\351\r\n' | cmp - f")
    assert [ok for ok, _ in results(server, make, edit, check)] == [True] * 3


def test_long_outputs_say_that_they_were_cut(server):
    (_, printed), (_, viewed) = results(
        server, bash("seq 100000 | tee f"), Call("view", {"path": "f"})
    )
    assert len(printed) < 31_000 and "cut" in printed and printed.endswith("100000\n")
    assert len(viewed) < 31_000 and "of 100000. Use view_range" in viewed


def test_a_cut_call_is_not_run_and_a_cut_answer_is_flagged(server):
    trial = run(server, Reply(bash("true"), bash("rm -r b"), cut=True), Reply("Half", cut=True))
    whole, cut = data(trial, "tool_result")
    assert whole.success and "output limit" in cut.result
    assert "maxOutputTokens" in data(trial, "error")[0].message


@pytest.mark.parametrize("api", APIS)
def test_a_refusal_fails_completed_and_its_calls_are_not_run(server, api):
    steps = Reply("I will look.", bash("true")), Reply(bash("true"), ending="refusal")
    trial = run(server, *steps, api=api, graders=[{"type": "completed"}])
    assert (trial.status, trial.passed, trial.trajectory.end_reason) == (
        "success",
        False,
        "refusal",
    )
    assert (len(data(trial, "tool_call")), len(server.requests)) == (1, 2)


def test_inline_reasoning_is_not_the_answer(server):
    trial = run(server, Reply("<think>Paris? No.</think>\n\nLyon"))
    assert (trial.trajectory.output, data(trial, "reasoning")[0].content) == ("Lyon", "Paris? No.")


@pytest.mark.parametrize(
    ("asked", "names", "reported", "status"),
    [
        ("gpt-4o", ["gpt-4o-2024-08-06"] * 2, "gpt-4o", "success"),
        ("gpt-4o", ["gpt-4o", "gpt-4o-mini"], "gpt-4o-mini", "error"),
        (None, ["weights.gguf"] * 2, "weights.gguf", "success"),
        (None, ["large", "small"], "small", "error"),
    ],
)
def test_the_model_that_answered_is_the_one_reported(server, asked, names, reported, status):
    steps = Reply(bash("true"), model=names[0]), Reply("Done.", model=names[1])
    trial = run(server, *steps, provider={"modelId": asked})
    assert (trial.trajectory.metadata.model, trial.status) == (reported, status)


def test_spent_credit_is_not_the_agents_fault(server):
    trial = run(server, Reply(bash("true")), Fail(429, "pay up", code="insufficient_quota"))
    assert (trial.blame, len(server.requests)) == ("setup", 2)


def test_the_models_key_is_hidden_from_tools(server, monkeypatch):
    monkeypatch.setenv("MODEL_PASS", "abc")
    options = {"provider": {"apiKeyEnv": "MODEL_PASS"}}
    show = bash("echo [$MODEL_PASS]")
    assert results(server, show, **options) == [(True, "[]\n")]
    given = {"env": {"MODEL_PASS": "own"}}
    assert results(server, show, environment=given, **options) == [(True, "[own]\n")]


def test_a_passing_failure_midway_does_not_repeat_the_work(server):
    trial = run(server, Reply(bash("true")), Fail(429, retry_after=0, times=2), DONE)
    assert (trial.status, trial.attempt, len(server.requests)) == ("success", 1, 4)
    assert trial.trajectory.metrics.turn_count == 2


@pytest.mark.parametrize(
    ("stimulus", "reason", "requests", "calls"),
    [
        ({"stop_when": {"tool_calls": 1}}, "stop_condition", 1, 1),
        ({"stop_when": {"tool": "^bash$"}}, "stop_condition", 1, 1),
        ({"constraints": {"max_turns": 1}}, "max_turns", 1, 2),
        ({"simulation": {"max_iterations": 2}}, "simulation_cap", 2, 4),
    ],
)
def test_nothing_more_is_spent_once_it_is_stopped(server, stimulus, reason, requests, calls):
    trial = run(server, *[Reply(bash("true"), bash("true"))] * 5, **stimulus)
    assert trial.trajectory.end_reason == reason
    assert (len(server.requests), len(data(trial, "tool_call"))) == (requests, calls)


def test_mcp_names_failures_and_scripted_results(server):
    scripted = {"args": {"key": "b"}, "output": "", "structured_output": {"n": 1}}

    def call_them(request):
        lookup, where, fail = request.tools[4:]
        calls = Call(lookup, {"key": "a"}), Call(lookup, {"key": "b"}), Call(where), Call(fail)
        return Reply(*calls)

    trial = run(
        server,
        call_them,
        DONE,
        environment={"commands": ["mkdir sub"], "mcpServers": {"my.db": stdio_server(cwd="sub")}},
        simulation={"tool_overrides": {"my.db-lookup": {"patterns": [scripted]}}},
    )
    assert all(name.replace("-", "_").isidentifier() for name in server.requests[0].tools)
    assert [(call.tool_name, call.simulated) for call in data(trial, "tool_call")[:2]] == [
        ("my.db-lookup", None),
        ("my.db-lookup", True),
    ]
    real, played, where, fail = data(trial, "tool_result")
    assert (real.result, played.result["structuredContent"]) == ("value of a", {"n": 1})
    assert where.result.endswith("/sub") and not fail.success
    assert server.requests[1].tool_results[1] == '{"n": 1}'


SDK_SERVER = """
import os
from mcp.server.mcpserver import MCPServer

server = MCPServer("sums")

@server.tool()
def add(a: int, b: int) -> int:
    return a + b

@server.tool()
def crash() -> str:
    os._exit(1)

"""


def test_a_server_on_the_sdk_that_dies_midway(server):
    sums = {"type": "stdio", "command": sys.executable, "args": ["-c", SDK_SERVER + "server.run()"]}
    add = Call("sums-add", {"a": 1, "b": 2})
    added, crashed, after = results(
        server, add, Call("sums-crash"), add, environment={"mcpServers": {"sums": sums}}
    )
    assert added == (True, {"content": "3", "structuredContent": {"result": 3}})
    assert not crashed[0] and not after[0] and 'MCP server "sums" failed' in after[1]


@pytest.mark.parametrize(
    ("kind", "app", "path"), [("sse", "sse_app", "sse"), ("http", "streamable_http_app", "mcp")]
)
def test_a_remote_server_on_the_sdk_that_dies_midway(server, kind, app, path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, number = f"http://127.0.0.1:{listener.getsockname()[1]}/{path}", listener.fileno()
        code = f"{SDK_SERVER}import uvicorn; uvicorn.run(server.{app}(), fd={number})"
        process = subprocess.Popen([sys.executable, "-c", code], pass_fds=[number])
    try:
        add = Call("sums-add", {"a": 1, "b": 2})
        environment = {"mcpServers": {"sums": {"type": kind, "url": url}}}
        outcomes = results(server, add, Call("sums-crash"), add, environment=environment)
    finally:
        process.kill()
        process.wait()
    assert [ok for ok, _ in outcomes] == [True, False, False]


UNRULY_SERVER = """
import json, sys
print("Listening...\\n\\nReady", flush=True)
results = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "s", "version": "1"},
        "instructions": "Ids start with Z.",
    },
    "tools/list": {"tools": [{"name": "look", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": []},
}
for asked in map(json.loads, sys.stdin):
    if "id" in asked:
        found = results.get(asked["method"])
        said = {"result": found} if found else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **said}), flush=True)
    if asked["method"] == "tools/call":
        open("pid", "w").write(str(__import__("os").getpid()))
        sys.exit("the database is gone")
"""


def run_cli(folder, provider, **spec):
    executor = {"name": "api", "config": {"provider": provider}}
    spec = {"name": "e", "defaults": {"model": "m", "executor": executor}, **spec}
    (folder / "eval.yaml").write_text(
        json.dumps({"stimuli": [{"name": "a", "prompt": "Go"}]} | spec)
    )
    argv = [sys.executable, "-m", "trialrun", "eval", "-e", "eval.yaml"]
    done = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_a_servers_instructions_stray_output_and_last_words(server, tmp_path):
    gone = bash("until [ -s pid ] && ! kill -0 $(cat pid); do sleep 0.1; done; sleep 0.5")
    server.script("", Reply(Call("s-look"), gone), DONE)
    servers = {"s": {"type": "stdio", "command": sys.executable, "args": ["-c", UNRULY_SERVER]}}
    _, printed = run_cli(tmp_path, block(server), agent_environment={"mcpServers": servers})
    assert "Ids start with Z." in server.requests[0].conversation[0][1]
    assert printed.count("to stdout") == 1 and "Listening..." in printed
    assert "the database is gone" in printed and "Traceback" not in printed


PROVIDER = """
import asyncio, warnings
from trialrun_core.judge import ModelReply

class House:
    name = "house"

    def add_user(self, text, media=()): ...

    async def complete(self):
        asyncio.get_running_loop().call_soon(int, "a library's traceback")
        warnings.warn("a library's warning")
        await asyncio.sleep(0)
        return ModelReply(text="From the house.")

    async def ask(self, ctx):
        await ctx.converse(self)

def register_providers(registry):
    registry.register(House())
"""


def test_any_provider_plugin_serves_it_and_libraries_stay_quiet(tmp_path):
    (tmp_path / "house.py").write_text(PROVIDER)
    (tmp_path / ".trialrun.yaml").write_text("plugins: {provider: [./house.py]}")
    graders = [{"type": "output-contains", "config": {"substring": "From the house."}}]
    stimuli = [{"name": "a", "prompt": "Go", "graders": graders}]
    code, printed = run_cli(
        tmp_path, {"type": "house", "baseUrl": "http://localhost"}, stimuli=stimuli
    )
    assert code == 0 and "library's" not in printed, printed


@pytest.mark.parametrize("kind", ["stdio", "http", "sse"])
def test_a_server_that_cannot_start_says_why_and_costs_nothing(server, kind):
    entry = {"command": "sh", "args": ["-c", "echo no database >&2"]}
    entry = entry if kind == "stdio" else {"url": f"{server.url}/nothing"}
    servers = {"good": stdio_server(), "db": {"type": kind, **entry}}
    trial = run(server, DONE, environment={"mcpServers": servers})
    assert (trial.blame, server.requests) == ("setup", [])
    assert 'MCP server "db" failed to start' in trial.error
    assert kind != "stdio" or "it printed: no database" in trial.error


def test_an_attachment_that_cannot_be_shown_can_be_read_by_shell(server, tmp_path):
    (tmp_path / "data.bin").write_bytes(b"\0\xffpayload")

    def read_it(request):
        path = request.conversation[-1][1].partition("Attached file: ")[2].splitlines()[0]
        return Reply(bash(f"tail -c 7 {path}"))

    trial = run(server, read_it, DONE, attachments=[str(tmp_path / "data.bin")])
    assert data(trial, "tool_result")[0].result == "payload"


@pytest.mark.parametrize(
    ("model", "maker", "api"),
    [("claude-x", "ANTHROPIC", "messages"), ("x", "OPENAI", "completions")],
)
def test_without_a_block_the_makers_variables_are_used(server, monkeypatch, model, maker, api):
    monkeypatch.setenv(f"{maker}_BASE_URL", f"{server.url}/v1")
    trial = execute("api", prompt="Go.", model=model)
    assert trial.blame == "setup" and f"export {maker}_API_KEY" in trial.error
    monkeypatch.setenv(f"{maker}_API_KEY", "made-up")
    server.script("", DONE)
    assert execute("api", prompt="Go.", model=model).trajectory.output == "Done."
    assert [request.api for request in server.requests] == [api]


def test_it_needs_a_model_and_a_known_provider_type(server):
    trial = execute("api", prompt="Go.", config={"provider": block(server)})
    assert trial.blame == "setup" and "--model" in trial.error
    with pytest.raises(TrialrunError, match='provider "other"'):
        execute("api", prompt="Go.", model="m", config={"provider": block(server, type="other")})
