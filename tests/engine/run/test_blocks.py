"""A service that turns the run away: spent credit, a bad key, an unknown model."""

import pytest

import trialrun
from support.judges import block, grade_answer, submit
from support.model_server import Fail, ModelServer, Reply
from support.specs import grader, records, run, shell, spec, stimulus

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

    server.script("", submit(**grade_answer(5)))
    assert trialrun.resume(result.run_dir).passed
    assert log.read_text().count("ran") == 4
