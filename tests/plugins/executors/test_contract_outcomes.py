"""What every agent makes of a model that misbehaves. docs/agents.md has the table."""

import pytest

from support.agents import PROFILES
from support.mcp_server import stdio_server
from support.model_server import Fail, Reply

pytestmark = pytest.mark.real
every_agent = pytest.mark.parametrize("bench", PROFILES, indirect=True)

ENDINGS = ("refusal", "content_filter", "schema_failure", "output_limit")


def run_cases(bench, names, **defaults):
    """One run for all cases, which start together. Returns each one's record."""
    run = bench.eval(
        *({"name": name, "prompt": f"Case {name}."} for name in names),
        flags=("--max-retries", "0", "--workers", str(len(names))),
        **defaults,
    )
    assert "Traceback" not in run.printed
    return {trial["stimulus"]: trial for trial in run.trials}


def persistently(step):
    """An agent that asks the model to go on gets the same again, though not for ever."""
    steps = iter([step] * 8)
    return lambda _: next(steps, Fail(400, "enough"))


def passed(trial):
    return trial["status"] == "success" and trial["gradeResult"]["passed"]


@every_agent
def test_a_reply_that_ends_badly_does_not_complete(bench):
    """An earlier reply has text, so that the output is not empty."""
    agent = bench.profile
    last = {name: Reply("Half a", ending=name) for name in ENDINGS}
    last["inside"] = Fail(400, "the model crashed", code="invalid_value", inside=True)
    last["filtered"] = Fail(400, "blocked by the content management policy", code="content_filter")
    last["thinking"] = Reply("<think>Maybe 5.</think>It is 4.")
    for name, step in last.items():
        first = Reply("On it.", agent.shell("true"))
        bench.model.script(f"Case {name}.", first, *[persistently(step)] * 8)
    trials = run_cases(bench, last)

    thinking = trials.pop("thinking")
    assert passed(thinking) and thinking["trajectory"]["output"] == "It is 4."
    assert {"content": "Maybe 5."} in [e["data"] for e in thinking["trajectory"]["events"]]
    expected = {name: name for name in ENDINGS} | {"inside": "error", "filtered": "content_filter"}
    expected |= agent.endings
    assert {name: trial["trajectory"]["endReason"] for name, trial in trials.items()} == expected
    assert not [name for name, trial in trials.items() if passed(trial)]
    assert {request.body["model"] for request in bench.model.requests if request.cue} == {
        agent.model
    }


@every_agent
def test_what_waiting_cannot_cure_is_a_setup_error(bench):
    quota = {"code": "insufficient_quota", "headers": {"retry-after-ms": 50}, "retry_after": 1}
    failures = {
        "credit": Fail(400, "Your credit balance is too low to access the API"),
        "quota": Fail(429, "You exceeded your current quota", **quota),
        "key": Fail(401, "Incorrect API key provided", code="invalid_api_key"),
        "model": Fail(404, "The model `x` does not exist", code="model_not_found"),
    }
    advice = {"credit": "add credit", "quota": "add credit", "key": "key", "model": "model's name"}
    for name, failure in failures.items():
        bench.model.script(f"Case {name}.", failure)
    trials = run_cases(bench, failures)
    for name, words in advice.items():
        assert trials[name]["blame"] == "setup", trials[name]["error"]
        assert words in trials[name]["error"]


@pytest.mark.parametrize("bench", ["api", "claude", "codex"], indirect=True)
def test_another_models_answer_does_not_count(bench):
    """Copilot and OpenCode name the model that they called, and drop the one that answered."""
    asked, other = "gpt-4.1", "gpt-4o-mini"
    bench.model.script("Case dated.", Reply("Hi.", model=f"{asked}-2025-04-14"))
    bench.model.script("Case other.", Reply("Hi.", model=other))
    trials = run_cases(bench, ["dated", "other"], model=asked)
    assert passed(trials["dated"]) and not passed(trials["other"])
    trajectory = trials["other"]["trajectory"]
    assert (trajectory["endReason"], trajectory["metadata"]["model"]) == ("model_switch", other)


@every_agent
def test_a_server_that_dies_fails_its_call_and_not_the_trial(bench):
    until_called = 'while read -r l; do case $l in *tools/call*) exit;; esac; echo "$l"; done'
    script = "{0} | {command} {args[0]}".format(until_called, **stdio_server())
    servers = {"kv": {"type": "stdio", "command": "sh", "args": ["-c", script]}}
    call = bench.profile.mcp("kv", "lookup", {"key": "colour"})
    bench.model.script("Look", Reply(call), Reply("It is gone."))
    run = bench.eval({"prompt": "Look", "agent_environment": {"mcpServers": servers}})
    assert [result["success"] for result in run.data("tool_result")] == [False], run.printed
    assert (run.trial["status"], run.trial["trajectory"]["output"]) == ("success", "It is gone.")
    assert "Traceback" not in run.printed
