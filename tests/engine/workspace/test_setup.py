import os
import subprocess
import sys

import pytest

from support.specs import grader, is_running, only_trial, patch_of, run, says, shell, spec, stimulus
from trialrun_core import TrialrunError


def files(*pairs, **more):
    return {"files": [{"src": src, "dest": dest} for src, dest in pairs], **more}


def outputs(result):
    return [
        trial.trajectory.output if trial.trajectory else trial.error for trial in result.trials()
    ]


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    done = subprocess.run(
        ["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True
    )
    return done.stdout


@pytest.fixture
def repository(project):
    folder = project.write("repo/version.txt", "one").parent
    project.write("repo/docs/a.md", "")
    project.write("repo/src/a.py", "")
    git(folder, "init", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "one")
    git(folder, "tag", "v1")
    project.write("repo/version.txt", "two")
    git(folder, "commit", "-am", "two")
    return folder


def test_files_then_skills_then_commands_and_none_of_it_is_a_change(project):
    project.write("app/run.sh", "#!/bin/sh\necho ran")
    (project.path / "app/link").symlink_to("run.sh")
    project.write("skills/greet/SKILL.md", "---\nname: greeter\n---\n")
    environment = files(
        ("app", "deep/app"),
        skills=["skills/greet"],
        commands=["ls greet > seen; echo $A >> seen"],
        env={"A": "agent"},
    )
    agent = shell("deep/app/run.sh; readlink deep/app/link; cat seen; echo $A")
    result = run(project, spec(executor=agent, agent_environment=environment))
    assert outputs(result) == ["ran\nrun.sh\nSKILL.md\n\nagent"]
    assert only_trial(result).trajectory.metadata.skills_loaded == ("greeter",)
    assert patch_of(result) == ""


VANDALISM = [
    "echo changed > a/one",
    "printf 'ONE' > a/one; touch -r b/two a/one",
    "rm -r a",
    "chmod 000 a/one; chmod 500 b",
    "rm a/one; mkdir a/one",
    "rm a/one; ln -s ../b/two a/one",
    "mv a c; ln -s c a",
    "ln a/one a/twin; mkfifo pipe; mkdir -p new/deep; touch new/deep/x ../outside",
    "cd ..; rm -rf workspace",
    "chmod 000 .",
]


@pytest.mark.parametrize("damage", VANDALISM)
def test_no_trial_sees_what_an_earlier_one_did(project, damage):
    for name in ("a/one", "b/two"):
        os.utime(project.write(f"fixture/{name}", name[2:]), (1, 1))
    look = "ls -A ..  | grep -v -e agent; find . -mindepth 1 -exec ls -ldn {} + | grep -v ^d | sort -k 9; ls -ld . a b | cut -c1-10; cat a/one b/two"
    document = spec(
        executor=shell(f"{look}; {damage}"),
        agent_environment=files(("fixture", ".")),
        defaults={"runs": 3},
    )
    result = run(project, document, workers=1)
    first, *later = outputs(result)
    assert first.endswith("onetwo") and later == [first, first]
    assert len({trial.trajectory.work_dir for trial in result.trials()}) == 3
    assert (project.path / "fixture/a/one").read_text() == "one"


def test_each_trial_gets_a_virtual_environment_that_works_where_it_is(project):
    environment = {"commands": [f"{sys.executable} -m venv --without-pip env"]}
    agent = shell('. env/bin/activate; test "$VIRTUAL_ENV" = "$PWD/env" && echo own')
    assert (
        outputs(
            run(project, spec(executor=agent, agent_environment=environment, defaults={"runs": 2}))
        )
        == ["own"] * 2
    )


def test_a_server_from_setup_lasts_until_the_trial_ends(project):
    environment = {"commands": ["sleep 300 & echo $! > pid"]}
    graded = stimulus("s", grader("run-command", command="kill -0 $(cat pid)"))
    trial = only_trial(
        run(project, spec(graded, executor=shell("cat pid"), agent_environment=environment))
    )
    assert trial.passed
    assert not is_running(trial.trajectory.output)


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"commands": ["echo why >&2; exit 4"]}, "exited with 4: why"),
        ({"commands": ["sleep 300"], "commandTimeout": "100ms"}, "raise commandTimeout"),
        ({"git": {"type": "worktree", "source": "absent"}}, "cannot find"),
        (files(("skill", "skill"), skills=["skill"]), 'has a "skill" already'),
    ],
)
def test_a_setup_failure_is_blamed_on_setup(project, environment, message):
    project.write("skill/SKILL.md", "")
    trial = only_trial(run(project, spec(agent_environment=environment)))
    assert (trial.status, trial.blame, trial.attempts) == ("error", "setup", 1)
    assert message in trial.error


def test_assets_are_outside_the_workspace(project):
    project.write("key.txt", "asset")
    environment = {
        "files": [{"src": "key.txt", "dest": "k", "dest_root": "assets"}],
        "env": {"AT": "$${EVALUATE_ASSETS}/k"},
    }
    agent = shell('ls -A; cat "$AT" "$EVALUATE_ASSETS/k"')
    assert outputs(run(project, spec(executor=agent, agent_environment=environment))) == [
        "assetasset"
    ]


