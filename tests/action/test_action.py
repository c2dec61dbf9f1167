"""action.yml, run against a stand-in for GitHub, and the workflow in docs/ci.md."""

import itertools
import json
import re
import shutil
import subprocess

import pytest
import yaml

from support.github import ACTION, BOT, ROOT, TOKEN, GitHub, run_action
from support.specs import says, shell, spec, stimulus


@pytest.fixture
def github():
    with GitHub() as server:
        yield server
        server.shutdown()


@pytest.fixture
def job(github, project, tmp_path):
    numbers = itertools.count()

    def run(*, pull_request=True, **inputs):
        temp = tmp_path / f"runner-{next(numbers)}"
        return run_action(github, project, temp, pull_request=pull_request, **inputs)

    return run


def write_suite(project, word):
    stimuli = stimulus("works", says("good")), stimulus("never did", says("perfect"))
    agent = shell(f"echo {word} $GATE_TOKEN")
    project.write("evals/eval.yaml", spec(*stimuli, executor=agent, depends_on=[]))


@pytest.fixture
def stand_in(project):
    """A `trialrun` that notes its arguments and its baseline, and writes a summary."""
    script = """#!/usr/bin/env python3
import json, pathlib, sys
words = sys.argv[1:]
held = [path.name for path in pathlib.Path(words[2]).glob("*")]
pathlib.Path("seen.json").write_text(json.dumps({"words": words, "baseline": held}))
folder = pathlib.Path(words[-1], "run")
folder.mkdir(parents=True)
(folder / "run.json").write_text('{"status": "failed"}')
(folder / "gate.md").write_text("## Verdict\\n" + "### More\\n" * 10_000)
"""
    return str(project.write("stand-in", script))


def seen(project):
    return json.loads((project.path / "seen.json").read_text())


def test_main_saves_its_run_and_a_pull_request_is_gated_in_one_comment(job, github, project):
    write_suite(project, "good")
    first = job()
    assert (first.passed, "no baseline yet" in first.summary) == (False, True)

    saved = job(pull_request=False)
    assert (saved.passed, github.artifacts[0]["name"]) == (True, "trialrun-baseline")
    assert "never did" in saved.summary
    assert "reused" in job(pull_request=False).log

    same = job()
    assert (same.passed, same.outputs["verdict"]) == (True, "passed")
    assert "by reusing 2 trials" in same.summary

    write_suite(project, "bad")
    broken = job(**{"confirm-runs": "2"})
    assert (broken.passed, broken.outputs["verdict"]) == (False, "failed")
    assert broken.summary.startswith("## Gate failed: 1 stimulus broke")
    assert "it said: bad\n" in broken.summary  # It had no token to say.
    [comment] = github.comments
    assert broken.summary in comment["body"]
    assert (github.artifacts[0]["name"], TOKEN in broken.log) == ("trialrun-run", False)

    assert not job(args="-e nowhere").passed
    assert (len(github.comments), "no verdict" in comment["body"]) == (1, True)


def packed(tmp_path, name):
    (tmp_path / name).mkdir()
    file = shutil.make_archive(tmp_path / f"{name}-packed", "gztar", tmp_path, name)
    with open(file, "rb") as stream:
        return {"run.tar.gz": stream.read()}


def test_the_baseline_is_the_newest_of_this_repositorys_branch(
    job, github, project, stand_in, tmp_path
):
    for name in ("older", "right"):
        github.add_artifact("trialrun-baseline", packed(tmp_path, name))
    wrong = packed(tmp_path, "wrong")
    github.add_artifact("trialrun-run", wrong)
    for how in [{"fork": True}, {"branch": "topic"}, {"expired": True}] * 40:
        github.add_artifact("trialrun-baseline", wrong, **how)
    assert job(program=stand_in).passed
    assert seen(project)["baseline"] == ["right"]


