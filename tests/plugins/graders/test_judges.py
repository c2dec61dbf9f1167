"""`prompt` and `panel`, in real runs against a scripted judge."""

import json
from pathlib import Path

import pytest

import trialrun_grader_panel
import trialrun_grader_prompt
from support.judges import block, documents, grade_answer, question, submit
from support.model_server import Fail, ModelServer, Reply, Tokens
from trialrun.inputs.plugins import validate_config
from trialrun.testing import grade
from trialrun_core import TrialrunError

PROMPT, PANEL = trialrun_grader_prompt.Prompt(), trialrun_grader_panel.Panel()
RUBRIC = ["Says hello", "Is brief: one line"]


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def judge(project, server):
    """Run one trial, and give its grader's result. The trial is left in `judge.trial`."""

    def run(grader, config, *, entry=None, command=None, **stimulus):
        executor = {"name": "command", "config": {"command": command}} if command else "mock"
        graders = [{"type": grader, "config": config, **(entry or {})}]
        stimulus = stimulus if "turns" in stimulus else {"prompt": "Greet me", **stimulus}
        defaults = {"executor": executor, "judge_model": "j", "judge_provider": block(server)}
        spec = {"defaults": defaults, "stimuli": [{"name": "s", "graders": graders, **stimulus}]}
        project.write("eval.yaml", {"name": "judged", "scoring": {"threshold": 0.1}, **spec})
        (run.trial,) = project.evaluate("eval.yaml").trials()
        return run.trial.grade.details[0]

    return run


def answer(server, overall, scores=None):
    server.script("", *[submit(**grade_answer(overall, scores))] * 3)


def by_model(server, **answers):
    def reply(request):
        given = answers[request.body["model"]]
        return given if isinstance(given, Fail) else submit(**grade_answer(*given))

    server.script("", reply, reply, reply)


def test_the_result_has_scores_details_and_metadata(judge, server):
    given = grade_answer(4, {RUBRIC[0]: 5, RUBRIC[1]: 2})
    server.script("", Reply(*submit(**given).calls, tokens=Tokens(300, 40)))
    result = judge("prompt", {"prompt": "Be strict about   the greeting."}, rubric=RUBRIC)

    assert (result.name, result.kind) == ('prompt "Be strict about the…"', "llm")
    assert (result.passed, result.score, result.label) == (True, 0.75, "correct")
    assert result.evidence == "Score 4/5: all things considered"
    assert [(one.name, one.score, one.passed) for one in result.details] == [
        ("prompt/Says hello", 1.0, True),
        ("prompt/Is brief: one line", 0.25, False),
    ]
    metadata = dict(result.metadata)
    assert metadata.pop("latency_ms") >= 0
    assert metadata.pop("token_usage")["totalTokens"] == 340
    assert metadata == {
        "model": "j",
        "scoring": "scale_1_5",
        "threshold": 0.5,
        "rubric_source": "stimulus",
        "raw_overall_score": 4,
        "rubric_scores": given["rubric_scores"],
        "reminders_used": 0,
        "evidence_usage": {"toolCalls": 0, "chars": 0, "budgetExhausted": False},
    }
    assert judge.trial.judge_usage.total_tokens == 340
    assert judge.trial.trajectory.metrics.token_usage.total_tokens == 0
    asked = question(server.requests[0])
    assert all(text in asked for text in ("Greet me", "Be strict", "1. Says hello", "2. Is brief"))
    assert documents(server.requests[0])["final-output.txt"] == "Greet me"


