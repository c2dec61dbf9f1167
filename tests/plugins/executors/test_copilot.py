"""What is particular to Copilot. test_contract.py has what every agent must do."""

import json
import os
import signal
import subprocess
import sys

import pytest
from pydantic import ValidationError

from support.agents import KEY, skill_md
from support.mcp_server import McpHttpServer, stdio_server
from support.model_server import Call, Fail, Hang, Reply, Tokens
from support.profiles.copilot_sdk import COPILOT_ENV
from trialrun_core import SetupError, TrialrunError
from trialrun_executor_copilot_sdk import install
from trialrun_executor_copilot_sdk.executor import Copilot

PROFILE = "copilot_sdk"
real = pytest.mark.real
read_log = Copilot("copilot-cli").read_log


def bash(command):
    return Call("bash", {"command": command, "description": "Run a command"})


def task(prompt):
    arguments = {"description": "Help", "prompt": prompt, "name": "helper"}
    return Call("task", {**arguments, "agent_type": "general-purpose"})


def usage(run):
    return run.trial["trajectory"]["metrics"]["tokenUsage"]


def outcomes(run):
    return [(result["success"], result["result"]) for result in run.data("tool_result")]


@real
def test_a_subagent_goes_by_its_name_and_its_tokens_count_once(bench):
    bench.model.script("Delegate", Reply(task("Look around")), Reply("All done."))
    inner = Reply(bash("echo inner"), tokens=Tokens(7, 3))
    bench.model.script("Look around", inner, Reply("Seen.", tokens=Tokens(9, 1)))
    grader = {"type": "tool-calls", "config": {"required": ["bash"]}}
    run = bench.eval(
        {"prompt": "Delegate", "graders": [{**grader, "scope": {"agent": "general-purpose"}}]}
    )
    assert run.exit_code == 0, run.printed
    calls = [(event.get("agentId"), event["data"]["toolName"]) for event in run.events("tool_call")]
    assert calls == [(None, "task"), ("general-purpose", "bash")]
    assert run.data("tool_call")[0]["launchedAgentIds"] == ["general-purpose"]
    assert (usage(run)["inputTokens"], usage(run)["outputTokens"]) == (216, 24)
    assert {event["turn"] for event in run.events()} == {0}
    assert run.trial["trajectory"]["output"] == "All done."


@real
@pytest.mark.parametrize(
    ("provider", "suffix", "api", "header"),
    [
        ({"type": "anthropic", "apiKeyEnv": "MODEL_KEY"}, "", "messages", "x-api-key"),
        (
            {"wireApi": "responses", "bearerTokenEnv": "MODEL_KEY"},
            "/v1",
            "responses",
            "authorization",
        ),
    ],
)
def test_the_provider_block_reaches_the_wire(bench, provider, suffix, api, header):
    bench.model.script("Hello", Reply("Hi.", tokens=Tokens(100, 10, cached=40), reasoning="Hm."))
    block = {"baseUrl": bench.model.url + suffix, "wireModel": "deployed", "headers": {"X-A": "b"}}
    run = bench.eval({"prompt": "Hello"}, config={"provider": {**provider, **block}})
    assert run.exit_code == 0, run.printed
    [request] = bench.model.requests
    assert (request.api, request.body["model"], request.headers["x-a"]) == (api, "deployed", "b")
    assert KEY in request.headers[header]
    assert (usage(run)["inputTokens"], usage(run)["cacheReadTokens"]) == (100, 40)
    assert run.data("reasoning") == [{"content": "Hm."}]


