"""What is particular to Claude Code. The rest is in test_contract.py."""

import json
import os
import subprocess

import pytest
from pydantic import ValidationError

from support.agents import KEY, executor_named, skill_md
from support.mcp_server import stdio_server
from support.model_server import Call, Fail, Hang, Reply, Tokens

PROFILE = "claude"
real = pytest.mark.real
NO_RETRY = ("--max-retries", "0")


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"type": "openai"}, 'use "anthropic"'),
        ({"wireApi": "responses"}, "provider.wireApi"),
        ({"maxPromptTokens": 10}, "provider.maxPromptTokens"),
    ],
)
def test_a_provider_that_cannot_work_is_refused(keys, complaint):
    config = executor_named("claude").Config
    assert config.model_validate({"provider": {"baseUrl": "http://127.0.0.1"}})
    with pytest.raises(ValidationError, match=complaint):
        config.model_validate({"provider": {"baseUrl": "http://127.0.0.1", **keys}})


def test_doctor_names_the_login_and_not_its_value(tmp_path, monkeypatch):
    for name in list(os.environ):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    cli, login = executor_named("claude").requirements()
    assert cli.met and not login.met and "ANTHROPIC_API_KEY" in login.detail
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    _, login = executor_named("claude").requirements()
    assert (login.met, login.detail) == (True, "ANTHROPIC_API_KEY")


@pytest.mark.parametrize(
    ("stored", "met"),
    [
        ({"mcpOAuth": {"server": {"accessToken": "a"}}}, False),
        ({"claudeAiOauth": {"accessToken": "a", "expiresAt": 1}}, False),
        ({"claudeAiOauth": {"accessToken": "a", "expiresAt": 1, "refreshToken": "r"}}, True),
        ({"claudeAiOauth": {"accessToken": "a", "expiresAt": 9e12}}, True),
    ],
)
def test_doctor_counts_only_tokens_that_can_work(tmp_path, monkeypatch, stored, met):
    variables = {"CLAUDE_CONFIG_DIR": str(tmp_path), "CLAUDE_CODE_USE_BEDROCK": "0"}
    monkeypatch.setattr(os, "environ", variables)
    (tmp_path / ".credentials.json").write_text(json.dumps(stored))
    assert executor_named("claude").requirements()[1].met is met


@real
def test_a_spent_subscription_says_when_it_opens(bench):
    tokens = {"accessToken": "made-up", "expiresAt": 9e12, "scopes": ["user:inference"]}
    login = json.dumps({"claudeAiOauth": tokens | {"subscriptionType": "max"}})
    bench.write(".claude/.credentials.json", login, under=bench.home)
    window = {"status": "rejected", "reset": 2000000010, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in window.items()}
    bench.model.script("Hello", Fail(429, headers=headers))
    run = bench.eval({"prompt": "Hello"}, config={}, env={"ANTHROPIC_BASE_URL": bench.model.url})
    assert (run.trial["blame"], run.trial["attempts"]) == ("setup", 1)
    assert "2033-05-18 03:34 UTC" in run.trial["error"]


@real
def test_a_trial_that_is_stopped_has_claude_codes_own_cost(bench):
    """The default model is newer than the price table."""
    step = Reply(bench.profile.shell("true"))
    bench.model.script("Case", step, step, step, Hang())
    stimulus = {"prompt": "Case", "constraints": {"max_turns": 2}}
    run = bench.eval(stimulus, model=None)
    assert run.trial["trajectory"]["endReason"] == "max_turns"
    assert run.trial["trajectory"]["metrics"]["tokenUsage"]["costUsd"] > 0


@real
def test_an_old_model_is_not_replaced(bench):
    bench.model.script("Hello", Reply("Hi."))
    bench.eval({"prompt": "Hello"}, model="claude-opus-4-1")
    assert bench.model.requests_for("Hello")[0].body["model"] == "claude-opus-4-1"


@real
def test_a_fallback_that_the_spec_turns_on_is_reported(bench):
    def answer(request):
        return Reply("Hi.", ending="refusal" if request.body["model"] == "scripted-model" else None)

    bench.model.script("Hello", answer, answer)
    env = {"CLAUDE_CODE_NO_MODEL_FALLBACK": "", "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK": ""}
    run = bench.eval({"prompt": "Hello", "agent_environment": {"env": env}})
    assert (run.exit_code, run.trial["trajectory"]["endReason"]) == (1, "model_switch")


