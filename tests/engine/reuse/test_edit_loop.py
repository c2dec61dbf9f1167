"""`--only-failed` and `--fail-fast`."""

import pytest

import trialrun
from support.specs import records, run, says, spec, stimulus
from trialrun_core import TrialrunError


def suite(wanted="bye"):
    words = {"a": "hello", "b": wanted, "c": "hello"}
    return spec(*(stimulus(name, says(word)) for name, word in words.items()))


def names(folder):
    return sorted(one["stimulus"] for one in records(folder))


def test_only_failed_repeats_the_latest_run_until_nothing_fails(project):
    first = run(project, suite(), runs=2)
    project.write("eval.yaml", suite("hel"))
    assert project.cli("eval", "--only-failed", "--junit").exit_code == 0
    assert names(project.latest_run()) == ["b", "b"]
    done = project.cli("eval", "-e", "eval.yaml", "--only-failed")
    assert (done.exit_code, done.stdout.startswith("Nothing failed")) == (0, True)
    assert project.cli("eval", "-e", "eval.yaml", "--only-failed", first.run_dir).exit_code == 0
    assert names(project.latest_run()) == ["b"]


def test_only_failed_looks_past_runs_of_other_evals_and_can_be_resumed(project):
    run(project, suite())
    project.write("other.yaml", spec(name="other"))
    project.evaluate("other.yaml", quiet=True)
    result = run(project, suite(), only_failed=True, runs=2, fail_fast=True, workers=1)
    assert names(result.run_dir) == ["b"]
    assert names(trialrun.resume(result.run_dir).run_dir) == ["b", "b"]


def test_only_failed_says_why_it_has_nothing_to_run(project):
    with pytest.raises(TrialrunError, match="holds no run"):
        run(project, suite(), only_failed=True)
    run(project, suite())
    with pytest.raises(TrialrunError, match="no longer in the specs"):
        run(project, spec(stimulus("renamed")), only_failed=True)


def test_fail_fast_starts_nothing_after_a_failure(project):
    result = run(project, suite(), fail_fast=True, workers=1)
    assert (result.exit_code, names(result.run_dir)) == (1, ["a", "b"])
    assert result.summary.stop_reason == '--fail-fast, as "b" did not pass'
    assert run(project, suite("hel"), fail_fast=True).exit_code == 0
