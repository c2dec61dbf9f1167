"""Whether a run is running, finished or incomplete, and what kind of run it is."""

import json
import os
import shutil
import subprocess
import threading

import pytest

import trialrun
from support import made_runs
from support.report_runs import trial, write_run
from trialrun.base import posix
from trialrun.record.lock import FolderLock, is_being_written
from trialrun_core import TrialrunError


def progress(folder):
    return trialrun.open_run(folder).progress


def test_a_live_run_is_told_from_its_copy_and_from_a_killed_one(project, tmp_path):
    with made_runs.hanging_after_three(project):
        folder = project.latest_run()
        copy = shutil.copytree(folder, tmp_path / "copy")
        copy.chmod(0o555)
        assert str(progress(folder)) == "running, 3 of 8"
        assert str(progress(copy)) == "incomplete, 3 of 8"
        assert "demo: running, 3 of 8\n" in project.cli("show").stdout

    run = trialrun.open_run(folder)
    assert (run.status, str(run.progress)) == ("running", "incomplete, 3 of 8")
    shown = project.cli("show").stdout
    assert "incomplete, 3 of 8: it was killed" in shown
    command = shown.partition("Finish it with: trialrun ")[2].partition("\n")[0]
    (project.path / "calls").write_text("\n" * 9)
    assert project.cli(*command.split()).exit_code == 0
    assert str(progress(folder)) == "finished, 8 of 8"


def test_an_interrupted_run_says_so(project):
    with made_runs.hanging_after_three(project) as process:
        process.terminate()
        process.wait()
    found = progress(project.latest_run())
    assert (str(found), found.reason) == ("incomplete, 3 of 8", "the run was interrupted")


@pytest.mark.parametrize("command", ["eval", "gate"])
def test_every_summary_of_a_run_out_of_budget_says_how_far_it_got(project, command):
    _, *flags = made_runs.eight_trials(project)
    flags += ["--baseline", "none"] if command == "gate" else ["--reporter-plugin", "github"]
    env = {"GITHUB_STEP_SUMMARY": str(project.path / "job.md")}
    done = project.cli(command, *flags, "--max-total-tokens", "300", env=env)
    folder = project.latest_run()
    files = [folder / "eval-results.md", folder / "gate.md" if command == "gate" else "job.md"]
    for text in (done.stderr, *((project.path / file).read_text() for file in files)):
        assert "incomplete, 3 of 8" in text
    assert "--max-total-tokens is 300" in progress(folder).reason

    assert project.cli("resume", folder, "--max-total-tokens", "9000").exit_code == 0
    assert (progress(folder).state, progress(folder).reason) == ("finished", None)
    assert "stopReason" not in (folder / "run.json").read_text()
    if command == "gate":  # As if it were killed while it confirmed.
        (folder / "gate.json").unlink()
        assert progress(folder).reason == "the gate ended before it gave a verdict"


def test_readers_never_make_a_writer_fail(tmp_path):
    reader = os.open(tmp_path, os.O_RDONLY)
    posix.fcntl.flock(reader, posix.fcntl.LOCK_SH)  # A reader, caught in the act.
    assert is_being_written(tmp_path) is False
    threading.Timer(0.05, os.close, [reader]).start()
    lock = FolderLock(tmp_path)
    assert is_being_written(tmp_path) is True
    with pytest.raises(TrialrunError, match="another process is writing"):
        FolderLock(tmp_path)
    lock.release()


def test_without_locks_a_run_is_not_called_dead(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError("no locks available")

    monkeypatch.setattr(posix.fcntl, "flock", unsupported)
    folder = write_run(tmp_path, [trial()], unrun=[trial("sub")], status="running")
    assert "or is still going" in progress(folder).reason
    FolderLock(folder).release()


def test_of_vallys_runs_only_what_is_known_is_said(viewer_runs, tmp_path):
    folder = viewer_runs("vally").copy(tmp_path).before
    assert str(progress(folder)) == "finished, 4 of 4"
    lines = (folder / "results.jsonl").read_text().splitlines(keepends=True)[:4]
    lines.sort(key=lambda line: json.loads(line)["stimulus"])
    for kept, said in ((3, "incomplete, 3 recorded"), (2, "may be incomplete, 2 recorded")):
        (folder / "results.jsonl").write_text("".join(lines[:kept]))
        assert str(progress(folder)) == said


def test_a_run_says_whose_work_it_holds_and_at_which_commit(project):
    def git(*words):
        identity = "-c", "user.name=a", "-c", "user.email=a@example.com"
        return subprocess.check_output(["git", *identity, *words], cwd=project.path, text=True)

    one = made_runs.stimulus("a") | {"golden_command": "touch done"}
    project.write("eval.yaml", made_runs.spec("echo ok", one, runs=1))
    git("init", "-q", "-b", "topic")
    git("commit", "-q", "--allow-empty", "-m", "Start")
    first = trialrun.open_run(project.evaluate("eval.yaml").run_dir)
    assert (first.work, first.label) == ("new", None)
    assert (first.manifest.commit, first.manifest.branch) == (
        git("rev-parse", "@").strip(),
        "topic",
    )

    project.cli("grade", "--run-dir", first.path)
    again = trialrun.open_run(project.latest_run())
    assert (again.work, again.label) == ("regraded", "re-graded")
    assert again.manifest.graded_from.folder == first.path.name
    options = {"grader": "output-contains", "output_dir": project.path / "parts"}
    part = trialrun.open_run(trialrun.regrade(first, first.slots, **options).run_dir)
    assert (part.work, part.label) == ("regraded", "re-graded in part, for calibration")
    project.cli("oracle", "-e", "eval.yaml", "--output-dir", "trialrun-results")
    oracle = trialrun.open_run(project.latest_run())
    assert (oracle.work, oracle.label) == ("scripted", "oracle")
