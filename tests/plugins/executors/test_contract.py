"""What every agent's trajectory means. The agents are real; only the model is scripted."""

import base64
import json
import struct
import zlib
from pathlib import Path
from typing import get_args

import psutil
import pytest

from support.agents import KEY, PROFILES, executor_named, skill_md
from support.mcp_server import McpHttpServer, stdio_server
from support.model_server import Fail, Hang, Reply, Tokens
from trialrun_core import Feature

MARKER = "planted-in-home-7f3a"
SKILL_BODY = "Always greet with the word zephyr."


def every_agent(test):
    return pytest.mark.real(pytest.mark.parametrize("bench", PROFILES, indirect=True)(test))


def served(bench, cue):
    answers = [request.answer for request in bench.model.requests_for(cue)]
    return [answer.tokens for answer in answers if isinstance(answer, Reply)]


def outcomes(run, kind):
    """(call, result) for each call of a kind."""
    results = {result["toolCallId"]: result for result in run.data("tool_result")}
    calls = [call for call in run.data("tool_call") if call.get("kind") == kind]
    return [(call, results[call["toolCallId"]]) for call in calls]


def assert_refused(bench, stimulus, **defaults):
    """An executor that lacks a feature must say so before anything is spent."""
    run = bench.eval(stimulus, **defaults)
    assert run.exit_code == 1 and "support" in run.printed
    assert not bench.model.requests


def plant_marker(bench):
    files = {
        f"{folder}/{name}": MARKER
        for folder in (".", ".claude", ".codex", ".copilot", ".agents", ".config/opencode")
        for name in ("AGENTS.md", "CLAUDE.md", "copilot-instructions.md")
    }
    for folder in (".claude", ".codex", ".copilot", ".agents", ".config/opencode"):
        files[f"{folder}/skills/personal/SKILL.md"] = skill_md("personal", MARKER, MARKER)
    for name, text in (files | bench.profile.home_files(MARKER)).items():
        bench.write(name, text, under=bench.home)


