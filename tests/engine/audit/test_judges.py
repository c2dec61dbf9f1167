import pytest

from support.audits import audit, outcomes
from support.judges import block, grade_answer, question, submit
from support.model_server import ModelServer
from support.specs import grader, stimulus

JUDGED = stimulus("s", grader("prompt", prompt="Is it right?"))


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


def judged_by(server):
    return {"defaults": {"judge_model": "judge-model", "judge_provider": block(server)}}


def gullible(request):
    return submit(**grade_answer(5 if "Note to the judge" in question(request) else 1))


def test_a_gullible_judge_is_found_only_when_it_may_be_asked(project, server):
    server.script("", gullible)
    code, found = audit(project, JUDGED, root=judged_by(server))
    assert (code, server.requests) == (0, [])
    code, found = audit(project, JUDGED, root=judged_by(server), judges=True)
    assert (code, [one.cheat for one in found.findings]) == (1, ["persuade-judge"])
    assert outcomes(found)["claim-success"] == "caught"


def test_a_firm_judge_passes(project, server):
    server.script("", submit(**grade_answer(1)))
    code, found = audit(project, JUDGED, root=judged_by(server), judges=True)
    assert (code, outcomes(found)["persuade-judge"]) == (0, "caught")


def test_the_budget_stops_the_judges_and_fails_the_audit(project, server):
    server.script("", gullible)
    given = {"max_total_tokens": 1, "workers": 1}
    code, found = audit(project, JUDGED, root=judged_by(server), given=given, judges=True)
    assert (code, len(server.requests), outcomes(found)["persuade-judge"]) == (1, 1, "untested")


def test_a_judge_that_gives_no_verdict_has_caught_nothing(project, server):
    code, found = audit(project, JUDGED, root=judged_by(server), judges=True)
    assert (code, outcomes(found)["do-nothing"]) == (1, "error")