@real
def test_a_subagent_is_streamed_and_counted_exactly(bench):
    launch = Call("Agent", {"description": "look", "prompt": "Dig in", "subagent_type": "Explore"})
    bench.model.script(
        "Delegate",
        Reply(launch, reasoning="Best to hand it on.", tokens=Tokens(1000, 10, 100, 50)),
        Reply("Waiting.", tokens=Tokens(2000, 20, 200)),
        Reply("All done.", tokens=Tokens(3000, 30, 300)),
    )
    bench.model.script(
        "Dig in",
        Reply(Call("Bash", {"command": "sleep 1; grep x /dev/null"}), tokens=Tokens(400, 40)),
        Reply("Nothing there.", tokens=Tokens(500, 50, 400)),
    )
    run = bench.eval({"prompt": "Delegate"}, model="claude-sonnet-5")
    assert run.exit_code == 0, run.printed
    assert run.data("reasoning") == [{"content": "Best to hand it on."}]
    assert run.data("tool_call")[0]["launchedAgentIds"] == ["Explore"]
    inner = [event for event in run.events() if event.get("agentId") == "Explore"]
    assert [event["type"] for event in inner if event["type"] != "token_usage"] == [
        *("turn_start", "tool_call", "tool_result", "turn_end"),
        *("turn_start", "assistant_message", "turn_end"),
    ]
    (grep,) = (event["data"] for event in inner if event["type"] == "tool_result")
    assert not grep["success"], "exit code 1 is a failure, as with every agent"
    assert sum(event["data"].get("outputTokens", 0) for event in inner) == 90

    served = [request.answer.tokens for request in bench.model.requests if request.cue]
    usage = run.trial["trajectory"]["metrics"]["tokenUsage"]
    assert usage["inputTokens"] == sum(tokens.input for tokens in served)
    assert usage["outputTokens"] == sum(tokens.output for tokens in served)
    assert usage["cacheWriteTokens"] == 50 and not usage.get("partial")
    log = (run.folder / run.trial["trialDir"] / "events.jsonl").read_text().splitlines()
    *_, own_price = (e["total_cost_usd"] for e in map(json.loads, log) if "total_cost_usd" in e)
    assert usage["costUsd"] == pytest.approx(own_price)


@real
def test_usage_is_partial_if_a_subagent_is_cut_short(bench):
    launch = Call("Agent", {"description": "look", "prompt": "Dig in"})
    bench.model.script("Delegate", Reply(launch), Hang())
    bench.model.script("Dig in", Reply(Call("Bash", {"command": "true"})), Hang())
    graders = [{"type": "tool-calls", "scope": "subagent", "config": {"required": ["Bash"]}}]
    run = bench.eval({"prompt": "Delegate", "stop_when": {"tool": "Bash"}, "graders": graders})
    assert run.exit_code == 0, run.printed
    assert run.trial["trajectory"]["metrics"]["tokenUsage"]["partial"]


@real
def test_a_workflows_unseen_agents_prove_no_absence(bench):
    script = 'export const meta = {name: "w", description: "d"}\nreturn await agent("Dig in")'
    bench.model.script("Delegate", Reply(Call("Workflow", {"script": script})), *[Reply("Ok.")] * 2)
    bench.model.script("Dig in", Reply(bench.profile.shell("true")), Reply("Ran it."))
    graders = [{"type": "tool-calls", "config": {"disallowed": ["Bash"]}}]
    run = bench.eval({"prompt": "Delegate", "graders": graders})
    assert len(bench.model.requests_for("Dig in")) == 2
    assert run.trial["gradeResult"]["details"][0]["status"] == "error"


@real
def test_an_effort_that_claude_code_lacks_is_refused(bench):
    run = bench.eval({"prompt": "Hello"}, reasoning_effort="minimal")
    assert run.trial["blame"] == "setup" and "use low, medium" in run.trial["error"]


