"""What is particular to ACP. test_contract.py has what every agent must do, on OpenCode."""

import json
import sys

import pytest
from pydantic import ValidationError

from support.agents import skill_md
from support.mcp_server import McpHttpServer, stdio_server
from support.model_server import Call, Fail, Reply, Tokens
from support.profiles.copilot_sdk import COPILOT_ENV
from trialrun_executor_acp.config import AcpConfig

PROFILE = "acp"
real = pytest.mark.real


def usage(run):
    return run.trial["trajectory"]["metrics"]["tokenUsage"]


def copilot(bench):
    """A second real agent, whose habits differ from OpenCode's in most ways."""
    env = {**COPILOT_ENV, "COPILOT_PROVIDER_BASE_URL": f"{bench.model.url}/v1"}
    env["COPILOT_MODEL"] = bench.profile.model
    return {"command": "copilot --acp --no-auto-update --model {model}", "env": env}


@real
def test_copilot_over_acp(bench):
    bench.write("greet/SKILL.md", skill_md("greet", "Greets.", "Say hello."))
    task = {
        "description": "Get help",
        "prompt": "Look",
        "agent_type": "general-purpose",
        "name": "a",
    }
    bench.model.script(
        "First",
        Reply(Call("skill", {"skill": "greet"})),
        Reply(bench.profile.shell("exit 3")),
        Reply(Call("task", task)),
        Reply("One."),
    )
    bench.model.script("Look", Reply(bench.profile.shell("echo inner")), Reply("Seen."))
    bench.model.script("Second", Reply("Two.", tokens=Tokens(50, 5, cached=20)))
    stimulus = {"turns": ["First", "Second"], "agent_environment": {"skills": ["greet"]}}
    run = bench.eval(stimulus, config=copilot(bench))
    assert run.exit_code == 0, run.printed
    calls = [("agentId" in event, event["data"]["kind"]) for event in run.events("tool_call")]
    assert calls == [(False, "skill"), (False, "shell"), (False, "other"), (True, "shell")]
    assert [result["success"] for result in run.data("tool_result")] == [True, False, True, True]
    assert [skill["name"] for skill in run.data("skill_activation")] == ["greet"]
    counts = [usage(run).get(key) for key in ("inputTokens", "outputTokens", "cacheReadTokens")]
    assert counts == [650, 65, 20]
    assert not usage(run).get("partial")
    assert run.trial["trajectory"]["output"] == "Two."


@real
def test_an_agent_that_drops_a_stdio_server_cannot_pass_even_when_stopped_early(bench):
    bench.model.script("Go", Reply(bench.profile.shell("true")), Reply("Done."))
    servers = {"mcpServers": {"db": stdio_server()}}
    stimulus = {"prompt": "Go", "agent_environment": servers, "stop_when": {"tool_calls": 1}}
    run = bench.eval(stimulus, config=copilot(bench))
    assert 'never started the MCP server "db"' in run.trial["error"]


@real
def test_a_failure_that_copilot_words_as_an_answer_is_an_error(bench):
    bench.model.script("Go", Fail(400, "no such model"))
    assert "no such model" in bench.eval({"prompt": "Go"}, config=copilot(bench)).trial["error"]


@real
def test_opencode_keeps_its_login_and_a_hidden_subagent_proves_no_absence(bench):
    login = {"scripted": {"type": "api", "key": "made-up-stored-key"}}
    bench.write(".local/share/opencode/auth.json", json.dumps(login), under=bench.home)
    config = bench.profile.config(bench.model.url)
    settings = json.loads(config["env"]["OPENCODE_CONFIG_CONTENT"])
    del settings["provider"]["scripted"]["options"]["apiKey"]
    config["env"]["OPENCODE_CONFIG_CONTENT"] = json.dumps(settings)
    task = Call("task", {"description": "Help", "prompt": "Look", "subagent_type": "general"})
    bench.model.script("Delegate", Reply(task), Reply("Done."))
    bench.model.script("Look", Reply("Seen."))
    graders = [{"type": "tool-calls", "config": {"disallowed": ["bash"]}}]
    run = bench.eval({"prompt": "Delegate", "graders": graders}, config=config, model=None)
    assert run.trial["gradeResult"]["details"][0]["status"] == "error"
    assert bench.model.requests[-1].headers["authorization"] == "Bearer made-up-stored-key"
    assert run.trial["trajectory"]["metadata"]["model"] == "scripted/other-model"
    assert "did not report what its subagent did" in run.printed


# The protocol allows more than any one installed agent does, so this one follows a script.
AGENT = """
import json, sys
script = json.load(open(sys.argv[1]))
def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
for request in map(json.loads, sys.stdin):
    match request.get("method"):
        case "initialize":
            send(id=request["id"], result={"protocolVersion": 1, **script["hello"]})
        case "session/new":
            send(id=request["id"], **script["session"])
        case "session/prompt":
            for step in script["turns"].pop(0):
                if isinstance(step, list):
                    print(*step, flush=True)
                elif isinstance(step, str):
                    sys.exit(step)
                elif "requestedSchema" in step:
                    params = {"sessionId": "main", "mode": "form", **step}
                    send(id="form", method="elicitation/create", params=params)
                    print(next(sys.stdin), end="", file=open("forms.jsonl", "a"), flush=True)
                elif "sessionUpdate" in step:
                    params = {"sessionId": step.pop("in", "main"), "update": step}
                    send(method="session/update", params=params)
                else:
                    send(id=request["id"], **step)
"""