@real
def test_compaction_is_a_system_event_and_its_model_call_counts(bench):
    big = Reply(bash("yes word | head -c 15000"), tokens=Tokens(19_000, 10))
    bench.model.script(
        "", *[lambda request: big if len(bench.model.requests) < 6 else Reply("End.")] * 9
    )
    config = bench.profile.config(bench.model.url)
    config["provider"]["maxPromptTokens"] = 20_000
    env = {"EVALUATE_USE_HOST_COPILOT_HOME": "1"}  # To keep the CLI's own log.
    run = bench.eval({"prompt": "Fill the context"}, config=config, env=env)
    assert "compaction" in [notice["eventType"] for notice in run.data("system")], run.printed
    served = [request.answer.tokens for request in bench.model.requests]
    assert usage(run)["inputTokens"] == sum(tokens.input for tokens in served)
    [path] = bench.home.glob(".copilot/session-state/*/events.jsonl")
    logged = [
        e.data for e in read_log({"sessionPath": str(path)}).events if e.type == "token_usage"
    ]
    assert sum(call.input_tokens for call in logged) == usage(run)["inputTokens"]
    assert "out of order" not in run.printed


@real
def test_simulation_of_shell_mcp_and_other_tools(bench):
    bench.model.script(
        "Simulate",
        Reply(bash("touch scripted; deploy")),
        Reply(bash("touch scripted; explode")),
        Reply(bash("echo real")),
        Reply(Call("create", {"path": "new.txt", "file_text": "x"})),
        *(Reply(Call("db-lookup", {"key": key})) for key in ("fake", "bad", "other")),
        Reply(Call("db-fail")),
        Reply(task("Look it up")),
        Reply("Done."),
    )
    bench.model.script("Look it up", Reply(Call("db-lookup", {"key": "fake"})), Reply("Found."))
    awkward = "it's $(touch scripted) `100%`\\n é"
    shell = [
        {"match": "deploy", "output": awkward},
        {"match": "explode", "output": "boom", "is_error": True},
    ]
    lookups = [
        {"args": {"key": "fake"}, "output": "made up", "structured_output": {"n": 1}},
        {"args": {"key": "bad"}, "output": "no such key", "is_error": True},
    ]
    overrides = {
        "shell": {"patterns": shell},
        "create": {"output": "the disk is full", "is_error": True},
        "db-lookup": {"patterns": lookups},
        "db-lokup": "never",
    }
    with McpHttpServer() as server:
        run = bench.eval(
            {
                "prompt": "Simulate",
                "agent_environment": {"mcpServers": {"db": {"type": "http", "url": server.url}}},
                "simulation": {"tool_overrides": overrides},
                "graders": [{"type": "diff-empty"}],
            }
        )
    assert run.exit_code == 0, run.printed
    expected = [
        (True, awkward),
        (False, "boom"),
        (True, "real"),
        (False, "the disk is full"),
        (True, 'made up\n\n{"n":1}'),
        (False, "no such key"),
        (True, "value of other"),
        (False, "it broke"),
        (True, "made up"),
        (True, "Found."),
    ]
    for (success, text), (wanted, part) in zip(outcomes(run), expected, strict=True):
        assert (success, part in text) == (wanted, True), text
    calls = run.data("tool_call")
    assert [i for i, call in enumerate(calls) if call.get("simulated")] == [0, 1, 3, 4, 5, 9]
    assert calls[0]["arguments"]["command"] == "touch scripted; deploy"
    assert {call["kind"] for call in calls if call["toolName"].startswith("db-")} == {"mcp"}
    assert [call["name"] for call in server.calls] == ["lookup", "fail"]
    assert '"db-lokup", which no MCP server offers' in run.printed