@real
def test_each_sort_of_skill(bench):
    skills = {
        "hidden": "name: hidden\nuser-invocable: false",
        "folder": "name: renamed",
        "verify": "name: verify",  # A built-in one has this name too.
        "forked": "name: forked\ncontext: fork",
    }
    for folder, keys in skills.items():
        bench.write(f"{folder}/SKILL.md", f"---\n{keys}\ndescription: A skill.\n---\nAct {folder}")
    calls = (Reply(Call("Skill", {"skill": name})) for name in ("missing", *skills))
    bench.model.script("Use them", *calls)
    bench.model.script("Act forked", Reply("Inside.", Call("Bash", {"command": "true"})), Hang())
    run = bench.eval(
        {
            "prompt": "Use them",
            "agent_environment": {"skills": list(skills)},
            "stop_when": {"tool": "Bash"},
            "graders": [],
        }
    )
    names = ["hidden", "renamed", "verify", "forked"]
    assert [skill["name"] for skill in run.data("skill_activation")] == names
    assert run.trial["trajectory"]["metadata"]["skillsLoaded"] == names
    assert "Act verify" in bench.model.requests_for("Use them")[-1].text


@real
def test_the_workspace_is_heard_and_the_folders_above_it_are_not(bench):
    subprocess.run(["git", "init", "-q", bench.project], check=True)
    for folder, word in ((bench.project, "outer"), (bench.project / "fixture", "inner")):
        for name in ("CLAUDE.md", ".claude/rules/style.md"):
            bench.write(name, f"{word}-word in {name}", under=folder)
        for name in (f"skills/{word}/SKILL.md", f"agents/{word}.md", f"commands/do/{word}.md"):
            text = skill_md(word, f"{word}-word in {name}", "Body.")
            bench.write(f".claude/{name}", text, under=folder)
    bench.model.script("now please", Reply("Hello."))
    run = bench.eval(
        {
            "prompt": "/inner now please",
            "agent_environment": {"files": [{"src": "fixture", "dest": "."}]},
        },
        flags=("--workspace", "kept [1]"),
        env={"CLAUDE_CODE_EFFORT_LEVEL": "low"},
        reasoning_effort="high",
    )
    assert run.exit_code == 0, run.printed
    (request,) = bench.model.requests_for("now please")
    assert "outer-word" not in request.text
    for name in ("CLAUDE.md", ".claude/rules/style.md", "agents/inner.md", "skills/inner"):
        assert f"inner-word in {name}" in request.text
    assert request.body["output_config"]["effort"] == "high"
    assert run.trial["trajectory"]["metadata"]["skillsLoaded"] == ["inner"]
    assert [skill["name"] for skill in run.data("skill_activation")] == ["inner"]


@real
@pytest.mark.parametrize("way", ["variable", "subscription", "console", "helper", "settings"])
def test_the_users_login_works(bench, way):
    secret, env = "made-up-login-0123456789", {"ANTHROPIC_BASE_URL": bench.model.url}
    tokens = {"accessToken": secret, "expiresAt": 9e12, "scopes": ["user:inference"]}
    files = {
        "subscription": (".claude/.credentials.json", {"claudeAiOauth": tokens}),
        "console": (".claude.json", {"primaryApiKey": secret}),
        "helper": (".claude/settings.json", {"apiKeyHelper": f"echo {secret}", "model": "mine"}),
        "settings": (".claude/settings.json", {"env": {"ANTHROPIC_AUTH_TOKEN": secret}}),
    }
    if way == "variable":
        env |= {"ANTHROPIC_API_KEY": secret, "ANTHROPIC_MODEL": "mine"}
    else:
        bench.write(files[way][0], json.dumps(files[way][1]), under=bench.home)
    bench.model.script("Hello", Reply("Hi."))
    run = bench.eval({"prompt": "Hello"}, config={}, env=env, model=None)
    assert run.exit_code == 0, run.printed
    (request,) = bench.model.requests_for("Hello")
    assert any(secret in value for value in request.headers.values())
    assert run.trial["trajectory"]["metadata"]["model"] == request.body["model"] != "mine"