def test_a_run_that_stopped_early_is_not_saved_as_the_baseline(job, github, stand_in):
    job(pull_request=False, program=stand_in)
    assert ([one["name"] for one in github.artifacts], github.comments) == (["trialrun-run"], [])


@pytest.mark.parametrize("words", ["actions: read", "is no baseline"])
def test_a_baseline_that_cannot_be_had_stops_it_before_it_pays(
    job, github, project, stand_in, words
):
    github.add_artifact("trialrun-baseline", {"other.txt": ""})
    github.permissions -= {words.partition(":")[0]}
    done = job(program=stand_in)
    assert (done.passed, words in done.log) == (False, True)
    assert not (project.path / "seen.json").exists()


@pytest.mark.parametrize("user", [None, {"login": "owner", "type": "User"}])
def test_only_its_own_comment_is_updated(job, github, stand_in, user):
    github.user = user
    job(program=stand_in)
    body = github.comments.pop()["body"]
    assert ("Cut short" in body, body.endswith("/actions/runs/42)\n")) == (True, True)
    for _ in range(60):
        github.add_comment(body, {"login": "someone", "type": "User"})
        github.add_comment("another tool's", user or BOT)
    own = github.add_comment(body.splitlines()[0] + "\nstale", user or BOT)
    job(program=stand_in)
    assert (len(github.comments), own["body"]) == (121, body)
    job(program=stand_in, name="second job")
    assert len(github.comments) == 122


def test_without_permission_or_wish_the_summary_is_on_the_job_alone(job, github, stand_in):
    assert job(program=stand_in, comment="false").summary.startswith("## Verdict")
    github.permissions.remove("pull-requests")
    done = job(program=stand_in)
    assert (done.passed, done.summary[:10], github.comments) == (True, "## Verdict", [])
    assert "::notice::The summary is on the job" in done.log


def test_inputs_stay_text(job, project, stand_in):
    assert not [step for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")]
    odd = "$(touch ran) `touch ran`; touch ran"
    inputs = dict.fromkeys(("name", "baseline-branch", "confirm-runs", "comment"), odd)
    assert job(program=stand_in, args=f"--stimulus '{odd}' * $HOME", **inputs).passed
    assert seen(project)["words"][4:9] == [odd, "--stimulus", odd, "*", "$HOME"]
    for inputs, words in (
        ({"program": odd}, "::error::program: cannot start"),
        ({"program": "", "extras": odd}, "::error::extras:"),
        ({"args": "-e 'open"}, "::error::args: No closing quotation"),
    ):
        done = job(**inputs)
        assert (done.passed, words in done.log) == (False, True)
    assert not (project.path / "ran").exists()


@pytest.mark.release
@pytest.mark.timeout(900)
def test_it_installs_trialrun(job, project):
    write_suite(project, "good perfect")
    done = job(program="")
    assert (done.passed, done.outputs["verdict"]) == (True, "passed"), done.log


@pytest.mark.real
def test_the_documented_workflow_and_the_actions_steps_pass_actionlint(project):
    (workflow,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    subprocess.run(["git", "init", "-q"], cwd=project.path, check=True)
    shutil.copy(ROOT / "action.yml", project.path)

    def lint(text):
        project.write(".github/workflows/evals.yml", text)
        command = [ROOT / ".tools/bin/actionlint"]
        done = subprocess.run(command, cwd=project.path, text=True, capture_output=True)
        return done.returncode, done.stdout + done.stderr

    assert lint(workflow) == (0, "")
    # It checks an action's inputs only if the action is local, and its steps only in a workflow.
    local = workflow.replace("OWNER/trialrun@COMMIT", "./")
    assert lint(local) == (0, "")
    assert lint(local.replace("extras:", "extra:"))[0] == 1
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    jobs = {"gate": {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}}
    steps = yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": jobs})
    assert lint(steps) == (0, "")
    assert lint(steps.replace("inputs.args", "inputs.arg"))[0] == 1
