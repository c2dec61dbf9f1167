"""Blocks, prices and providers, where the model is called from another machine."""

import pytest

from support.judges import block, grade_answer, submit
from support.model_server import Fail, ModelServer, Reply, Tokens
from support.specs import grader, records, spec, stimulus


@pytest.fixture
def server():
    with ModelServer() as server:
        server.script("", Reply("Done.", tokens=Tokens(1000, 100)))
        yield server


def evaluate(project, server, flags, provider=None):
    agent = {"name": "api", "config": {"provider": provider or block(server)}}
    defaults = {"runs": 3, "model": "house", "judge_provider": block(server)}
    judged = stimulus("s", grader("prompt", model="house"))
    project.write("eval.yaml", spec(judged, executor=agent, defaults=defaults))
    return project.cli("eval", "-e", "eval.yaml", "--workers", "1", *flags)


@pytest.mark.parametrize(("cue", "calls"), [("", 1), ("submit_grade", 2)], ids=["agent", "judge"])
def test_a_block_holds_back_the_other_trials(project, server, remote, cue, calls):
    server.script(cue, Fail(429, "No credit left", code="insufficient_quota"))
    done = evaluate(project, server, remote())
    [trial] = records(project.latest_run())
    assert (trial["blame"], trial["blocked"], len(server.requests)) == ("setup", True, calls)
    assert done.exit_code == 1 and "trialrun resume" in done.output


def test_the_projects_prices_hold_there(project, server, remote):
    server.script("submit_grade", submit(**grade_answer(5)))
    project.write(".trialrun.yaml", {"prices": {"house": {"input": 1000, "output": 0}}})
    done = evaluate(project, server, [*remote(), "--max-cost", "1"])
    [trial] = records(project.latest_run())
    assert trial["trajectory"]["metrics"]["tokenUsage"]["costUsd"] == 1
    assert trial["judgeUsage"]["costUsd"] > 0 and "budget" in done.output


def test_the_agents_key_is_the_workers(project, server, remote):
    server.script("submit_grade", submit(**grade_answer(5)))
    provider = {**block(server), "apiKeyEnv": "FAR_KEY"}
    assert "FAR_KEY" in evaluate(project, server, remote(), provider).output
    assert [one["blame"] for one in records(project.latest_run())] == ["setup"]
    done = evaluate(project, server, remote(FAR_KEY="made-up-key-1234"), provider)
    assert done.exit_code == 0, done.output


def test_an_agents_unknown_provider_is_refused_at_planning(project, server, remote):
    done = evaluate(project, server, remote(), {**block(server), "type": "nonesuch"})
    assert (done.exit_code, server.requests) == (1, [])
    assert "nonesuch" in done.output and not records(project.latest_run())