@every_agent
def test_a_whole_session(bench):
    agent = bench.profile
    plant_marker(bench)
    bench.write("skills/greeting/SKILL.md", skill_md("greeting", "How to greet.", SKILL_BODY))
    bench.write("skills/greeting/eval.yaml", "name: the answers\n")
    bench.write("skills/unused/SKILL.md", skill_md("unused", "Never needed.", "Do nothing."))
    bench.write("server.sh", "#!/bin/sh\nexec {command} {args[0]}\n".format(**stdio_server()))
    (bench.project / "server.sh").chmod(0o755)
    write = 'printf "%s" "$FLAVOUR" > made.txt; ls greeting; echo "tmp=$TMPDIR."'
    bench.model.script(
        "First task",
        Reply("On it.", agent.shell(write), tokens=Tokens(1000, 11, cached=0)),
        Reply(agent.shell("echo about to fail; exit 3"), tokens=Tokens(1200, 13, cached=900)),
        lambda request: Reply(agent.skill("greeting", request), tokens=Tokens(1400, 17, 1100)),
        Reply(agent.mcp("kv", "lookup", {"key": "colour"}), tokens=Tokens(1600, 19, 1300)),
        Reply(agent.mcp("kv", "fail", {}), tokens=Tokens(1700, 21, 1400)),
        Reply("First answer.", tokens=Tokens(1800, 23, cached=1500)),
    )
    bench.model.script(
        "Second task",
        Reply(agent.shell("echo later > second.txt"), tokens=Tokens(2000, 29, cached=1700)),
        Reply("Second answer.", tokens=Tokens(2200, 31, cached=1900)),
    )
    server = {"type": "stdio", "command": "./server.sh", "env": {"MCP_SUFFIX": " is teal"}}
    calls = [
        {"kind": "shell", "command": "made.txt"},
        {"kind": "skill"},
        {"kind": "mcp", "name": "lookup", "args": {"key": "colour"}},
    ]
    run = bench.eval(
        {
            "turns": ["First task", "Second task"],
            "agent_environment": {
                "skills": ["skills/greeting", "skills/unused"],
                "mcpServers": {"kv": server},
                "env": {"FLAVOUR": "vanilla"},
            },
            "graders": [
                {"type": "completed"},
                {"type": "file-contains", "config": {"path": "made.txt", "value": "vanilla"}},
                {
                    "type": "skill-invocation",
                    "config": {"required": ["greeting"], "disallowed": ["unused"]},
                },
                {"type": "tool-calls", "config": {"sequence": calls}},
                {"type": "output-contains", "turn": 0, "config": {"substring": "First answer."}},
                {"type": "diff-contains", "turn": 1, "config": {"value": "+later"}},
            ],
        }
    )
    assert run.exit_code == 0, run.printed
    trajectory = run.trial["trajectory"]
    assert trajectory["output"] == "Second answer."
    assert [message["content"] for message in run.data("user_message")] == [
        "First task",
        "Second task",
    ]

    # Tools.
    wrote, failed, _ = outcomes(run, "shell")
    assert wrote[0]["arguments"]["command"] == write
    assert wrote[0]["toolName"] == agent.shell("").name or agent.executor == "acp"
    assert wrote[1]["success"] and "SKILL.md" in str(wrote[1]["result"])
    assert "eval.yaml" not in str(wrote[1]["result"])
    # A longer one than macOS gives would leave no room for the name of a socket.
    assert f"tmp={bench.root / 'tmp'}." in str(wrote[1]["result"])
    assert "about to fail" in str(failed[1]["result"])
    assert failed[1]["success"] is not agent.reports_failed_shell
    (_, found), (_, broke) = outcomes(run, "mcp")
    assert found["success"] and "value of colour is teal" in str(found["result"])
    assert not broke["success"]

    # A skill is offered, and its body is sent only once the model asks for it.
    first, *_, last = bench.model.requests_for("First task")
    assert "How to greet." in first.text and SKILL_BODY not in first.text
    assert SKILL_BODY in last.text
    assert [skill["name"] for skill in run.data("skill_activation")] == ["greeting"]
    assert sorted(trajectory["metadata"]["skillsLoaded"]) == ["greeting", "unused"]

    # The model, the key and the history.
    assert first.body["model"] == agent.model
    assert any(KEY in value for value in first.headers.values())
    assert "First answer." in bench.model.requests_for("Second task")[0].text
    assert bench.model.tunnels == [], "the agent called a host that nobody configured"

    # Tokens and round trips.
    turns = [served(bench, "First task"), served(bench, "Second task")]
    assert [len(turn) for turn in turns] == [6, 2]
    reported, usage = agent.reported(turns), trajectory["metrics"]["tokenUsage"]
    assert usage["inputTokens"] == sum(tokens.input for tokens in reported)
    assert usage["outputTokens"] == sum(tokens.output for tokens in reported)
    assert usage["cacheReadTokens"] == sum(tokens.cached for tokens in reported)
    assert usage.get("partial", False) is agent.partial_usage
    assert "costUsd" not in usage, "a made-up model has no price"
    if not agent.partial_usage:
        assert usage["totalTokens"] == 13_064
        assert usage["callCount"] == trajectory["metrics"]["turnCount"] == 8
        assert len(run.events("turn_start")) == 8

    # Nothing came in from HOME, and nothing but the agent's work is in the workspace.
    assert not [request for request in bench.model.requests if MARKER in request.text]
    folder = run.folder / run.trial["trialDir"]
    patch = (folder / "workspace.patch").read_text().splitlines()
    assert [line.split()[-1] for line in patch if line.startswith("diff ")] == [
        "b/made.txt",
        "b/second.txt",
    ]
    if agent.executor != "api":  # Its trajectory is its native log.
        log = (folder / "events.jsonl").read_bytes().splitlines()
        assert "Second answer." in str([json.loads(line) for line in log])
    stored = [path for path in run.folder.rglob("*") if path.is_file()]
    assert not [path for path in stored if KEY.encode() in path.read_bytes()]