def end(reason="end_turn", **usage):
    return {"result": {"stopReason": reason, **({"usage": usage} if usage else {})}}


def say(text, **more):
    return {
        "sessionUpdate": "agent_message_chunk",
        "content": {"type": "text", "text": text},
        **more,
    }


def call(call_id, **fields):
    return {"sessionUpdate": "tool_call", "toolCallId": call_id, "title": "Doing it", **fields}


def update(call_id, status, **fields):
    return {"sessionUpdate": "tool_call_update", "toolCallId": call_id, "status": status, **fields}


def play(bench, *turns, hello=None, session=None, stimulus=None, config=None, **defaults):
    session = session or {"result": {"sessionId": "main"}}
    bench.write("agent.py", AGENT)
    bench.write(
        "script.json", json.dumps({"hello": hello or {}, "session": session, "turns": turns})
    )
    run = bench.eval(
        {"turns": ["Go"] * (len(turns) or 1), **(stimulus or {})},
        config={"command": [sys.executable, "./agent.py", "./script.json"], **(config or {})},
        flags=["--max-retries", "0"],
        **{"model": None, **defaults},
    )
    assert "Traceback" not in run.printed
    return run


def test_the_simulated_user_fills_in_forms(bench):
    colour = {"type": "string", "oneOf": [{"const": "b", "title": "Blue"}], "title": "Colour"}
    sizes = {"type": "array", "items": {"type": "string", "enum": ["S", "M", "L"]}}
    fields = {
        "c": colour,
        "sizes": sizes,
        "count": {"type": "integer"},
        "gift": {"type": "boolean"},
    }
    unknown = {"properties": {"pin": {"type": "string"}}, "required": ["pin"]}
    turn = [
        {"message": "Your order", "requestedSchema": {"properties": fields}},
        {"message": "Log in", "requestedSchema": unknown},
        say("Ordered."),
        end(),
    ]
    said = {"Colour": "blue", "sizes": "S, l", "count": "3", "gift": "yes"}
    user = {"replies": [{"when": when, "say": text} for when, text in said.items()]}
    run = play(bench, turn, stimulus={"user": user, "artifacts": {"include": ["forms.jsonl"]}})
    assert run.exit_code == 0, run.printed
    [kept] = run.folder.rglob("forms.jsonl")
    content = {"c": "b", "sizes": ["S", "L"], "count": 3, "gift": True}
    results = [json.loads(line)["result"] for line in kept.read_text().splitlines()]
    assert results == [{"action": "accept", "content": content}, {"action": "decline"}]


def test_updates_become_round_trips_calls_and_subagents(bench):
    bench.write("greet/SKILL.md", skill_md("greet", "Greets.", "Say hello."))
    turn = [
        say("Let me "),
        say("look."),
        call("a", kind="execute"),
        call("b", kind="read", name="cat", locations=[{"path": "/x/greet/SKILL.md"}]),
        update("a", "in_progress", rawInput={"command": ["sh", "-c", "exit 2"]}),
        update("a", "completed", rawOutput={"exit_code": 2}),
        update("b", "completed"),
        {"sessionUpdate": "of_a_later_version"},
        call("a", name="spawn"),
        {"sessionUpdate": "subagent_update", "sessionId": "child", "title": "explorer"},
        say("Inner.", **{"in": "child"}),
        update("a", "failed"),
        update("a", "failed"),
        say("Done."),
        end(),
    ]
    run = play(bench, turn, stimulus={"agent_environment": {"skills": ["greet"]}})
    assert [event["type"] for event in run.events() if "agentId" not in event] == [
        *("user_message", "turn_start", "assistant_message", "tool_call", "tool_result"),
        *("tool_call", "tool_result", "skill_activation", "turn_end"),
        *("turn_start", "tool_call", "tool_result", "turn_end"),
        *("turn_start", "assistant_message", "turn_end"),
    ]
    said = [(e.get("agentId"), e["data"]["content"]) for e in run.events("assistant_message")]
    assert said == [(None, "Let me look."), ("explorer", "Inner."), (None, "Done.")]
    shell, read, _ = run.data("tool_call")
    assert (shell["kind"], shell["arguments"]) == ("shell", {"command": "sh -c 'exit 2'"})
    assert (read["toolName"], read["kind"]) == ("cat", "read")
    assert [result["success"] for result in run.data("tool_result")] == [False, True, False]
    assert 'did not list the skill "greet"' in run.printed