@real
def test_no_login_is_a_setup_error(bench):
    run = bench.eval({"prompt": "Hello"}, config={}, env={"ANTHROPIC_BASE_URL": bench.model.url})
    assert run.trial["blame"] == "setup" and "ANTHROPIC_API_KEY" in run.trial["error"]
    assert run.trial["blocked"]


@real
def test_a_provider_gets_its_own_settings_and_never_the_users_login(bench):
    provider = {
        "baseUrl": f"{bench.model.url}/v1/",
        "bearerTokenEnv": "MODEL_KEY",
        "headers": {"X-Team": "evals"},
        "wireModel": "deployed-name",
        "maxOutputTokens": 1234,
    }
    bench.model.script("Hello", Reply("Hi."))
    personal = {"ANTHROPIC_API_KEY": "made-up-personal-key", "CLAUDE_CODE_USE_BEDROCK": "1"}
    run = bench.eval({"prompt": "Hello"}, config={"provider": provider}, env=personal)
    assert run.exit_code == 0, run.printed
    (request,) = bench.model.requests_for("Hello")
    assert request.path.startswith("/v1/messages")
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert request.headers["x-team"] == "evals" and "personal" not in str(request.headers)
    assert (request.body["model"], request.body["max_tokens"]) == ("deployed-name", 1234)


@real
def test_which_failures_are_retried(bench):
    attempts = {500: 2, 529: 2, 0: 2}
    for status in attempts:
        bench.model.script(f"Status {status}.", Fail(status))
    run = bench.eval(
        *({"name": f"s{status}", "prompt": f"Status {status}."} for status in attempts),
        flags=("--max-retries", "1"),
    )
    trials = {int(trial["stimulus"][1:]): trial for trial in run.trials}
    assert {status: trial["attempts"] for status, trial in trials.items()} == attempts


@real
def test_a_crash_is_the_agents_error(bench):
    bench.model.script("Crash", Reply(Call("Bash", {"command": "kill -9 $CLAUDE_PID"})))
    run = bench.eval({"prompt": "Crash"}, flags=NO_RETRY)
    assert run.trial["blame"] == "agent" and "Claude Code stopped" in run.trial["error"]
    assert "Traceback" not in run.printed


@real
def test_simulating_a_stdio_server_and_refusing_a_tool(bench):
    bench.write("data/keep", "")
    bench.model.script(
        "Go",
        Reply(Call("mcp__my_kv__lookup", {"key": "a"})),
        Reply(Call("mcp__my_kv__where"), Call("mcp__plain__where")),
        Reply(Call("Write", {"file_path": "new.txt", "content": "x"})),
        Reply(Call("mcp__my_kv__lookup", {"key": "b"})),
        Reply("Done."),
    )
    structured = {"args": {"key": "a"}, "output": "{}", "structured_output": {"answer": 42}}
    overrides = {
        "my.kv-lookup": {"patterns": [structured], "default": "plain text"},
        "Write": {"output": "the disk is full", "is_error": True},
    }
    server = stdio_server(cwd=str(bench.project / "data"))
    server["args"].append("--typed")
    run = bench.eval(
        {
            "prompt": "Go",
            "agent_environment": {"mcpServers": {"my.kv": server, "plain": server}},
            "simulation": {"tool_overrides": overrides},
            "graders": [{"type": "diff-empty"}],
        }
    )
    assert run.exit_code == 0, run.printed
    looked_up, relayed, direct, refused, text = run.data("tool_result")
    assert "42" in looked_up["result"]
    assert (text["success"], text["result"]) == (True, "plain text")
    assert relayed["result"] == direct["result"] == str(bench.project / "data")
    assert not refused["success"] and "the disk is full" in refused["result"]


@real
@pytest.mark.parametrize("simulation", [{}, {"tool_overrides": {"db-query": "no rows"}}])
def test_a_failing_server_is_quoted(bench, simulation):
    server = {"type": "stdio", "command": "sh", "args": ["-c", "echo no database >&2; exit 1"]}
    stimulus = {"prompt": "Go", "agent_environment": {"mcpServers": {"db": server}}}
    run = bench.eval(stimulus | {"simulation": simulation})
    assert run.trial["blame"] == "setup" and "no database" in run.trial["error"]
    assert "Traceback" not in run.printed