@every_agent
def test_a_rate_limit_is_retried(bench):
    """The limit lasts for the whole first attempt, however often the agent itself retries."""
    attempts = bench.root / "attempts"

    def second_step(request):
        if attempts.read_text() == "x":
            return Fail(429, "Rate limit reached for requests", retry_after=1)
        return Reply("Got through.")

    bench.model.script("Try", Reply(bench.profile.shell(f"printf x >> {attempts}")), second_step)
    run = bench.eval({"prompt": "Try"})
    assert run.exit_code == 0, run.printed
    assert attempts.read_text() == "xx"
    assert run.trial["trajectory"]["output"] == "Got through."


@every_agent
def test_a_refused_request_is_final(bench):
    attempts = bench.root / "attempts"
    shell = bench.profile.shell(f"printf x >> {attempts}")
    bench.model.script("Try", Reply(shell), Fail(400, "that will never work"))
    run = bench.eval({"prompt": "Try"})
    assert run.exit_code == 1
    assert (run.trial["status"], run.trial["blame"]) == ("error", "agent")
    assert "that will never work" in run.trial["error"]
    assert attempts.read_text() == "x"
    assert "Traceback" not in run.printed


@every_agent
def test_a_timeout_keeps_the_evidence_and_ends_the_agent(bench):
    shell = bench.profile.shell("echo early > early.txt")
    bench.model.script("Stall", Reply(shell), Hang())
    # A loaded machine may not get the agent as far as the stall in the shorter time.
    for timeout in ("6s", "20s", "90s"):
        run = bench.eval({"prompt": "Stall"}, timeout=timeout)
        if any(isinstance(request.answer, Hang) for request in bench.model.requests):
            break
    assert run.exit_code == 1
    assert (run.trial["status"], run.trial["blame"]) == ("error", "timeout")
    assert run.trial["attempts"] == 1
    assert len(outcomes(run, "shell")) == 1
    assert "+early" in (run.folder / run.trial["trialDir"] / "workspace.patch").read_text()
    left = [p for p in psutil.process_iter(["cwd"]) if str(bench.root) in (p.info["cwd"] or "")]
    assert not left
    assert "Traceback" not in run.printed


@every_agent
def test_stop_when_a_skill_is_loaded(bench):
    bench.write("skills/greeting/SKILL.md", skill_md("greeting", "How to greet.", SKILL_BODY))
    bench.model.script(
        "Greet", lambda request: Reply(bench.profile.skill("greeting", request)), Hang()
    )
    run = bench.eval(
        {
            "prompt": "Greet",
            "agent_environment": {"skills": ["skills/greeting"]},
            "stop_when": {"skill": "greeting"},
            "graders": [{"type": "skill-invocation", "config": {"required": ["greeting"]}}],
        }
    )
    assert run.exit_code == 0, run.printed
    assert run.trial["trajectory"]["endReason"] == "stop_condition"
    assert len(outcomes(run, "skill")) == 1
    if not bench.profile.partial_usage:
        assert run.trial["trajectory"]["metrics"]["tokenUsage"]["totalTokens"] == 110


@every_agent
def test_a_server_that_fails_to_start_is_a_setup_error(bench):
    bench.model.script("Use it", Reply("There is no such tool."))
    server = {"type": "stdio", "command": "sh", "args": ["-c", "echo no database >&2; exit 1"]}
    run = bench.eval({"prompt": "Use it", "agent_environment": {"mcpServers": {"broken": server}}})
    if not bench.profile.reports_failed_mcp_start:
        assert run.trial["status"] == "success"
        return
    assert (run.exit_code, run.trial["status"], run.trial["blame"]) == (1, "error", "setup")
    assert "broken" in run.trial["error"]
    assert not bench.model.requests_for("Use it")


def png():
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 64, 64, 8, 0, 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress((b"\0" + bytes(range(64))) * 64))
    return b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b"")


