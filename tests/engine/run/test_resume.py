import json
import os
import random
import resource
import signal
import time
from collections import Counter
from xml.etree import ElementTree

import pytest

import trialrun
from support.cli import started
from support.specs import emit, grader, records, run, says, shell, spec, stimulus, wait_for
from trialrun_core import TrialrunError


@pytest.fixture
def calls(project):
    """The prompts that the agent was called with, and the shell line that notes one."""
    log = project.write("calls.log", "")

    def read():
        return log.read_text().split()

    read.note = f"echo $TRIALRUN_PROMPT >> {log}; "
    return read


def numbered(count, *graders):
    return [stimulus(f"s{n:03}", *graders, prompt=f"s{n:03}") for n in range(count)]


def assert_whole(run_dir, count):
    names = [record["itemId"] for record in records(run_dir)]
    assert len(names) == len(set(names)) == count
    assert len(records(run_dir, "run-summary")) == 1
    assert (
        json.loads((run_dir / "results.jsonl").read_bytes().splitlines()[-1])["type"]
        == "run-summary"
    )


def test_twenty_kills_lose_nothing_and_repeat_nothing(project, calls):
    chance = random.Random(6)
    graders = says("done"), grader("run-command", command="test -f made")
    project.write(
        "eval.yaml",
        spec(*numbered(200, *graders), executor=shell(calls.note + "touch made; echo done")),
    )
    arguments, recorded = ("eval", "-e", "eval.yaml", "--junit", "--output-dir", "out"), {}

    def whole_lines():
        found = list(project.path.glob("out/*/results.jsonl"))
        return found[0].read_bytes().split(b"\n")[:-1] if found else None

    for point in sorted(chance.sample(range(170), 20)):
        with started(project, *arguments) as process:
            wait_for(lambda: (lines := whole_lines()) is not None and len(lines) >= point)  # noqa: B023
            time.sleep(chance.uniform(0, 0.01))
            process.kill()
        so_far = Counter(calls())
        for record in map(json.loads, whole_lines()):
            recorded.setdefault(record.get("stimulus"), so_far[record.get("stimulus")])
        arguments = ("resume", project.latest_run())

    assert project.cli(*arguments).exit_code == 0
    assert_whole(project.latest_run(), 200)
    in_the_end = Counter(calls())
    assert len(recorded) > 100
    assert {name: in_the_end[name] for name in recorded} == recorded
    junit = ElementTree.parse(project.latest_run() / "eval-results.junit.xml").getroot()
    assert (junit.get("tests"), junit.get("failures"), junit.get("errors")) == ("200", "0", "0")


@pytest.mark.parametrize(("cut", "again"), [(20, ["s002"]), (1, [])])
def test_a_torn_last_line_in_a_moved_folder(project, calls, cut, again):
    first = run(project, spec(*numbered(3), executor=shell(calls.note)), workers=1)
    moved = first.run_dir.rename(project.path / "moved")
    lines = (moved / "results.jsonl").read_bytes().splitlines(keepends=True)
    (moved / "results.jsonl").write_bytes(b"".join(lines[:3])[:-cut])

    result = trialrun.resume(moved)
    assert (result.passed, result.run_id, calls()[3:]) == (True, first.run_id, again)
    assert_whole(moved, 3)
    assert all((moved / trial.trial_dir / "workspace.patch").exists() for trial in result.trials())


def test_a_full_disk_aborts_the_run_and_resume_finishes_it(project, calls):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    paid = calls.note + emit("token_usage", inputTokens=1, outputTokens=1)
    project.write("eval.yaml", spec(*numbered(30), executor=shell(paid)))
    with started(
        project, "eval", "-e", "eval.yaml", "--workers", "1", preexec_fn=small_disk
    ) as process:
        said = process.communicate()[0]
    assert process.returncode == 1
    assert "cannot write" in said and "trialrun resume" in said and "Traceback" not in said
    saved = len(records(project.latest_run()))
    assert 0 < saved < 30 and len(calls()) == saved + 1

    assert trialrun.resume(project.latest_run()).passed
    assert_whole(project.latest_run(), 30)
    assert len(calls()) == 30  # The trial whose line did not fit was not lost either.


def test_a_kill_during_grading_does_not_cost_the_agents_run(project, calls):
    slow = f"test -f made && (mkdir {project.path}/grading && sleep 300; true)"
    graded = stimulus("s", grader("run-command", command=slow, timeout="5m"), prompt="s")
    project.write("eval.yaml", spec(graded, executor=shell(calls.note + "touch made")))
    with started(project, "eval", "-e", "eval.yaml") as process:
        wait_for((project.path / "grading").exists)
        process.kill()
    assert trialrun.resume(project.latest_run()).passed
    assert calls() == ["s"]
    assert not list(project.latest_run().rglob("trajectory.json"))


