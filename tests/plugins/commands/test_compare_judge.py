"""`--judge-model`, with a scripted model on a loopback port."""

import json
import signal
import threading

import pytest

from support.agents import open_bench
from support.cli import started
from support.comparisons import cli, compare, folder, trials
from support.judges import SECRET, block, documents, question
from support.model_server import Call, Fail, Hang, ModelServer, Reply
from support.specs import says, shell, spec, stimulus, wait_for

JUDGE = ["--judge-model", "scripted-judge", "-e", "judge.yaml"]


def answer(winner, magnitude="much-better"):
    magnitude = "equal" if winner == "tie" else magnitude
    rating = {"reasoning": f"I pick {winner}", "winner": winner, "magnitude": magnitude}
    grade = {"criteria": [{"criterion": 1, **rating}], "overall": rating}
    return Reply(Call("submit_comparison_grade", grade))


def prefers_fixed(request):
    a, b = ("fixed" in documents(request)[f"{side}/final-output.txt"] for side in "AB")
    return answer("tie" if a == b else "A" if a else "B")


@pytest.fixture
def model(project):
    with ModelServer() as server:
        document = spec(stimulus("unused"), defaults={"judge_provider": block(server)})
        project.write("judge.yaml", document)
        yield server


def runs(project, ours=0, theirs=2, count=2, rubric=("It works", "It works")):
    found = []
    for name, passes, criterion in zip(("old", "new"), (ours, theirs), rubric, strict=True):
        lines = trials({"a": passes}, count, model=f"{name}-model")
        for line in lines:
            line["trajectory"]["stimulus"]["rubric"] = [criterion]
        found.append(folder(project, name, lines))
    return found


def ratings(record):
    return [
        (one["winner"], one["magnitude"], one["score"]) for one in record["stimuli"][0]["trials"]
    ]


def test_each_pair_is_judged_in_both_orders(project, model):
    model.script("", prefers_fixed)
    flags = [*JUDGE, "--verbose", "--judge-reasoning-effort", "high"]
    done, record = compare(project, *runs(project, 1, 2), flags=flags)
    assert (done.exit_code, ratings(record)) == (
        0,
        [("tie", "equal", 0), ("treatment", "much-better", 1)],
    )
    summary, criteria = record["summary"], record["stimuli"][0]["trials"][1]["criteria"]
    assert (summary["meanScore"], summary["judgeModel"], summary["verdict"]) == (
        0.5,
        "scripted-judge",
        "underpowered",
    )
    assert [(one["criterion"], one["winner"]) for one in criteria] == [("It works", "treatment")]
    shown = [
        [documents(one)[f"{side}/final-output.txt"] for side in "AB"] for one in model.requests
    ]
    assert sorted(shown) == [
        ["fixed", "fixed"],
        ["fixed", "fixed"],
        ["fixed", "gave up"],
        ["gave up", "fixed"],
    ]
    for request in model.requests:
        assert (request.body["model"], request.body["reasoning_effort"]) == (
            "scripted-judge",
            "high",
        )
        assert "1. It works" in question(request)
        assert "-model" not in request.text
    for words in ("Wins 1, ties 1, losses 0", "I pick B", "440 tokens"):
        assert words in done.stdout


@pytest.mark.parametrize(
    ("first", "second", "rating"),
    [
        (answer("A"), answer("A"), ("tie", "equal", 0)),
        (answer("B"), answer("tie"), ("tie", "equal", 0)),
        (answer("B"), answer("A", "slightly-better"), ("treatment", "slightly-better", 0.4)),
        (answer("A", "slightly-better"), answer("B"), ("baseline", "slightly-worse", -0.4)),
    ],
)
def test_the_two_orders_must_agree_and_the_weaker_counts(project, model, first, second, rating):
    model.script(
        "", lambda sent: first if documents(sent)["B/final-output.txt"] == "fixed" else second
    )
    assert ratings(compare(project, *runs(project, count=1), flags=JUDGE)[1]) == [rating]


def test_pairs_are_judged_at_once_up_to_workers(project, model):
    """Nothing is answered until three pairs wait, and a fourth must not come before."""
    arrived, release, answer_now, early = [], threading.Event(), model._answer, []

    def hold(request):
        arrived.append(request)
        if len(arrived) == 6:
            release.set()
        early.append(release.wait(30))
        assert len(arrived) - len(model.requests) <= 6
        return answer_now(request)

    model._answer = hold
    model.script("", prefers_fixed)
    _, record = compare(project, *runs(project, 0, 6, 6), flags=[*JUDGE, "--workers", "3"])
    assert (record["summary"]["wins"], early) == (6, [True] * 12)


@pytest.mark.parametrize(
    "steps", [[Fail(400, "no such model")], [Reply("B is best")] * 3, [answer("A", "equal")] * 3]
)
def test_a_failing_judge_gives_no_score(project, model, steps):
    model.script("", *steps)
    done, record = compare(project, *runs(project, 0, 5, 5), flags=JUDGE)
    summary, pair = record["summary"], record["stimuli"][0]["trials"][0]
    assert (done.exit_code, "did not rate 5 of 5 pairs" in done.stderr) == (1, True)
    assert (summary["verdict"], summary["trialCount"], summary["erroredCount"]) == ("better", 0, 5)
    assert (summary["meanScore"], summary["ties"], ratings(record)) == (
        None,
        0,
        [(None, None, None)] * 5,
    )
    assert (pair["errored"], pair["failure"]["errorClass"]) == (True, "judge")