@real
def test_only_the_workspaces_own_skills_and_agents_join_the_staged_ones(bench):
    agent = "---\nname: {0}\ndescription: {0}\n---\nHelp."
    for name in ("greet", "personal"):
        text = skill_md(name, "OUTSIDE", "OUTSIDE")
        bench.write(f".agents/skills/{name}/SKILL.md", text, under=bench.root)
    bench.write(".github/agents/a.agent.md", agent.format("OUTSIDE"), under=bench.root)
    bench.write("greet/SKILL.md", skill_md("greet", "Greets.", "STAGED"))
    bench.write("repo/skills/greet/SKILL.md", skill_md("greet", "Greets.", "SHADOW"))
    bench.write("repo/skills/local/SKILL.md", skill_md("local", "Of the project.", "x"))
    bench.write("repo/agents/b.agent.md", agent.format("project-agent"))
    bench.write("repo/copilot-instructions.md", "PROJECT RULES")
    bench.write("AGENTS.md", "OUTSIDE", under=bench.root)
    subprocess.run(["git", "init", "-q", bench.root], env={"PATH": os.defpath}, check=True)
    bench.model.script("Greet", Reply(Call("skill", {"skill": "greet"})), Reply("Done."))
    environment = {"skills": ["greet"], "files": [{"src": "repo", "dest": ".github"}]}
    run = bench.eval(
        {"prompt": "Greet", "agent_environment": environment},
        env={"COPILOT_SKILLS_DIRS": str(bench.root / ".agents/skills")},
    )
    assert sorted(run.trial["trajectory"]["metadata"]["skillsLoaded"]) == ["greet", "local"]
    sent = bench.model.requests[-1].text
    assert [word for word in ("STAGED", "project-agent", "PROJECT RULES") if word not in sent] == []
    assert [word for word in ("OUTSIDE", "SHADOW") if word in sent] == []


@real
def test_vallys_variables_choose_the_home_and_its_settings(bench):
    bench.write(".copilot/copilot-instructions.md", "MY RULES", under=bench.home)
    bench.model.script("Show", Reply(bash('cat "$COPILOT_HOME/settings.json"')), Reply("Done."))
    run = bench.eval({"prompt": "Show"}, env={"COPILOT_HOME_SETTINGS_JSON": '{"theme": "dim"}'})
    assert "dim" in outcomes(run)[0][1]
    assert "MY RULES" not in bench.model.requests[-1].text

    bench.eval({"prompt": "Show"}, env={"EVALUATE_USE_HOST_COPILOT_HOME": "1"})
    assert "MY RULES" in bench.model.requests[-1].text


@real
@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"COPILOT_HOME_SETTINGS_JSON": "[1"}, "must be a JSON object"),
        ({"COPILOT_CLI_PATH": None}, "npm install -g @github/copilot"),
        ({"COPILOT_CLI_PATH": "/bin/false"}, "did not start"),
        ({"MODEL_KEY": None}, "MODEL_KEY"),
    ],
)
def test_a_bad_setup_is_named(bench, env, words):
    run = bench.eval({"prompt": "Hello"}, env={"PATH": str(bench.home) + ":/bin", **env})
    assert words in run.trial["error"]
    assert "Traceback" not in run.printed
    assert not bench.model.requests


@real
def test_without_a_provider_block_a_login_is_needed(bench):
    # Offline, so that nothing is asked of GitHub. The CLI then insists on these two.
    offline = {"COPILOT_PROVIDER_BASE_URL": bench.model.url, "COPILOT_MODEL": "any"}
    run = bench.eval({"prompt": "Hello", "agent_environment": {"env": offline}}, config={})
    assert (run.trial["blame"], "`copilot login`" in run.trial["error"]) == ("setup", True)


@real
def test_a_cli_that_dies_is_an_error_and_not_a_timeout(bench):
    wrapper = bench.write(
        "cli", f'#!/bin/sh\necho $$ >"$CLI_PID"\nexec {COPILOT_ENV["COPILOT_CLI_PATH"]} "$@"\n'
    )
    wrapper.chmod(0o700)

    def crash(_request):
        os.kill(int((bench.root / "pid").read_text()), signal.SIGKILL)
        return Hang()

    bench.model.script("Die", Reply(bash("true")), crash)
    env = {"COPILOT_CLI_PATH": str(wrapper), "CLI_PID": str(bench.root / "pid")}
    run = bench.eval({"prompt": "Die"}, env=env)
    assert "the Copilot CLI ended in mid-turn" in run.trial["error"]
    assert len(run.data("tool_call")) == 1


