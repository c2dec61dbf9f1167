import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.specs import grader, run, says, shell, spec, stimulus
from trialrun.model.verdict import weighted_score
from trialrun_core import GraderResult

results = st.lists(
    st.builds(
        GraderResult,
        passed=st.booleans(),
        score=st.floats(0, 1),
        grader_type=st.sampled_from("abc"),
    ),
    min_size=1,
)
weights = st.dictionaries(st.sampled_from("abcd"), st.floats(0.001, 1000))


@given(results, weights, st.floats(0.001, 1000))
def test_a_score_is_bounded_and_depends_on_neither_order_nor_scale(results, weights, factor):
    score = weighted_score(results, weights)
    assert 0 <= score <= max(result.score for result in results) + 1e-12
    scaled = {name: weight * factor for name, weight in weights.items()}
    assert weighted_score(results[::-1], scaled) == pytest.approx(score)


@given(results, weights)
def test_a_better_result_never_lowers_the_score(results, weights):
    better = [results[0].model_copy(update={"score": 1.0}), *results[1:]]
    assert weighted_score(better, weights) >= weighted_score(results, weights) - 1e-12


def test_weights_go_by_type_and_are_normalised(project):
    graders = (
        says("hello"),
        says("absent"),
        grader("output-matches", pattern="^h"),
        {"type": "exit-success"},
    )
    scoring = {"threshold": 0.9, "weights": {"output-contains": 2, "output-matches": 8}}
    [summary] = run(project, spec(stimulus("s", *graders), scoring=scoring)).summary.evals
    assert (summary.overall_score, summary.passed) == (pytest.approx(0.9), True)


@pytest.mark.parametrize(
    ("failing", "options", "passed", "exit_code"),
    [
        (says("absent"), {}, False, 1),
        (says("absent"), {"require_pass": False}, False, 0),
        (says("absent"), {"threshold": 0.5}, True, 0),
        (says("absent"), {"skip_grade": True, "threshold": 1}, True, 0),
        ({**says("absent"), "required": True}, {"threshold": 0.5}, False, 1),
        (
            grader("program", program="no-such-program"),
            {"threshold": 0, "require_pass": False},
            False,
            1,
        ),
    ],
)
def test_verdict_and_exit_code(project, failing, options, passed, exit_code):
    result = run(project, spec(stimulus("s", says("hello"), failing)), **options)
    assert (result.passed, result.exit_code) == (passed, exit_code)


def test_a_threshold_with_nothing_graded_fails(project):
    assert not run(project, spec(), threshold=0).passed


def test_pass_rates_flakiness_and_errors_by_blame(project):
    command = f"for n in 1 2 3; do mkdir {project.path}/$n 2>/dev/null && break; done; ls {project.path} | grep -c '^[0-9]'"
    command += "; test $n != 1"
    document = spec(stimulus("s", says("3")), executor=shell(command), defaults={"runs": 4})
    [summary] = run(project, document, workers=1).summary.evals
    score = summary.stimuli[0].multi_trial.score
    assert [trial.passed for trial in summary.stimuli[0].results] == [False, False, True, True]
    assert dict(score.multi_trial) == {
        "per_trial_pass_rate": 0.5,
        "pass_at_k": 1,
        "pass_to_the_k": 0.0625,
        "k": 4,
    }
    assert (score.flaky, score.flakiness_percent, score.aggregate_score) == (True, 50, 0.5)
    assert (summary.errors, summary.had_execution_errors) == ({"agent": 1}, True)
