"""Judging through the real Copilot CLI, with a scripted model behind it."""

import json

import pytest

from support.agents import open_bench
from support.model_server import Call, Fail, ModelServer, Reply, Tokens

pytestmark = pytest.mark.real

CRITERION = "It is polite"


def verdict(score):
    scores = [{"criterion": CRITERION, "score": score, "reasoning": "So it reads."}]
    return {"rubric_scores": scores, "overall_score": score, "overall_reasoning": "Fine."}


def submit(score):
    return Reply(Call("submit_grade", verdict(score)), tokens=Tokens(200, 20, cached=50))


@pytest.fixture
def bench(tmp_path):
    # A judge's request may have no tools, which a server for agents would not script.
    with open_bench("copilot_sdk", tmp_path) as bench, ModelServer() as bench.model:
        yield bench


def judge(bench, agent="echo Thank you.", **config):
    endpoint = {"type": "copilot", "baseUrl": f"{bench.model.url}/v1", "apiKeyEnv": "MODEL_KEY"}
    graders = [{"type": "prompt", "config": config}]
    run = bench.eval(
        {"prompt": "Be polite", "rubric": [CRITERION], "graders": graders},
        executor={"name": "command", "config": {"command": agent}},
        judge_provider=endpoint,
        judge_model="scripted-judge",
        judge_reasoning_effort="high",
    )
    assert "Traceback" not in run.printed
    return run.trial["gradeResult"]["details"][0]


def test_one_model_call_gives_the_verdict_with_only_the_judges_tools(bench):
    bench.write(".copilot/copilot-instructions.md", "MY RULES", under=bench.home)
    bench.model.script("", submit(4))
    result = judge(bench)
    assert (result["passed"], result["score"]) == (True, 0.75)
    [request] = bench.model.requests
    assert "submit_grade" in request.tools
    assert set(request.tools) <= {"submit_grade", "view", "search"}
    assert (request.body["model"], request.body["reasoning_effort"]) == ("scripted-judge", "high")
    assert "MY RULES" not in request.text
    assert "GitHub Copilot" not in request.text
    usage = result["metadata"]["token_usage"]
    assert (usage["inputTokens"], usage["outputTokens"], usage["callCount"]) == (200, 20, 1)


def test_long_evidence_is_served_by_the_judges_own_tools(bench):
    search = Reply(
        Call("search", {"name": "final-output.txt", "text": "needle"}),
        Call("bash", {"command": "echo ran"}),
    )
    bench.model.script("", search, submit(5))
    hay = "yes hay | head -n 60000"
    result = judge(bench, f"{hay}; echo the needle is here; {hay}")
    assert result["score"] == 1
    found, shell = bench.model.requests[-1].tool_results
    assert "the needle is here" in found
    assert "does not exist" in shell


def test_a_missing_and_a_bad_answer_are_asked_for_again(bench):
    bench.model.script("", Reply("Looks good."), submit(9), submit(1))
    result = judge(bench)
    assert (result["score"], result["metadata"]["reminders_used"]) == (0, 2)


def test_no_answer_is_an_error_and_never_a_score(bench):
    bench.model.script("", *[Reply("Five out of five.")] * 3)
    result = judge(bench)
    assert (result["status"], result["passed"]) == ("error", False)
    assert "submit_grade was not called" in result["evidence"]


def test_a_json_answer_needs_no_tools(bench):
    bench.model.script("", Reply(json.dumps(verdict(5))))
    assert judge(bench, answer_format="json_schema")["score"] == 1
    assert bench.model.requests[0].tools == []


def test_a_rate_limit_that_outlasts_copilots_own_retries_is_retried(bench):
    bench.model.script("", Fail(429, retry_after=1, times=6), submit(5))
    assert judge(bench)["score"] == 1


def test_a_refused_request_is_final(bench):
    bench.model.script("", Fail(400, "no such model"))
    result = judge(bench)
    assert (result["status"], "no such model" in result["evidence"]) == ("error", True)
    assert len(bench.model.requests) == 1


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (Reply("Some", ending="content_filter"), "content filter"),
        (Reply(ending="refusal"), "refus"),
        (Reply(*(Call("submit_grade", verdict(score)) for score in (5, 1))), "two answers"),
    ],
)
def test_a_reply_that_cannot_count_is_named_and_not_asked_for_again(bench, reply, why):
    bench.model.script("", reply, submit(5))
    result = judge(bench)
    assert (result.get("status"), len(bench.model.requests)) == ("error", 1)
    assert why in result["evidence"]


def test_it_plays_a_persona_without_tools(bench):
    bench.model.script("", lambda asked: Reply("[DONE]" if "Teal" in asked.text else "Teal"))
    run = bench.eval(
        {"prompt": "Which colour?", "user": {"persona": "You like it greenish."}},
        executor={"name": "command", "config": {"command": "cat"}},
        judge_provider={"type": "copilot", "baseUrl": f"{bench.model.url}/v1"},
        judge_model="player",
    )
    assert run.trial["trajectory"]["output"] == "Teal", run.printed
    assert run.trial["trajectory"]["userUsage"]["callCount"] == 2
    assert not bench.model.requests[0].tools
