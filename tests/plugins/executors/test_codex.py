"""What is particular to Codex. The rest is in test_contract.py."""

import base64
import json
import os
import subprocess
import time

import pytest
from pydantic import ValidationError

from support.agents import KEY, executor_named, skill_md
from support.mcp_server import stdio_server
from support.model_server import Call, Fail, Hang, Reply, Tokens

PROFILE = "codex"
real = pytest.mark.real
PATCH = "*** Begin Patch\n*** Add File: new.txt\n+hello\n*** End Patch"


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"type": "anthropic"}, 'use "openai" or "azure"'),
        ({"wireApi": "completions"}, "only the Responses API"),
        ({"maxOutputTokens": 10}, "provider.maxOutputTokens"),
    ],
)
def test_a_provider_that_cannot_work_is_refused(keys, complaint):
    config = executor_named("codex").Config
    assert config.model_validate({"provider": {"baseUrl": "http://127.0.0.1"}})
    with pytest.raises(ValidationError, match=complaint):
        config.model_validate({"provider": {"baseUrl": "http://127.0.0.1", **keys}})


def test_doctor_names_the_login_and_not_its_value(tmp_path, monkeypatch):
    for name in list(os.environ):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    cli, login = executor_named("codex").requirements()
    assert cli.met and not login.met and "codex login" in login.detail
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    _, login = executor_named("codex").requirements()
    assert (login.met, login.detail) == (True, "OPENAI_API_KEY")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("auth.json", '{"auth_mode": "apikey", "OPENAI_API_KEY": null}', "codex login"),
        ("auth.json", "", "cannot read the login"),
        ("config.toml", 'model_provider="w"\n[model_providers.w]\nenv_key="W_KEY"', "needs W_KEY"),
    ],
)
def test_doctor_finds_no_login_where_codex_would_not(tmp_path, monkeypatch, name, text, words):
    monkeypatch.setattr(os, "environ", {"CODEX_HOME": str(tmp_path)})
    (tmp_path / name).write_text(text)
    _, login = executor_named("codex").requirements()
    assert not login.met and words in login.detail


def results(run):
    """(name, kind, success) for each call."""
    success = {result["toolCallId"]: result["success"] for result in run.data("tool_result")}
    return [(c["toolName"], c["kind"], success[c["toolCallId"]]) for c in run.data("tool_call")]


@real
def test_calls_inside_a_script_are_recorded(bench):
    """OpenAI's own models reach their tools only through JavaScript."""
    bench.write("skills/greeting/SKILL.md", skill_md("greeting", "How to greet.", "Say zephyr."))
    script = f"""
        text(await tools.exec_command({{cmd: "echo 'a b'; exit 3"}}));
        text(await tools.exec_command({{cmd: "cat greeting/SKILL.md"}}));
        text(await tools.mcp__kv__lookup({{key: "a"}}));
        text(await tools.apply_patch({json.dumps(PATCH)}));
    """
    bench.model.script(
        "Script it",
        Reply(Call("exec", '// @exec: {"yield_time_ms": 90000}\n' + script, freeform=True)),
        Reply(Call("exec", "throw new Error('no')", freeform=True)),
        Reply("Done."),
    )
    environment = {"mcpServers": {"kv": stdio_server()}, "skills": ["skills/greeting"]}
    run = bench.eval({"prompt": "Script it", "agent_environment": environment}, model="gpt-6-sol")
    assert run.exit_code == 0, run.printed
    assert results(run) == [
        ("exec", "other", True),
        ("exec_command", "shell", False),
        ("exec_command", "skill", True),
        ("mcp__kv__lookup", "mcp", True),
        ("apply_patch", "edit", True),
        ("exec", "other", False),
    ]
    assert run.data("tool_call")[1]["arguments"]["command"] == "echo 'a b'; exit 3"
    assert [skill["name"] for skill in run.data("skill_activation")] == ["greeting"]
    assert run.trial["trajectory"]["metrics"]["turnCount"] == 3