@pytest.mark.parametrize(
    ("config", "raw", "score", "passed", "label"),
    [
        ({}, 3, 0.5, True, "partial"),
        ({}, 2, 0.25, False, "incorrect"),
        ({"scoring": "scale_1_10"}, 5, 4 / 9, False, "partial"),
        ({"scoring": "scale_1_10", "threshold": 0.77}, 8, 7 / 9, True, "correct"),
        ({"scoring": "scale_1_10", "threshold": 0.88}, 8, 7 / 9, False, "correct"),
        ({"scoring": "binary", "threshold": 1}, 1, 1, True, "correct"),
        ({"scoring": "binary"}, 0, 0, False, "incorrect"),
    ],
)
def test_scales(judge, server, config, raw, score, passed, label):
    answer(server, raw, {"a point of the judge's own": raw})
    result = judge("prompt", config)
    assert (result.score, result.passed, result.label) == (score, passed, label)
    assert (result.errored, result.metadata["rubric_source"]) == (False, "default")


@pytest.mark.parametrize(
    "names",
    [
        ["2. is BRIEF:  one line.", "1. says hello"],
        ["Is brief: one line: yes it is", "Says hello: it does"],
    ],
)
def test_criteria_are_matched_by_name_in_any_order(judge, server, names):
    answer(server, 5, dict(zip(names, [1, 5], strict=True)))
    assert [one.score for one in judge("prompt", {}, rubric=RUBRIC).details] == [1, 0]


def test_a_rubric_that_is_all_reworded_is_matched_in_order(judge, server):
    answer(server, 5, {"Greeting": 5, "Brevity": 1})
    assert [one.score for one in judge("prompt", {}, rubric=RUBRIC).details] == [1, 0]


@pytest.mark.parametrize(
    ("overall", "scores", "problem"),
    [
        (5, {RUBRIC[0]: 5}, "expected at least 2 items, got 1"),
        (5, {RUBRIC[0]: 5, "Style": 5}, 'no score has the criterion "Is brief: one line"'),
        (5, {RUBRIC[0]: 5, "says hello": 5}, "no score has the criterion"),
        (5, {RUBRIC[0]: 5, RUBRIC[1]: 9}, "greater than the maximum"),
        (10, dict.fromkeys(RUBRIC, 5), "overall_score: 10 is greater"),
    ],
)
def test_a_partial_or_wild_answer_is_an_error(judge, server, overall, scores, problem):
    answer(server, overall, scores)
    result = judge("prompt", {}, rubric=RUBRIC)
    assert (result.status, result.score, judge.trial.passed) == ("error", 0, False)
    assert problem in result.evidence
    assert judge.trial.judge_usage.call_count == 3


def test_json_schema_format(judge, server):
    server.script("", Reply(json.dumps(grade_answer(5))))
    assert judge("prompt", {"answer_format": "json_schema"}).passed
    assert server.requests[0].body["response_format"]["type"] == "json_schema"


def test_a_verdict_on_unread_evidence_says_so(judge, server):
    answer(server, 5)
    assert "did not open the rest" in judge("prompt", {}, command="seq 30000").evidence


def test_secrets_reach_the_judge_in_no_evidence(judge, server):
    answer(server, 5)
    config = {"evidence": ["trajectory", "diff", "repo"]}
    environment = {"env": {"DB_TOKEN": 'tok-"quoted"-12345'}}
    judge("prompt", config, command='echo "$DB_TOKEN" | tee note', environment=environment)
    assert "quoted" not in server.requests[0].text
    assert sum("[REDACTED:DB_TOKEN" in text for text in documents(server.requests[0]).values()) == 4


def test_the_grader_in_the_docs(server):
    page = Path(__file__).parents[3] / "docs" / "judges.md"
    plugin = {}
    exec(page.read_text().partition("```python file=polite.py")[2].partition("```")[0], plugin)
    server.script("", submit(polite=True))
    result = grade(plugin["Polite"](), output="Hi!", defaults={"judge_provider": block(server)})
    assert result.passed
    assert documents(server.requests[0]) == {"reply.txt": "Hi!"}


def test_a_missing_key_stops_the_run_before_any_trial(project, server):
    defaults = {"executor": "mock", "judge_provider": block(server, apiKeyEnv="NO_SUCH_KEY")}
    stimulus = {"name": "s", "prompt": "p", "graders": [{"type": "prompt"}]}
    project.write("eval.yaml", {"name": "e", "defaults": defaults, "stimuli": [stimulus]})
    run = project.evaluate("eval.yaml")
    assert (run.exit_code, list(run.trials())) == (1, [])