def test_errors_redoes_errors_and_only_regrades_where_grading_failed(project, calls):
    mended, check = project.path / "mended", project.path / "check"
    stimuli = [
        stimulus("agent", prompt="agent"),
        stimulus("failure", says("absent"), prompt="failure"),
        stimulus("grader", grader("program", program=str(check)), prompt="grader"),
    ]
    agent = shell(f"{calls.note} touch made; test $TRIALRUN_PROMPT != agent -o -e {mended}")
    first = run(project, spec(*stimuli, executor=agent), workers=1)
    assert first.summary.errors == {"agent": 1, "grader": 1}
    assert trialrun.resume(first.run_dir).summary.errors == first.summary.errors
    assert len(calls()) == 3

    mended.touch()
    project.write("check", "#!/bin/sh\ntest -f made")
    result = trialrun.resume(first.run_dir, errors=True)
    assert calls()[3:] == ["agent"]
    assert {one.stimulus: (one.passed, one.attempts) for one in result.trials()} == {
        "agent": (None, 2),
        "failure": (False, 1),
        "grader": (True, 2),
    }
    assert_whole(first.run_dir, 3)
    aside = map(json.loads, (first.run_dir / "superseded.jsonl").read_text().splitlines())
    assert [record["blame"] for record in aside] == ["agent", "grader"]


@pytest.mark.parametrize(
    ("content", "paid"), [("plain", 1), ("$PWD", 2), ("$API_KEY", 2), ("$(seq 5000000)", 2)]
)
def test_what_the_patch_leaves_out_is_saved_where_it_can_be(
    project, calls, monkeypatch, content, paid
):
    """Otherwise the agent runs again. Either way, the grader sees what the agent left."""
    monkeypatch.setenv("API_KEY", "made-up-key-0123456789")
    check = project.path / "check"
    work = f'echo built > .gitignore; mkdir built; echo "{content}" > built/a; ln -s a built/b'
    task = stimulus("s", grader("program", program=str(check)))
    first = run(project, spec(task, executor=shell(calls.note + work)))
    project.write("check", "#!/bin/sh\ntest -L built/b && test -s built/b")
    assert trialrun.resume(first.run_dir, errors=True).passed
    assert len(calls()) == paid
    assert not list(first.run_dir.rglob("*.tar"))


@pytest.mark.parametrize(
    "name", ["eval.yaml", "fixture/deep/a", "skill/SKILL.md", "agent.sh", ".trialrun.yaml"]
)
def test_changed_inputs_are_refused_by_name(project, name):
    for path in ("fixture/deep/a", "skill/SKILL.md", ".trialrun.yaml"):
        project.write(path, "")
    project.write("agent.sh", "#!/bin/sh\n")
    environment = {"files": [{"src": "fixture", "dest": "."}], "skills": ["skill"]}
    first = run(project, spec(executor=shell(["./agent.sh"]), agent_environment=environment))
    before = (first.run_dir / "results.jsonl").read_bytes()
    with (project.path / name).open("a") as file:
        file.write("\n# changed")
    with pytest.raises(
        TrialrunError, match=f"have changed:\n  {project.path / name.split('/')[0]}\nRestore"
    ):
        trialrun.resume(first.run_dir)
    assert (first.run_dir / "results.jsonl").read_bytes() == before


def test_a_folder_that_is_being_written_is_refused(project, calls):
    project.write("eval.yaml", spec(executor=shell(calls.note + "sleep 300")))
    with started(project, "eval", "-e", "eval.yaml") as process:
        wait_for(calls)
        refused = project.cli("resume", project.latest_run())
        assert process.poll() is None
        process.terminate()
        process.wait()
    assert (refused.exit_code, "another process is writing" in refused.stderr) == (1, True)


def test_a_secret_param_is_not_stored_and_can_be_given_again(project):
    secret = "param-secret-0123456789"
    first = run(
        project, spec(stimulus("s", says("-012"), prompt="${API_KEY}")), param={"API_KEY": secret}
    )
    os.truncate(first.run_dir / "results.jsonl", 0)
    refused = project.cli("resume", first.run_dir)
    assert (refused.exit_code, "secret API_KEY" in refused.stderr) == (1, True)
    assert project.cli("resume", first.run_dir, "--param", f"API_KEY={secret}").exit_code == 0
    assert secret not in (first.run_dir / "run.json").read_text()