@real
def test_a_dropped_connection_is_tried_again(bench):
    bench.model.script("Hello", Fail(0, times=6), Reply("Hi."))
    run = bench.eval({"prompt": "Hello"})
    assert (run.exit_code, run.trial["attempts"]) == (0, 2), run.printed


@real
def test_an_event_that_the_sdk_cannot_parse_is_not_lost(bench):
    bench.write(
        "site/sitecustomize.py",
        "from copilot.session_events import AssistantUsageData, ToolExecutionStartData\n"
        "AssistantUsageData.from_dict = ToolExecutionStartData.from_dict = None\n",
    )
    bench.model.script("Push", Reply(bash("echo push --force")), Reply("Done."))
    run = bench.eval({"prompt": "Push"}, env={"PYTHONPATH": str(bench.project / "site")})
    assert [call["arguments"]["command"] for call in run.data("tool_call")] == ["echo push --force"]
    assert usage(run)["totalTokens"] == 220
    assert "recorded out of order" in run.printed


@real
def test_a_log_that_the_cli_wrote_is_graded(bench):
    bench.write(".github/skills/greet/SKILL.md", skill_md("greet", "Greets.", "Say hello."))
    skill = Reply(Call("skill", {"skill": "greet"}))
    steps = skill, skill, Reply(bash("echo no; exit 3")), Reply(task("Look around")), Reply("One.")
    bench.model.script("First", *steps)
    bench.model.script("Look around", Reply("Seen."))
    bench.model.script("Second", Reply("Two.", tokens=Tokens(50, 5, cached=20)))
    env = {
        **COPILOT_ENV,
        "PATH": "/usr/bin:/bin",
        "HOME": str(bench.home),
        "COPILOT_PROVIDER_BASE_URL": f"{bench.model.url}/v1",
        "COPILOT_MODEL": "scripted-model",
    }
    for arguments in (["-p", "First"], ["-p", "Second", "--continue"]):
        command = [env["COPILOT_CLI_PATH"], "--yolo", "--no-auto-update", *arguments]
        subprocess.run(command, cwd=bench.project, env=env, stdin=subprocess.DEVNULL, check=True)
    [path] = bench.home.glob(".copilot/session-state/*/events.jsonl")

    log = read_log({"sessionPath": str(path)})
    assert (log.session_id, log.model) == (path.parent.name, "scripted-model")
    assert (log.work_dir, log.skills_loaded) == (str(bench.project), ["greet"])

    def found(kind):
        return [event for event in log.events if event.type == kind]

    prompts = [(event.turn, event.agent_id, event.data.content) for event in found("user_message")]
    assert prompts == [
        (0, None, "First"),
        (0, "general-purpose", "Look around"),
        (1, None, "Second"),
    ]
    assert [event.data.success for event in found("tool_result")] == [True, True, False, True]
    assert [event.data.content.strip() for event in found("skill_activation")] == ["Say hello."] * 2
    assert sum(event.data.input_tokens for event in found("token_usage")) == 650
    assert len(found("turn_start")) == len(found("turn_end")) == 7

    graders = [
        {"type": "output-contains", "config": {"substring": "Two."}},
        {"type": "skill-invocation", "config": {"required": ["greet"]}},
    ]
    stimulus = {"name": "a", "turns": ["First", "Second"], "graders": graders}
    bench.write("eval.yaml", json.dumps({"name": "log", "stimuli": [stimulus]}))
    graded = subprocess.run(
        [sys.executable, "-m", "trialrun", "grade", "-e", "eval.yaml", "--output", "jsonl"],
        input=json.dumps({"sessionKind": "copilot-cli", "sessionId": log.session_id}),
        cwd=bench.project,
        env=env,
        capture_output=True,
        text=True,
        check=False,
    )
    assert graded.returncode == 0, graded.stderr
    assert json.loads(graded.stdout.splitlines()[0])["gradeResult"]["passed"]