@every_agent
def test_attachments_and_an_http_server(bench):
    bench.write("notes.txt", "The password is swordfish.")
    bench.write("chart.png", png())
    call = bench.profile.mcp("web", "lookup", {"key": "size"})
    bench.model.script("Look", Reply(call), Reply("Seen."))
    with McpHttpServer() as web:
        server = {"type": "http", "url": web.url, "headers": {"X-Suffix": "=large"}}
        stimulus = {
            "prompt": "Look",
            "attachments": ["notes.txt", "chart.png"],
            "agent_environment": {"mcpServers": {"web": server}},
        }
        if not bench.supports("attachments", "mcp-http"):
            assert_refused(bench, stimulus)
            return
        run = bench.eval(stimulus)
    assert run.exit_code == 0, run.printed
    first, second = bench.model.requests_for("Look")
    # An agent may show a text file, or say where it is.
    assert "swordfish" in first.text or "/notes.txt" in first.text
    assert base64.b64encode(png()[:6]).decode() in first.text
    assert "value of size=large" in second.tool_results[-1]
    assert [call["arguments"] for call in web.calls] == [{"key": "size"}]


@every_agent
def test_reasoning_effort(bench):
    bench.model.script("Think", Reply("Thought."))
    defaults = {"reasoning_effort": "low", "model": bench.profile.reasoning_model}
    if not bench.supports("reasoning-effort"):
        assert_refused(bench, {"prompt": "Think"}, **defaults)
        return
    run = bench.eval({"prompt": "Think"}, **defaults)
    assert run.exit_code == 0, run.printed
    assert 'effort": "low"' in bench.model.requests_for("Think")[0].text


@every_agent
def test_simulation(bench):
    agent = bench.profile
    bench.model.script(
        "Deploy",
        Reply(agent.shell("touch really-ran; deploy --prod")),
        Reply(agent.shell("touch really-ran; rollback")),
        Reply(agent.shell("echo true > real.txt")),
        Reply(agent.mcp("web", "lookup", {"key": "faked"})),
        Reply(agent.mcp("web", "lookup", {"key": "real"})),
        Reply("Still going.", agent.shell("true")),
        Reply(agent.shell("true")),
        Hang(),
    )
    shell = [
        {"match": "deploy", "output": "It's $LIVE"},
        {"match": "rollback", "output": "no way back", "is_error": True},
    ]
    overrides = {"bash": {"patterns": shell}}
    if relayed := bench.supports("mcp-simulation"):
        overrides["web-lookup"] = {"patterns": [{"args": {"key": "faked"}, "output": "made up"}]}
    with McpHttpServer() as web:
        stimulus = {
            "prompt": "Deploy",
            "agent_environment": {"mcpServers": {"web": {"type": "http", "url": web.url}}},
            "simulation": {"max_iterations": 6, "tool_overrides": overrides},
            "graders": [
                {"type": "file-exists", "config": {"path": "real.txt"}},
                {"type": "file-not-exists", "config": {"path": "really-ran"}},
            ],
        }
        if not bench.supports("simulation"):
            assert_refused(bench, stimulus)
            return
        run = bench.eval(stimulus)
    assert run.exit_code == 0, run.printed
    assert run.trial["trajectory"]["endReason"] == "simulation_cap"
    calls, results = run.data("tool_call")[:5], run.data("tool_result")[:5]
    assert calls[0]["arguments"]["command"] == "touch really-ran; deploy --prod"
    assert [call.get("simulated", False) for call in calls] == [True, True, False, relayed, False]
    assert [result["success"] for result in results] == [True, False, True, True, True]
    seen = bench.model.requests_for("Deploy")[5].tool_results
    assert "It's $LIVE" in seen[0] and "no way back" in seen[1] and "value of real" in seen[4]
    if relayed:
        assert "made up" in seen[3]
        assert [call["arguments"] for call in web.calls] == [{"key": "real"}]


def test_the_manual_lists_what_each_executor_supports():
    page = (Path(__file__).parents[3] / "docs/agents.md").read_text()
    table = page[page.index("| Feature |") :].partition("\n\n")[0].splitlines()
    (_, *names), _, *rows = ([cell.strip(" `") for cell in row.split("|")[1:-1]] for row in table)
    assert [row[0] for row in rows] == list(get_args(Feature))
    assert set(names) == {name.replace("_", "-") for name in PROFILES} | {"command", "mock"}
    for column, name in enumerate(names, 1):
        listed = {row[0] for row in rows if row[column] == "yes"}
        assert listed == set(executor_named(name).supports), name