def test_grading_files_reach_only_the_graders_and_never_go_through_a_link(project):
    project.write("answer.txt", "42")
    outside = project.write("outside/answer.txt", "untouched")
    graded = stimulus(
        "s",
        grader("file-contains", path="expected/answer.txt", value="42"),
        artifacts={"include": ["**"]},
    )
    agent = shell(f"ls -A; ln -s {outside.parent} expected; touch mine")
    result = run(
        project,
        spec(
            graded, executor=agent, grading_environment=files(("answer.txt", "expected/answer.txt"))
        ),
    )
    trial = only_trial(result)
    assert (trial.passed, trial.trajectory.output, outside.read_text()) == (True, "", "untouched")
    assert "answer.txt" not in patch_of(result)
    assert os.listdir(result.run_dir / trial.trial_dir / "artifacts") == ["mine"]


def test_specs_and_answers_inside_a_skill_are_not_staged(project):
    project.write("greet/SKILL.md", "")
    project.write("greet/evals/answer.txt", "42")
    project.write("greet/evals/other.eval.yaml", "")
    environment = {
        "agent_environment": {"skills": [".."]},
        "grading_environment": files(("answer.txt", "a")),
    }
    project.write("greet/evals/mine.yaml", spec(executor=shell("find . -type f"), **environment))
    assert outputs(project.evaluate("greet/evals/mine.yaml", quiet=True)) == ["./greet/SKILL.md"]


def test_skill_dir_serves_only_stimuli_that_name_no_skills(project):
    project.write("skills/greet/SKILL.md", "")
    document = spec(
        stimulus("a"), stimulus("b", agent_environment={"skills": []}), executor=shell("ls")
    )
    assert outputs(run(project, document, skill_dir=".", workers=1)) == ["greet", ""]


def test_a_fixture_that_holds_the_results_folder_leaves_it_out(project):
    document = spec(executor=shell("ls"), agent_environment=files((".", ".")))
    assert outputs(run(project, document)) == ["eval.yaml"]


def test_worktrees_are_made_for_each_trial_and_leave_no_trace(project, repository):
    environment = {"git": {"type": "worktree", "source": "repo", "ref": "v1"}}
    agent = shell("cat version.txt; echo more >> version.txt; rm -rf .git")
    result = run(project, spec(executor=agent, agent_environment=environment, defaults={"runs": 6}))
    assert outputs(result) == ["one"] * 6
    assert all("+onemore" in patch_of(result, trial) for trial in result.trials())
    assert len(git(repository, "worktree", "list").splitlines()) == 1
    assert git(repository, "status", "--porcelain") == ""


def test_a_clone_can_be_shallow_and_sparse(project, repository):
    clone = {"type": "clone", "url": f"file://{repository}", "shallow": True, "sparse": ["docs"]}
    agent = shell("git rev-list --count HEAD; ls; cat version.txt")
    assert outputs(run(project, spec(executor=agent, agent_environment={"git": clone}))) == [
        "1\ndocs\nversion.txt\ntwo"
    ]


def test_workspaces_can_be_kept_and_a_later_run_replaces_only_its_own(project):
    document = spec(executor=shell("ls; touch made"), defaults={"runs": 2})
    for _ in range(2):
        result = run(project, document, workspace="kept")
        assert outputs(result) == ["", ""]
    assert sorted(trial.workspace_path for trial in result.trials()) == [
        f"{project.path}/kept/main/s/trial-{n}" for n in (0, 1)
    ]
    assert (project.path / "kept/main/s/trial-1/made").exists()

    precious = project.write("mine/main/s/trial-0/precious", "")
    with pytest.raises(TrialrunError, match="is in the way"):
        run(project, document, workspace="mine")
    assert precious.exists()
    with pytest.raises(TrialrunError, match="workspace-collision"):
        run(project, document, workspace="other", model="a,b")


def test_in_place_works_in_the_folder_itself_and_still_takes_a_patch(project):
    project.write("a.txt", "old\n")
    graded = stimulus("s", grader("diff-contains", value="+new"), says("a.txt"))
    result = run(
        project, spec(graded, executor=shell("ls; echo new > a.txt")), workspace=".", in_place=True
    )
    assert result.passed
    assert patch_of(result).count("diff --git") == 1
    assert (project.path / "a.txt").read_text() == "new\n"
    refused = run(
        project, spec(agent_environment={"commands": ["true"]}), workspace=".", in_place=True
    )
    assert "cannot set up commands" in refused.summary.evals[0].error


def test_git_in_a_kept_workspace_does_not_reach_the_repository_around_it(project, repository):
    outside = "! git rev-parse --git-dir"
    graded = stimulus("s", grader("run-command", command=outside))
    document = spec(graded, executor=shell(outside), agent_environment={"commands": [outside]})
    assert run(project, document, workspace="repo/kept").passed