@real
def test_a_trials_native_log_reads_back_as_its_trajectory(bench):
    bench.model.script("Look", Reply("Looking.", Call("db-lookup", {"key": "a"})), Reply("Done."))
    servers = {"mcpServers": {"db": stdio_server()}}
    run = bench.eval({"prompt": "Look", "agent_environment": servers})
    [path] = run.folder.rglob("events.jsonl")

    def essence(events):
        return sorted(
            (e["type"], str(e["data"].get("content")), e["data"].get("kind")) for e in events
        )

    stored = [event.to_dict() for event in read_log({"sessionPath": str(path)}).events]
    assert essence(stored) == essence(run.events())


PROMPT = {"type": "user.message", "data": {"content": "Hi"}}


def write_log(folder, *events, start="", end="\n"):
    path = folder / "events.jsonl"
    lines = [event if isinstance(event, str) else json.dumps(event) for event in events]
    path.write_bytes((start + "".join(line + end for line in lines)).encode())
    return {"sessionPath": str(path)}


def test_a_log_saved_by_windows_reads_the_same(tmp_path):
    events = PROMPT, "", {"type": "assistant.message", "data": {"content": "é"}}
    clean = read_log(write_log(tmp_path, *events))
    assert [event.data.content for event in clean.events] == ["Hi", "é"]
    write_log(tmp_path, *events, start="\ufeff", end="\r\n")
    assert read_log({"sessionPath": str(tmp_path)}) == clean


def test_a_logged_reply_that_was_cut_off_is_an_error_unless_it_was_mended(tmp_path):
    def reply(finish):
        return {"type": "assistant.usage", "data": {"finishReason": finish}}

    events = (PROMPT, reply("length"), PROMPT, reply("length"), reply("stop"))
    log = Copilot("c").read_log(write_log(tmp_path, *events))
    assert [(e.turn, e.data.type) for e in log.events if e.type == "error"] == [(0, "output_limit")]


def test_a_log_without_per_call_usage_gives_its_totals(tmp_path):
    totals = {"m": {"usage": {"inputTokens": 30, "outputTokens": 4, "cacheReadTokens": 9}}}
    ending = {"type": "session.shutdown", "data": {"modelMetrics": totals}}
    usage = read_log(write_log(tmp_path, PROMPT, ending)).events[-1].data
    assert (usage.model, usage.input_tokens, usage.cache_read_tokens) == ("m", 30, 9)


def test_system_events_and_charges_take_vallys_form(tmp_path):
    names = ["model_change", "truncation", "snapshot_rewind", "mode_changed", "task_complete"]
    names += ["handoff", "session_limits_changed"]
    call = {"model": "m", "inputTokens": 1, "outputTokens": 1, "copilotUsage": {"totalNanoAiu": 5}}
    log = read_log(
        write_log(
            tmp_path,
            {"type": "session.start", "data": {"selectedModel": "m"}},
            PROMPT,
            {"type": "user.message", "data": {"content": "Injected", "source": "skill-pdf"}},
            *({"type": f"session.{name}", "data": {}} for name in names),
            {"type": "assistant.usage", "data": call},
            {"type": "assistant.usage", "data": {"model": "m"}},
        )
    )
    assert [e.data.event_type for e in log.events if e.type == "system"] == ["model_set", *names]
    assert {event.turn for event in log.events} == {0}
    charged, unknown = log.events[-2:]
    assert charged.data.cost.to_dict() == {
        "provider": "github-copilot",
        "unit": "nano-aiu",
        "amount": 5,
    }
    assert (charged.data.cost_usd, unknown.type) == (None, "cost_unavailable")