def test_a_turn_shows_only_that_turn(judge, server):
    answer(server, 5)
    judge("prompt", {}, entry={"turn": 1}, command="cat", turns=["first ask", "second ask"])
    assert "first ask" not in server.requests[0].text
    assert documents(server.requests[0])["final-output.txt"] == "second ask"


def test_workspace_evidence_withholds_secret_files_and_links(judge, server, tmp_path):
    outside = tmp_path / "outside.txt"
    outside.write_text("from-outside")
    command = (
        "mkdir -p 'a b' node_modules; echo 'print(1)' > main.py; echo lib > node_modules/x.js;"
        "echo DB=in-the-clear > .env.local; echo in-the-clear > 'a b/Sérver.PEM';"
        f"printf 'a\\0b' > blob; ln -s {outside} link; mkfifo pipe"
    )
    answer(server, 5)
    assert judge("prompt", {"evidence": ["repo", "diff"]}, command=command).passed
    (request,) = server.requests
    assert "in-the-clear" not in request.text and "from-outside" not in request.text
    shown = documents(request)
    assert shown["workspace-files.txt"].splitlines() == [
        ".env.local (content withheld: a secret file)",
        "a b/Sérver.PEM (content withheld: a secret file)",
        "blob (content omitted: a binary file)",
        "link (content omitted: a link)",
        "main.py (9 bytes)",
        "node_modules/ (folder skipped)",
        "pipe (content omitted: not a regular file)",
    ]
    assert shown["workspace-contents.txt"] == "===== main.py =====\nprint(1)\n"
    assert "+print(1)" in shown["agent-changes.diff"]
    assert "events.jsonl" not in shown


def test_a_golden_patch_never_stands_in_for_the_agents_work(judge, server):
    patch = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n"
    golden = {"golden_patch": {"inline": patch}}
    answer(server, 5)
    judge("prompt", {"evidence": ["golden_patch"]}, **golden)
    assert documents(server.requests[0]) == {
        "final-output.txt": "Greet me",
        "reference-solution.diff": patch,
    }
    judge("prompt", {"evidence": ["golden_patch", "trajectory"]}, prompt=patch, **golden)
    assert "reference-solution.diff" not in documents(server.requests[1])
    result = judge("prompt", {"evidence": ["golden_patch"]}, prompt=patch, **golden)
    assert (result.status, len(server.requests)) == ("error", 2)


@pytest.mark.parametrize(
    ("aggregation", "raws", "threshold", "score", "passed"),
    [
        ("mean", [5, 2, 2], 0.5, 0.5, True),
        ("median", [5, 2, 2], 0.5, 0.25, False),
        ("min", [5, 4, 3], 0.5, 0.5, True),
        ("majority", [3, 3, 1], 0.5, 1, True),
        ("majority", [5, 2, 2], 0.5, 0, False),
        ("majority", [5, 2], 0.5, 0.625, True),
        ("majority", [3, 1], 0.5, 0.25, False),
        ("unanimous", [5, 5, 2], 0.5, 0.75, False),
        ("unanimous", [4, 4], 0.75, 0.75, True),
    ],
)
def test_aggregations(judge, server, aggregation, raws, threshold, score, passed):
    answers = {name: (raw,) for name, raw in zip("abc", raws, strict=False)}
    by_model(server, **answers)
    config = {"models": [*answers], "aggregation": aggregation, "threshold": threshold}
    result = judge("panel", config)
    assert (result.score, result.passed, result.errored) == (score, passed, False)
    assert result.metadata["disagreement"] == (max(raws) - min(raws)) / 4
    assert [one.name for one in result.details] == [f"panel/{name}" for name in answers]


CRITERIA = [
    {"name": "Works", "description": "It runs", "weight": 3, "scoring": "binary"},
    {"name": "Tidy", "pass_threshold": 0.75},
]