@real
def test_slow_and_malformed_calls(bench):
    shell = bench.profile.shell
    slow = "while ! test -e go; do sleep 0.1; done; echo late; touch gone; exit 4"
    bench.model.script(
        "Go",
        Reply(Call("exec_command", {"cmd": slow, "yield_time_ms": 250})),
        Reply(shell("touch go; while ! test -e gone; do sleep 0.1; done; sleep 1")),
        Reply(Call("exec_command", {"cmd": "sleep 600", "yield_time_ms": 250})),
        Reply(Call("exec_command", "{not json"), Call("no_such_tool")),
        Reply(shell("command -v rg && command -v apply_patch && command -v my-tool")),
        Reply("Done."),
    )
    bench.write("bin/my-tool", "").chmod(0o755)
    run = bench.eval({"prompt": "Go"}, env={"PATH": f"{bench.project}/bin:/usr/bin:/bin"})
    assert run.exit_code == 0, run.printed
    assert [success for *_, success in results(run)] == [False, True, True, False, False, True]
    assert "late\n" in [result["result"] for result in run.data("tool_result")]


@real
def test_a_subagent_is_streamed_and_waited_for(bench):
    spawn = Call("spawn_agent", {"message": "Dig in", "agent_type": "explorer"}, "multi_agent_v1")
    bench.model.script(
        "Delegate",
        Reply(spawn, reasoning="Best to hand it on.", tokens=Tokens(1000, 10)),
        Reply("Handed on.", tokens=Tokens(2000, 20)),
    )
    bench.model.script(
        "Dig in",
        Reply(bench.profile.shell("sleep 1"), tokens=Tokens(400, 40)),
        Reply("Nothing there.", tokens=Tokens(500, 50)),
    )
    run = bench.eval({"prompt": "Delegate"})
    assert run.exit_code == 0, run.printed
    assert run.data("reasoning") == [{"content": "Best to hand it on."}]
    assert run.data("tool_call")[0]["launchedAgentIds"] == ["explorer"]
    assert [event["type"] for event in run.events() if event.get("agentId") == "explorer"] == [
        *("turn_start", "tool_call", "token_usage", "tool_result", "turn_end"),
        *("turn_start", "assistant_message", "token_usage", "turn_end"),
    ]
    assert run.trial["trajectory"]["output"] == "Handed on."
    assert run.trial["trajectory"]["metrics"]["tokenUsage"]["totalTokens"] == 4020


@real
def test_a_closed_subagent_is_not_waited_for(bench):
    def close(request):
        agent = json.loads(request.tool_results[-1])["agent_id"]
        return Reply(Call("close_agent", {"target": agent}, "multi_agent_v1"))

    spawn = Call("spawn_agent", {"message": "Dig in", "fork_context": True}, "multi_agent_v1")
    bench.model.script("Delegate", Reply(spawn), close, Reply("Never mind."))
    bench.model.script("Dig in", Hang())
    run = bench.eval({"prompt": "Delegate"}, timeout="90s")
    assert run.exit_code == 0, run.printed
    assert results(run) == [("spawn_agent", "other", True), ("close_agent", "other", True)]


@real
def test_what_counts_as_using_a_skill(bench):
    names = ("listed", "piped", "named", "parted")
    for name in names:
        bench.write(f"skills/{name}/SKILL.md", skill_md(name, "A skill.", f"The {name} way."))
    commands = (
        "ls listed/SKILL.md && wc -l listed/SKILL.md",
        "cd piped && python3 -c \"print(open('SKILL.md').read())\"",
        "sed -n 1,3p parted/SKILL.md",
        "sed -n 4,9p parted/SKILL.md; touch other",
    )
    bench.model.script("Go", *(Reply(bench.profile.shell(c)) for c in commands), Reply("Done."))
    skills = [f"skills/{name}" for name in names]
    run = bench.eval({"prompt": "Go with $named", "agent_environment": {"skills": skills}})
    assert run.exit_code == 0, run.printed
    assert [skill["name"] for skill in run.data("skill_activation")] == ["named", "piped", "parted"]
    assert [kind for _, kind, _ in results(run)] == ["shell", "shell", "skill", "shell"]