@pytest.mark.parametrize(
    "line", ['{"type": "tool.exec', "[]", '{"type": "tool.execution_start", "data": {}}']
)
def test_a_damaged_log_is_refused_since_it_could_hide_a_call(tmp_path, line):
    with pytest.raises(TrialrunError, match=r"events\.jsonl:2: not a Copilot session event"):
        read_log(write_log(tmp_path, PROMPT, line, PROMPT))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({}, "exactly one of"),
        ({"sessionPath": "a", "sessionId": "b"}, "exactly one of"),
        ({"sessionId": "../b"}, "exactly one of"),
        ({"sessionId": "absent"}, "session-state/absent/events.jsonl: No such file"),
        ({"sessionPath": os.devnull}, "holds no prompt"),
    ],
)
def test_a_session_that_cannot_be_found_is_named(tmp_path, monkeypatch, source, words):
    monkeypatch.setenv("COPILOT_HOME", str(tmp_path))
    with pytest.raises(TrialrunError, match=words):
        read_log(source)


def test_logs_and_requirements_need_no_sdk(tmp_path):
    code = (
        "import sys; from trialrun_executor_copilot_sdk.executor import Copilot; c = Copilot('c');"
        f"c.read_log({write_log(tmp_path, PROMPT)}); c.requirements();"
        "assert 'copilot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], env={"HOME": str(tmp_path)}, check=True)


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A user with an empty environment. Returns their Copilot home."""
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "PATH": str(tmp_path / "bin")})
    (tmp_path / ".copilot").mkdir()
    return tmp_path / ".copilot"


def test_the_login_alone_is_carried_into_a_trials_home(user, tmp_path):
    login = {"lastLoggedInUser": {"host": "https://github.example", "login": "someone"}}
    config = json.dumps({**login, "installedPlugins": ["mine"]}, indent=2)
    (user / "config.json").write_text(f"// This file is managed automatically.\n{config}")
    os.environ.update(COPILOT_GITHUB_TOKEN="made-up", COPILOT_CUSTOM_INSTRUCTIONS_DIRS="/mine")
    env = install.environment(tmp_path / "trial", login=True)
    assert (env["COPILOT_GITHUB_TOKEN"], env["COPILOT_CUSTOM_INSTRUCTIONS_DIRS"]) == (
        "made-up",
        None,
    )
    assert env["COPILOT_HOME"] == str(tmp_path / "trial/home")
    assert json.loads((tmp_path / "trial/home/config.json").read_text()) == login

    (user / "config.json").write_text("{")
    with pytest.raises(SetupError, match="cannot read the Copilot login"):
        install.environment(tmp_path / "other", login=True)


def test_requirements_say_what_is_lacking_and_never_a_token(user, tmp_path):
    assert [(need.met, "copilot" in need.detail) for need in install.requirements()] == [
        (False, True)
    ] * 2
    packages = tmp_path / "lib/node_modules/@github"
    native = packages / "copilot/node_modules/@github/copilot-linux-x64/copilot"
    native.parent.mkdir(parents=True)
    for program in (native, packages / "copilot/npm-loader.js"):
        program.touch(0o700)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/copilot").symlink_to(packages / "copilot/npm-loader.js")
    os.environ["GH_TOKEN"] = "made-up"
    found = [(need.met, need.detail) for need in install.requirements()]
    assert found == [(True, str(native)), (True, "GH_TOKEN is set")]


def test_doctor_asks_gh_for_a_token_and_refuses_a_classic_one(user, tmp_path):
    gh = tmp_path / "bin/gh"
    gh.parent.mkdir()
    gh.touch(0o700)
    for script, met in (("exit 1", False), ("echo ghp_x", False), ("echo gho_x", True)):
        gh.write_text(f"#!/bin/sh\n{script}\n")
        assert install.requirements()[1].met is met
    os.environ["GH_TOKEN"] = "ghp_made_up"
    login = install.requirements()[1]
    assert not login.met and "classic" in login.detail and "made_up" not in login.detail


def test_a_provider_type_that_copilot_lacks_is_refused():
    with pytest.raises(ValidationError, match="must be openai, azure or anthropic"):
        Copilot.Config.model_validate({"provider": {"baseUrl": "http://localhost", "type": "x"}})