@pytest.mark.parametrize(
    ("required", "config", "passed"),
    [(True, {}, False), (False, {}, True), (False, {"overall_threshold": 0.9}, False)],
)
def test_criteria_are_weighted_and_can_be_required(judge, server, required, config, passed):
    by_model(server, a=(1, {"works: It runs": 1, "Tidy": 4}), b=(1, {"tidy": 2, "Works": 1}))
    criteria = [CRITERIA[0], {**CRITERIA[1], "required": required}]
    result = judge("panel", {"models": ["a", "b"], "criteria": criteria, **config}, rubric=RUBRIC)
    assert (result.score, result.passed) == (0.875, passed)
    assert [(one.name, one.score, one.passed) for one in result.details[:2]] == [
        ("panel/criterion/Works", 1, True),
        ("panel/criterion/Tidy", 0.5, False),
    ]
    assert [one.name for one in result.details[2].details] == ["panel/a/Works", "panel/a/Tidy"]
    assert RUBRIC[0] not in server.requests[0].text


@pytest.mark.parametrize(
    "bad", [Fail(400), (5, {"Works": 5, "Tidy": 5}), (5, {"Runs": 1, "Neat": 5})]
)
def test_one_failed_judge_makes_the_panel_an_error(judge, server, bad):
    by_model(server, a=(5, {"Works": 1, "Tidy": 5}), b=bad)
    result = judge("panel", {"models": ["a", "b"], "criteria": CRITERIA})
    assert (result.status, result.score, judge.trial.passed) == ("error", 1, False)
    assert result.evidence.startswith("1 of 2 judges gave no verdict. b: ")


def test_a_repeated_model_is_told_apart_and_all_failing_scores_zero(judge, server):
    by_model(server, a=Fail(400))
    result = judge("panel", {"models": ["a", {"model": "a", "reasoning_effort": "high"}]})
    assert (result.status, result.score) == ("error", 0)
    assert [one.name for one in result.details] == ["panel/a#1", "panel/a@high"]
    assert {one.body.get("reasoning_effort") for one in server.requests} == {None, "high"}


@pytest.mark.parametrize(
    ("grader", "config", "problem"),
    [
        (PROMPT, {"threshold": 7}, "threshold"),
        (PROMPT, {"scoring": "stars"}, "scoring"),
        (PROMPT, {"evidence": ["diff", "diff"]}, "listed twice"),
        (PROMPT, {"output_delivery": "inline"}, "output_delivery"),
        (PANEL, {}, "models"),
        (PANEL, {"models": []}, "models"),
        (PANEL, {"models": ["a", {"model": "a"}]}, "listed twice"),
        (PANEL, {"models": ["a"], "criteria": [{"name": "x"}, {"name": "X"}]}, "rename one"),
        (PANEL, {"models": ["a"], "criteria": [{"name": "x", "weight": 0}]}, "every weight is 0"),
    ],
)
def test_bad_configs(grader, config, problem):
    with pytest.raises(TrialrunError, match=problem):
        validate_config(grader, config)


def test_what_planning_and_lint_are_told():
    def describe(grader, **config):
        return grader.describe(validate_config(grader, config))

    plain = describe(PROMPT, evidence=[])
    assert (plain.reads, plain.judge_calls) == ({"judge", "output", "events", "metrics"}, 1)
    assert (plain.wants_rubric, plain.uses_golden_patch, plain.warnings) == (False, False, [])
    panel = describe(
        PANEL,
        models=["a", "b"],
        prompt="Be fair.",
        evidence=["repo", "golden_patch"],
        output_delivery="workspace",
        overall_threshold=0.5,
    )
    assert (panel.reads, panel.judge_calls) == ({"judge", "workspace"}, 2)
    assert panel.wants_rubric and panel.uses_golden_patch
    assert [code for code, _ in panel.warnings] == [
        "deprecated-grader-config",
        "invalid-grader-config",
    ]
    assert not describe(PANEL, models=["a"], prompt="Be fair.", criteria=CRITERIA).wants_rubric