def test_session_totals_are_counted_once_with_cached_and_reasoning_tokens(bench):
    def turn(dollars, times):
        cost = {"amount": dollars, "currency": "USD"}
        counts = {"inputTokens": 60, "cachedReadTokens": 40, "outputTokens": 7, "thoughtTokens": 3}
        totals = {key: count * times for key, count in {**counts, "totalTokens": 110}.items()}
        spent = {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": cost}
        return [say("Hi."), spent, end(**totals)]

    spent = usage(play(bench, turn(0.25, 1), turn(0.75, 3)))
    assert (spent["inputTokens"], spent["cacheReadTokens"], spent["outputTokens"]) == (300, 120, 30)
    assert (spent["costUsd"], spent["partial"]) == (0.75, True)


def test_an_agent_that_exits_keeps_its_unfinished_call_and_last_words(bench):
    run = play(bench, [call("a", kind="execute", rawInput={"command": "rm -r x"}), "out of memory"])
    assert "the agent exited before it answered: out of memory" in run.trial["error"]
    assert run.data("tool_call")[0]["arguments"] == {"command": "rm -r x"}


@pytest.mark.parametrize(
    ("step", "cut"),
    [
        (["Welcome!"], False),
        (['{"jsonrpc": "2.0", "method": "session/upd'], True),
        (call("a", rawInput={"subagent_type": "general"}), True),
    ],
)
def test_a_torn_message_or_an_unseen_subagent_is_declared(bench, step, cut):
    trajectory = play(bench, [step, say("Done."), end()]).trial["trajectory"]
    assert ("events" in trajectory.get("alterations", {}).get("cut", ())) is cut


@pytest.mark.parametrize(
    ("turn", "words"),
    [
        ([{"sessionUpdate": "tool_call"}, end()], "not valid ACP"),
        ([{"result": {}}], "not valid ACP"),
        ([end("cancelled")], "cancelled its turn"),
    ],
)
def test_a_broken_turn_is_an_error(bench, turn, words):
    assert words in play(bench, turn).trial["error"]


MODELS = {
    "id": "m",
    "name": "Model",
    "category": "model",
    "type": "select",
    "currentValue": "a/x",
    "options": [{"value": value, "name": value} for value in ("a/x", "b/x")],
}
WITH_MODELS = {"result": {"sessionId": "main", "configOptions": [MODELS]}}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": "x"}, "does not offer a choice of model"),
        ({"model": "x", "session": WITH_MODELS}, "choose from: a/x, b/x"),
        ({"reasoning_effort": "high"}, "does not offer a choice of reasoning effort"),
        ({"session": {"error": {"code": -32000, "message": "Who?"}}}, "needs a login: Who?"),
        ({"config": {"command": "no-such-agent"}}, 'cannot find the ACP agent "no-such-agent"'),
        ({"config": {"command": "true"}}, "does config.command start its ACP mode?"),
        ({"config": {"login_files": ["~/.agent/key"]}}, ".agent/key, which is missing"),
    ],
)
def test_what_the_agent_cannot_do_is_found_before_any_prompt(bench, options, words):
    assert words in play(bench, **options).trial["error"]


def test_parallel_trials_renew_an_expired_login_once(bench):
    name = ".local/share/opencode/auth.json"
    stored = bench.write(name, '{"work": {"type": "oauth", "expires": 1}}', under=bench.home)
    renew = f"""
            import os, time
            path = os.path.expanduser("~/{name}")
            if json.load(open(path))["work"]["expires"] == 1:
                print(file=open({str(bench.root / "sent")!r}, "a"))
                time.sleep(1)  # Room for a race.
                json.dump({{"work": {{"type": "oauth", "expires": 9e12}}}}, open(path, "w"))"""
    bench.write("agent.py", AGENT.replace('"session/prompt":', f'"session/prompt":{renew}'))
    models = MODELS | {"currentValue": "work/m"}
    session = {"result": {"sessionId": "main", "configOptions": [models]}}
    script = {"hello": {}, "session": session, "turns": [[say("Hi."), end()]]}
    bench.write("script.json", json.dumps(script))
    config = {"command": [sys.executable, "./agent.py", "./script.json"], "login_files": [name]}
    run = bench.eval({"prompt": "Go"}, config=config, model=None, runs=3)
    assert run.exit_code == 0, run.printed
    assert (bench.root / "sent").read_text() == "\n"
    assert json.loads(stored.read_text())["work"]["expires"] == 9e12


def test_a_remote_server_must_be_supported_and_reachable(bench):
    def error(url, **options):
        servers = {"mcpServers": {"db": {"type": "http", "url": url}}}
        return play(bench, stimulus={"agent_environment": servers}, **options).trial["error"]

    with McpHttpServer() as server:
        assert "takes no http MCP servers" in error(server.url)
    hello = {"agentCapabilities": {"mcpCapabilities": {"http": True}}}
    assert 'MCP server "db" did not start' in error(server.url, hello=hello)


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"command": ""},
        {"command": "agent 'open"},
        {"command": ["agent", 1]},
        {"command": "agent", "skills_dir": "../skills"},
        {"command": "agent", "login_files": ["/etc/key"]},
    ],
)
def test_a_bad_config_is_refused(config):
    with pytest.raises(ValidationError):
        AcpConfig.model_validate(config)
