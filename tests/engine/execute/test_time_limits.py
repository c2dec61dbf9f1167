"""Every pattern of the user's obeys the time limits, and a signal always ends the program."""

import signal

import pytest

from support.cli import started
from support.specs import emit, grader, only_trial, run, shell, spec, stimulus, wait_for
from trialrun.base.globs import SlowGlob, matcher
from trialrun.testing import execute

# Each would take hours.
SLOW_GLOBS = ["+(*[a-z]|-)[0-9]", "*a" * 14 + "*[0-9]"]
NAME = "a" * 120


@pytest.mark.parametrize("glob", SLOW_GLOBS)
def test_a_glob_ends(glob):
    try:
        assert not matcher(glob)(NAME)
    except SlowGlob as error:
        assert "simplify it" in str(error)


def test_a_slow_glob_errors_its_grader_and_spares_the_artifacts_trial(project):
    glob = SLOW_GLOBS[0]
    own = stimulus("s", grader("file-not-exists", path=glob), artifacts={"include": [glob]})
    trial = only_trial(run(project, spec(own, executor=shell(f"touch {NAME}"))))
    assert (trial.status, trial.blame) == ("success", "grader")
    assert "ran for over" in trial.grade.details[0].evidence


def test_a_slow_stop_when_is_not_waited_for():
    said = emit(
        "assistant_message", content="I will look at the files and run the tests " * 3 + "!"
    )
    own = {"stop_when": {"message": r"^(\w+\s?)+$"}, "graders": [grader("exit-success")]}
    trial = execute("command", config={"command": said * 500}, stimulus=own, timeout="10m")
    assert (trial.passed, trial.trajectory.end_reason) == (True, "completed")


def test_a_stop_when_that_is_searched_elsewhere_still_stops():
    line = emit("assistant_message", content="all done") + "sleep 300"
    trial = execute(
        "command", config={"command": line}, stimulus={"stop_when": {"message": "(e)+"}}
    )
    assert trial.trajectory.end_reason == "stop_condition"


STUCK = """
import pathlib, re, time
class Stuck:
    name = "stuck"
    {kind} grade(self, ctx):
        pathlib.Path("began").touch()
        {work}
def register_graders(registry):
    registry.register(Stuck())
"""


@pytest.mark.parametrize(
    ("kind", "work", "number", "codes"),
    [
        ("async def", "time.sleep(600)", signal.SIGINT, {130}),
        ("def", "re.match('(a+)+b', 'a' * 99)", signal.SIGTERM, {143, -signal.SIGKILL}),
    ],
    ids=["blocks the loop", "holds the interpreter's lock"],
)
def test_one_signal_ends_the_program_whatever_a_plugin_does(project, kind, work, number, codes):
    project.write("stuck.py", STUCK.format(kind=kind, work=work))
    project.write("eval.yaml", spec(stimulus("s", grader("stuck"))))
    with started(project, "eval", "-e", "eval.yaml", "--grader-plugin", "./stuck.py") as process:
        wait_for((project.path / "began").exists)
        process.send_signal(number)
        output, _ = process.communicate(timeout=120)
    assert process.returncode in codes
    assert "Traceback" not in output