def test_a_pair_with_one_answer_is_left_out_and_the_rest_are_kept(project, model):
    def step(request):
        unlucky = documents(request)["A/final-output.txt"] == "gave up"
        return Fail(400, "too long") if unlucky else answer("tie")

    model.script("", step)
    done, record = compare(project, *runs(project, 1, 2), flags=JUDGE)
    assert (done.exit_code, "too long" in done.stderr) == (1, True)
    assert ratings(record) == [("tie", "equal", 0), (None, None, None)]


def test_a_rate_limit_is_retried_and_a_hopeless_judge_is_given_up(project, model):
    sides = runs(project, 0, 30, 30)
    model.script("", Fail(429, retry_after=0, times=3), prefers_fixed)
    assert compare(project, *sides, flags=JUDGE)[1]["summary"]["wins"] == 30
    model.requests.clear()
    model.script("", Fail(401, "bad key"))
    assert compare(project, *sides, flags=JUDGE)[1]["summary"]["erroredCount"] == 30
    assert len(model.requests) <= 30


def test_a_regression_that_only_the_judge_sees_fails_the_gate(project, model):
    model.script("", prefers_fixed)
    done, record = compare(project, *runs(project, 3, 0, 3), flags=[*JUDGE, "--fail-on-regression"])
    assert (done.exit_code, record["summary"]["verdict"]) == (1, "underpowered")
    assert "the judge finds new worse" in done.stderr


def test_rubrics_that_differ_need_a_spec_to_decide(project, model):
    model.script("", prefers_fixed)
    old, new = runs(project, rubric=("Short", "Long"))
    done = cli(project, "compare", "--baseline", old, "--treatment", new, *JUDGE)
    assert (done.exit_code, "pass -e with the spec" in done.stderr, model.requests) == (1, True, [])
    given = stimulus("a", rubric=["${WHAT}"])
    project.write("judge.yaml", spec(given, defaults={"judge_provider": block(model)}))
    compare(project, old, new, flags=[*JUDGE, "--param", "WHAT=Polite"])
    assert ["1. Polite" in question(one) for one in model.requests] == [True] * 4


def test_the_provider_may_come_from_variables_and_secrets_are_not_sent(project, model, monkeypatch):
    monkeypatch.setenv("VALLY_JUDGE_PROVIDER_SOURCE", "copilot-env")
    monkeypatch.setenv("COPILOT_PROVIDER_BASE_URL", f"{model.url}/v1")
    monkeypatch.setenv("DEPLOY_TOKEN", SECRET)
    model.script("", answer("tie"))
    old, new = runs(project, count=1, rubric=[f"Uses {SECRET}"] * 2)
    assert compare(project, old, new, flags=JUDGE[:2])[0].exit_code == 0
    assert ["Uses [REDACTED:DEPLOY_TOKEN]" in one.text for one in model.requests] == [True] * 2


def test_a_bad_spec_or_a_missing_key_stops_it_first(project, model):
    old, new = runs(project)
    flags = "compare", "--baseline", old, "--treatment", new, *JUDGE
    project.write(
        "judge.yaml", spec(defaults={"judge_provider": block(model, apiKeyEnv="UNSET_KEY")})
    )
    assert "UNSET_KEY" in cli(project, *flags).stderr
    project.write("judge.yaml", "name: [")
    done = cli(project, *flags)
    assert (done.exit_code, done.stdout, "judge.yaml:" in done.stderr) == (1, "", True)


def test_an_interrupt_keeps_the_answers_so_far(project, model):
    model.script("", lambda sent: answer("tie") if len(model.requests) <= 2 else Hang())
    old, new = runs(project)
    flags = "--baseline", old, "--treatment", new, "--workers", "1", "--output", "out.jsonl"
    with started(project, "compare", *flags, *JUDGE) as process:
        wait_for(lambda: len(model.requests) == 4)
        process.send_signal(signal.SIGINT)
        assert (process.wait(), "Traceback" in process.stdout.read()) == (130, False)
    record = json.loads((project.path / "out.jsonl").read_text())
    assert ratings(record) == [("tie", "equal", 0), (None, None, None)]


def test_an_experiment_judges_with_its_specs_provider(project, model):
    model.script("", prefers_fixed)
    defaults = {"judge_provider": block(model), "runs": 2}
    task = stimulus("s", says("fixed"), rubric=["It works"])
    project.write("eval.yaml", spec(task, executor=shell("echo $SAY"), defaults=defaults))
    variants = {name: {"environment": {"env": {"SAY": name}}} for name in ("broken", "fixed")}
    document = {"name": "e", "evals": ["eval.yaml"], "baseline": "broken", "variants": variants}
    project.write("e.yaml", document | {"vary": ["/environment/env"]})
    command = "experiment", "run", "e.yaml", "--compare", *JUDGE[:2]
    done = project.cli(*command)
    assert (done.exit_code, "Wins 2, ties 0, losses 0" in done.stdout) == (0, True), done.output
    assert all("1. It works" in question(one) for one in model.requests)
    model.script("", Fail(400))
    assert project.cli(*command).exit_code == 1


@pytest.mark.real
def test_copilot_can_be_the_judge(project, tmp_path):
    """It is the one provider that starts a process."""
    with open_bench("copilot_sdk", tmp_path / "bench") as bench, ModelServer() as bench.model:
        bench.model.script("", prefers_fixed)
        endpoint = block(bench.model, type="copilot", apiKeyEnv="MODEL_KEY")
        bench.write("judge.yaml", json.dumps(spec(defaults={"judge_provider": endpoint})))
        old, new = runs(project, count=1)
        done = bench.cli("compare", "--baseline", old, "--treatment", new, *JUDGE)
    assert (done.returncode, "Wins 1, ties 0" in done.stdout) == (0, True), done.stdout
    assert list((tmp_path / "bench/tmp").glob("trialrun-*")) == []