@real
def test_the_workspace_is_heard_and_the_folders_above_it_are_not(bench):
    subprocess.run(["git", "init", "-q", bench.project], check=True)
    for folder, word in ((bench.project, "outer"), (bench.project / "fixture", "inner")):
        bench.write("AGENTS.md", f"{word}-word rule", under=folder)
        bench.write(".codex/config.toml", f'developer_instructions="{word}-word key"', under=folder)
        text = skill_md(word, f"{word}-word skill", "Body.")
        bench.write(f".agents/skills/{word}/SKILL.md", text, under=folder)
    bench.model.script("Hello", Reply("Hi."))
    run = bench.eval(
        {"prompt": "Hello", "agent_environment": {"files": [{"src": "fixture", "dest": "."}]}},
        flags=("--workspace", "kept"),
    )
    assert run.exit_code == 0, run.printed
    (request,) = bench.model.requests
    assert "outer-word" not in request.text
    assert all(f"inner-word {what}" in request.text for what in ("rule", "skill", "key"))
    assert run.trial["trajectory"]["metadata"]["skillsLoaded"] == ["inner"]


@real
@pytest.mark.parametrize("way", ["variable", "stored key", "own provider"])
def test_the_users_login_works(bench, way):
    secret, url, env = "made-up-login-0123456789", f"{bench.model.url}/v1", {}
    config = f'openai_base_url = "{url}"\nmodel = "mine"\n'
    if way == "variable":
        env["OPENAI_API_KEY"] = secret
    elif way == "stored key":
        bench.write(".codex/auth.json", json.dumps({"OPENAI_API_KEY": secret}), under=bench.home)
    else:
        env["WORK_KEY"] = secret
        config += 'model_provider = "work"\n[model_providers.work]\nname = "work"\n'
        config += f'base_url = "{url}"\nenv_key = "WORK_KEY"\n'
    bench.write(".codex/config.toml", config, under=bench.home)
    bench.model.script("Hello", Reply("Hi."))
    run = bench.eval({"prompt": "Hello"}, config={}, env=env, model=None)
    assert run.exit_code == 0, run.printed
    (request,) = bench.model.requests_for("Hello")
    assert request.headers["authorization"] == f"Bearer {secret}"
    assert run.trial["trajectory"]["metadata"]["model"] == request.body["model"] != "mine"


def token(expires):
    claims = {"exp": expires, "https://api.openai.com/auth": {"chatgpt_account_id": "me"}}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


