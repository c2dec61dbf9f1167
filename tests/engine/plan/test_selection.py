import subprocess

import pytest

from support.specs import grader, run, shell, spec, stimulus
from trialrun_core import TrialrunError


@pytest.fixture
def suites(project):
    config = {
        "paths": {"evals": "checks", "evalFilenames": ["eval.yaml", "*.eval.yaml"]},
        "suites": {
            "smoke": {"filter": {"tier": "smoke"}},
            "web": {"evals": ["checks/web/**/*.yaml"]},
        },
    }
    project.write(".trialrun.yaml", config)
    nightly = stimulus("b", tags={"tier": ["nightly"], "slow": "yes"})
    project.write(
        "checks/eval.yaml", spec(stimulus("a"), nightly, name="api", tags={"tier": "smoke"})
    )
    project.write("checks/web/deep/ui.eval.yaml", spec(stimulus("c"), name="ui"))
    project.write("checks/node_modules/eval.yaml", "broken: [")
    project.write("checks/notes.yaml", "broken: [")
    return project


def chosen(project, *specs, **options):
    return sorted(
        trial.stimulus for trial in project.evaluate(*specs, quiet=True, **options).trials()
    )


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"suite": "smoke"}, ["a"]),
        ({"suite": "web"}, ["c"]),
        ({"tag": "tier=smoke, nightly"}, ["a", "b"]),
        ({"tag": ["tier=smoke,nightly", "slow=yes"]}, ["b"]),
        ({"tag": "slow!=yes"}, ["a", "c"]),
        ({"eval_spec": "checks"}, ["a", "b", "c"]),
        ({"eval_spec": "checks", "stimulus": "[bc]"}, ["b", "c"]),
    ],
)
def test_stimuli_are_chosen_by_suite_tag_folder_and_name(suites, options, names):
    assert chosen(suites, **options) == names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "say what to run"),
        ({"suite": "smok"}, 'did you mean "smoke"'),
        ({"suite": "smoke", "tag": "a=b"}, "drop -e and --tag"),
        ({"tag": "tier=none"}, "no stimulus matches"),
        ({"tag": "tier"}, "write key=a,b"),
        ({"eval_spec": "absent.yaml"}, "absent.yaml: error: cannot read it"),
        ({"suite": "smoke", "runs": 0}, "--runs: must be greater"),
        ({"suite": "smoke", "timeout": "5"}, '--timeout: "5" is not a duration'),
        ({"suite": "smoke", "run_id": "../x"}, "--run-id"),
        ({"suite": "smoke", "wokers": 2}, 'did you mean "workers"'),
    ],
)
def test_a_bad_choice_is_explained(suites, options, message):
    with pytest.raises(TrialrunError, match=message):
        chosen(suites, **options)


def test_a_file_that_does_not_load_stops_its_suite(suites):
    suites.write("checks/other/eval.yaml", "name: [")
    with pytest.raises(TrialrunError, match=r"other/eval\.yaml"):
        chosen(suites, suite="smoke")


@pytest.mark.parametrize(
    ("name", "content", "folder"),
    [
        (".vally.yaml", "", "vally-results"),
        (".trialrun.yaml", "", "trialrun-results"),
        (".vally.yaml", "paths: {results: out/here}", "out/here"),
    ],
)
def test_the_project_file_decides_where_results_go(project, name, content, folder):
    project.write(name, content)
    assert run(project, spec()).run_dir.parent == project.path / folder


def test_each_model_gets_its_own_trials_and_flags_beat_the_spec(project):
    document = spec(executor=shell("echo $TRIALRUN_MODEL"), defaults={"runs": 5, "model": "own"})
    result = run(project, document, model="a, b,a", runs=2)
    assert sorted(trial.trajectory.output for trial in result.trials()) == ["a", "a", "b", "b"]
    assert [one.model for one in result.summary.evals] == ["a", "b"]


def test_a_stimulus_that_needs_more_than_the_executor_has_fails_at_planning(project):
    result = run(project, spec(stimulus(attachments=["eval.yaml"])))
    assert 'executor "mock" does not support attachments' in result.summary.evals[0].error
    assert list(result.trials()) == []


def test_a_run_in_which_everything_is_skipped_does_not_pass(project):
    document = spec(stimulus(supported_executors=["other"]), defaults={"runs": 3})
    result = run(project, document)
    assert ([trial.status for trial in result.trials()], result.exit_code) == (["skipped"], 1)
    assert run(project, document, require_pass=False).exit_code == 0


def test_a_dry_run_counts_trials_and_judge_calls_and_runs_nothing(project):
    judged = stimulus("judged", grader("panel", models=["a", "b"]), rubric=["Is right"])
    provider = {"baseUrl": "http://127.0.0.1:9/v1"}
    document = spec(
        stimulus(),
        judged,
        executor=shell("exit 1"),
        defaults={"runs": 3, "judge_provider": provider},
    )
    project.write("eval.yaml", document)
    done = project.cli("eval", "-e", "eval.yaml", "--dry-run")
    assert (done.exit_code, done.stdout.splitlines()[-1]) == (
        0,
        "Would run 6 trials and make 6 judge calls.",
    )
    assert not (project.path / "trialrun-results").exists()


def test_changed_since_keeps_the_evals_whose_files_changed(project):
    def git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(
            ["git", *identity, *arguments], cwd=project.path, check=True, capture_output=True
        )

    project.write("fixture/a.txt", "a")
    project.write("skills/greet/SKILL.md", "hello")
    project.write("evals/plain/eval.yaml", spec(stimulus("plain")))
    files, skills = (
        {"files": [{"src": "../../fixture", "dest": "."}]},
        {"skills": ["../../skills/greet"]},
    )
    project.write("evals/files/eval.yaml", spec(stimulus("files"), agent_environment=files))
    project.write("evals/skill/eval.yaml", spec(stimulus("skill"), agent_environment=skills))
    git("init")
    git("add", ".")
    git("commit", "-m", "one")
    git("tag", "base")

    project.write("README.md", "unrelated")
    done = project.cli("eval", "-e", "evals", "--changed-since", "base")
    assert (done.exit_code, done.stdout) == (
        0,
        "No eval's spec, fixtures or skills changed since base.\n",
    )
    project.write("fixture/untracked.txt", "b")
    assert chosen(project, "evals", changed_since="base") == ["files"]
    project.write("skills/greet/SKILL.md", "changed")
    git("commit", "-am", "two")
    assert chosen(project, changed_since="base") == ["files", "skill"]
    with pytest.raises(TrialrunError, match="--changed-since absent"):
        chosen(project, "evals", changed_since="absent")
