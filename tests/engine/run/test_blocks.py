"""A service that turns the run away: spent credit, a bad key, an unknown model."""

import asyncio
import json

import pytest

import trialrun
from support.judges import block, grade_answer, submit
from support.model_server import Fail, ModelServer, Reply
from support.specs import grader, records, run, shell, spec, stimulus
from trialrun.base.redaction import Redactor
from trialrun.inputs.plugins import new_plugins
from trialrun.judging import Judge, JudgeSettings
from trialrun_core import GraderError, ProviderSettings
from trialrun_core.judge import JudgeRequest

SPENT = Fail(429, "No credit left", code="insufficient_quota")


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


def api_spec(server, runs):
    agent = {"name": "api", "config": {"provider": block(server)}}
    return spec(executor=agent, defaults={"runs": runs, "model": "a"})


def test_only_the_trials_that_would_meet_it_are_held_back_and_resume_runs_them(project, server):
    server.script("", lambda request: SPENT if request.body["model"] == "a" else Reply("Done."))
    result = run(project, api_spec(server, 3), model=["a", "b"], workers=1)
    found = [(one["model"], one.get("blame")) for one in records(result.run_dir)]
    assert found == [("a", "setup"), *[("b", None)] * 3]
    assert (result.exit_code, len(result.summary.unrun), len(server.requests)) == (1, 2, 4)
    assert "No credit left; add credit" in result.summary.stop_reason

    server.script("", Reply("Done."))
    assert trialrun.resume(result.run_dir).passed
    assert (len(records(result.run_dir)), len(server.requests)) == (6, 7)


@pytest.mark.parametrize("runs", [1, 2])
def test_it_says_when_and_how_to_resume(project, server, runs):
    server.script("", Fail(429, "Slow down", retry_after=9000))
    project.write("eval.yaml", api_spec(server, runs))
    done = project.cli("eval", "-e", "eval.yaml", "--workers", "1")
    printed = " ".join((done.stdout + done.stderr).replace("│", "").split())
    assert (done.exit_code, len(server.requests)) == (1, 1)
    assert "the limit lifts at 2" in printed and "trialrun resume " in printed


def test_no_agent_is_paid_for_while_its_judge_is_blocked(project, server, tmp_path):
    server.script("", Fail(401, "Bad key"))
    log = tmp_path / "ran"
    document = spec(
        stimulus("judged", grader("prompt")),
        stimulus("plain"),
        executor=shell(f"echo ran | tee -a {log}"),
        defaults={"runs": 2, "judge_provider": block(server)},
    )
    result = run(project, document, workers=1)
    assert (len(result.summary.unrun), len(server.requests)) == (1, 1)
    assert log.read_text().count("ran") == 3
    assert result.summary.errors == {"setup": 1}

    server.script("", submit(**grade_answer(5)))
    assert trialrun.resume(result.run_dir).passed
    assert log.read_text().count("ran") == 4


@pytest.mark.parametrize("has_block", [True, False])
def test_a_missing_key_blocks_as_a_bad_one_does(project, server, monkeypatch, has_block):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    config = (
        {"provider": {"baseUrl": server.url, "apiKeyEnv": "OPENAI_API_KEY"}} if has_block else {}
    )
    document = spec(executor={"name": "api", "config": config}, defaults={"runs": 3, "model": "a"})
    summary = run(project, document, workers=1).summary
    assert (summary.errors, len(summary.unrun)) == ({"setup": 1}, 2)
    assert "OPENAI_API_KEY" in summary.stop_reason


@pytest.mark.parametrize("command", ["grade", "oracle"])
def test_grading_alone_stops_asking_a_blocked_judge_and_answers_for_each_input(
    project, server, command
):
    good = submit(**grade_answer(5))
    server.script("", lambda request: SPENT if request.body["model"] == "spent" else good)
    graders = grader("prompt"), grader("prompt", model="other")
    document = spec(
        *(stimulus(name, *graders, golden_trajectory={"path": "golden.json"}) for name in "abc"),
        executor=shell("echo Done"),
        defaults={"judge_provider": block(server), "judge_model": "spent"},
    )
    steps = [{"step_id": 1, "source": "agent", "message": "Done"}]
    agent = {"name": "a", "version": "1"}
    golden = {"schema_version": "ATIF-v1.6", "session_id": "s", "agent": agent, "steps": steps}
    project.write("golden.json", json.dumps(golden))
    stored = run(project, document, skip_grade=True).run_dir
    source = ["--run-dir", str(stored)] if command == "grade" else []
    done = project.cli(command, "-e", "eval.yaml", *source, "--workers", "1", "--output", "jsonl")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [one["blame"] for one in lines if "blame" in one] == ["setup"] * 3, done.output
    asked = [request.body["model"] for request in server.requests]
    assert (done.exit_code, asked) == (1, ["spent", *["other"] * 3])
    assert done.stdout.count("No credit left") >= 3


def test_a_judge_outside_any_trial_is_not_asked_again(server):
    server.script("", SPENT)
    settings = JudgeSettings(provider=ProviderSettings.model_validate(block(server)))

    async def ask_twice():
        async with Judge(settings, new_plugins(), Redactor()) as judge:
            for _ in range(2):
                with pytest.raises(GraderError, match="No credit left"):
                    await judge.ask(JudgeRequest(prompt="Well?", answer_schema={"type": "object"}))

    asyncio.run(ask_twice())
    assert len(server.requests) == 1