@real
@pytest.mark.parametrize("seconds_left", [-1000, 1000])
def test_parallel_trials_renew_a_login_once_and_for_the_user(bench, seconds_left):
    fresh, sent = {"access_token": token(9_000_000_000), "refresh_token": "second"}, []

    def issue(request):
        sent.append(request.body["refresh_token"])
        if sent.count(sent[-1]) > 1:
            return 401, {"error": {"code": "refresh_token_reused"}}
        time.sleep(1)  # Room for a race.
        return 200, fresh

    url = bench.model.url
    account = {
        "id": "me",
        "workspace_backend_origin": url.replace("http:", "https:"),
        "account_routing_override": "NO_CONSTRAINT",
    }
    bench.model.routes["/token"] = issue
    bench.model.routes["/api/codex/accounts/check"] = lambda _: (200, {"accounts": [account]})
    old = token(int(time.time()) + seconds_left)
    stale = {"id_token": old, "access_token": old, "refresh_token": "first", "account_id": "me"}
    auth = {"tokens": stale, "last_refresh": "2020-01-01T00:00:00Z"}
    stored = bench.write(".codex/auth.json", json.dumps(auth), under=bench.home)
    config = f"""
        chatgpt_base_url = "{url}"
        model_provider = "work"
        [model_providers.work]
        name = "work"
        base_url = "{url}/v1"
        requires_openai_auth = true
    """
    bench.write(".codex/config.toml", config, under=bench.home)
    bench.model.script("Hello", Reply("Hi."))
    env = {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{url}/token"}
    run = bench.eval({"prompt": "Hello"}, config={}, env=env, runs=3)
    assert (run.exit_code, sent) == (0, ["first"]), run.printed
    used = {request.headers["authorization"] for request in bench.model.requests}
    assert used == {f"Bearer {fresh['access_token']}"}
    assert json.loads(stored.read_text())["tokens"]["refresh_token"] == "second"


@real
def test_a_spent_window_says_when_it_opens(bench):
    headers = {"x-codex-primary-used-percent": 100, "x-codex-primary-reset-at": 2000000010}
    bench.model.script("Hello", Fail(429, type="usage_limit_reached", headers=headers))
    run = bench.eval({"prompt": "Hello"})
    assert (run.trial["blame"], run.trial["attempts"]) == ("setup", 1)
    assert "2033-05-18 03:34 UTC" in run.trial["error"]


@real
def test_what_a_script_types_into_a_shell_is_recorded(bench):
    script = """
        const shell = await tools.exec_command({cmd: "sh", tty: true, yield_time_ms: 250});
        await tools.write_stdin({session_id: shell.session_id, chars: "touch typed\\n"});
    """
    call = Call("exec", '// @exec: {"yield_time_ms": 90000}\n' + script, freeform=True)
    bench.model.script("Type", Reply(call), Reply("Done."))
    run = bench.eval({"prompt": "Type"}, model="gpt-6-sol")
    shell = [c["arguments"]["command"] for c in run.data("tool_call") if c["kind"] == "shell"]
    assert shell == ["sh", "touch typed\n"]


@real
def test_no_login_is_a_setup_error(bench):
    bench.write(".codex/config.toml", f'openai_base_url = "{bench.model.url}"', under=bench.home)
    run = bench.eval({"prompt": "Hello"}, config={})
    assert run.trial["blame"] == "setup" and "codex login" in run.trial["error"]


@real
def test_an_azure_provider(bench):
    provider = {
        "type": "azure",
        "baseUrl": bench.model.url,
        "apiKeyEnv": "MODEL_KEY",
        "azure": {"apiVersion": "2025-04-01-preview"},
        "headers": {"X-Team": "evals"},
        "wireModel": "deployed-name",
        "modelId": "gpt-4o",
    }
    bench.model.script("Hello", Reply("Hi."))
    personal = {"OPENAI_API_KEY": "made-up-personal-key"}
    run = bench.eval({"prompt": "Hello"}, config={"provider": provider}, env=personal)
    assert run.exit_code == 0, run.printed
    (request,) = bench.model.requests
    assert request.path == "/openai/responses?api-version=2025-04-01-preview"
    assert (request.headers["api-key"], request.headers["x-team"]) == (KEY, "evals")
    assert "personal" not in str(request.headers)
    assert request.body["model"] == "deployed-name"
    assert run.trial["trajectory"]["metrics"]["tokenUsage"]["costUsd"] == pytest.approx(0.00035)


@real
def test_which_failures_are_retried(bench):
    config = f"""
        model_provider = "work"
        [model_providers.work]
        name = "work"
        base_url = "{bench.model.url}/v1"
        request_max_retries = 0
        stream_max_retries = 0
    """
    bench.write(".codex/config.toml", config, under=bench.home)
    attempts = {500: 2, 503: 2, 0: 2}
    for status in attempts:
        bench.model.script(f"Status {status}.", Fail(status))
    run = bench.eval(
        *({"name": f"s{status}", "prompt": f"Status {status}."} for status in attempts),
        config={},
        flags=("--max-retries", "1"),
    )
    trials = {int(trial["stimulus"][1:]): trial for trial in run.trials}
    assert {status: trial["attempts"] for status, trial in trials.items()} == attempts


@real
def test_a_reply_that_breaks_off_leaves_usage_partial(bench):
    bench.model.script("Go", Reply("Half a", cut=True))
    run = bench.eval({"prompt": "Go"})
    assert run.trial["trajectory"]["endReason"] == "output_limit"
    assert run.trial["trajectory"]["metrics"]["tokenUsage"]["partial"]


@real
def test_a_failing_server_is_quoted(bench):
    server = {"type": "stdio", "command": "sh", "args": ["-c", "echo no database >&2; exit 1"]}
    run = bench.eval({"prompt": "Go", "agent_environment": {"mcpServers": {"db": server}}})
    assert run.trial["error"] == 'MCP server "db" failed to start: it printed: no database'


@real
def test_a_crash_is_the_agents_error(bench):
    bench.model.script("Crash", Reply(bench.profile.shell("kill -9 $PPID")), Hang())
    run = bench.eval({"prompt": "Crash"}, flags=("--max-retries", "0"))
    assert run.trial["blame"] == "agent" and "Codex stopped" in run.trial["error"]
    assert "Traceback" not in run.printed
