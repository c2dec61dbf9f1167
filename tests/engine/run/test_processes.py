"""No process and no temporary workspace outlives its trial."""

import signal
import subprocess
import sys

import pytest

from support.cli import started
from support.specs import (
    grader,
    is_running,
    only_trial,
    records,
    run,
    shell,
    spec,
    stimulus,
    wait_for,
)

# Each child notes its pid. All ignore SIGTERM; the last also sheds its parent and variables.
SPAWNER = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
def note():
    open(f"{sys.argv[1]}/{os.getpid()}", "w").close()
for style in ("plain", "session", "daemon", "bare"):
    if os.fork() == 0:
        if style != "plain": os.setsid()
        if style in ("daemon", "bare") and os.fork(): os._exit(0)
        note()
        os.execve("/bin/sleep", ["sleep", "300"], {} if style == "bare" else os.environ)
while len(os.listdir(sys.argv[1])) < 4: time.sleep(0.01)
note()
time.sleep(float(sys.argv[2]))
"""


@pytest.fixture
def unruly(project):
    pids, temp = project.path / "pids", project.path / "temp"
    pids.mkdir()
    temp.mkdir()
    script = project.write("spawner.py", SPAWNER)

    class Unruly:
        env = {"TMPDIR": str(temp)}  # noqa: RUF012

        def command(self, seconds=300):
            return f"{sys.executable} {script} {pids} {seconds}"

        def all_started(self):
            return len(list(pids.iterdir())) == 5

        def leftovers(self):
            return [path.name for path in pids.iterdir() if is_running(path.name)] + list(
                temp.iterdir()
            )

    return Unruly()


@pytest.mark.parametrize(("seconds", "timeout", "blame"), [(300, "4s", "timeout"), (0, "2m", None)])
def test_an_agents_children_end_with_it(project, unruly, seconds, timeout, blame):
    checker = (
        f"for pid in $(ls {project.path}/pids); do ps -o stat= -p $pid | grep -v Z; done; true"
    )
    later = stimulus(
        "z", grader("run-command", command=checker, stdout_not_matches="."), prompt="skip"
    )
    agent = shell(f'test "$TRIALRUN_PROMPT" = skip || {unruly.command(seconds)}')
    project.write("eval.yaml", spec(stimulus("a"), later, executor=agent))
    project.cli("eval", "-e", "eval.yaml", "--workers", "1", "--timeout", timeout, env=unruly.env)
    first, second = records(project.latest_run())
    assert (first.get("blame"), second["passed"]) == (blame, True)
    assert unruly.all_started() and not unruly.leftovers()


@pytest.mark.parametrize("phase", ["setup", "agent", "grading"])
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_the_run_cleanly(project, unruly, phase, number, code):
    line = {
        name: unruly.command() if name == phase else "true"
        for name in ("setup", "agent", "grading")
    }
    graded = stimulus("s", grader("run-command", command=line["grading"], timeout="5m"))
    project.write(
        "eval.yaml",
        spec(
            graded, executor=shell(line["agent"]), agent_environment={"commands": [line["setup"]]}
        ),
    )
    with started(project, "eval", "-e", "eval.yaml", env=unruly.env) as process:
        wait_for(unruly.all_started)
        process.send_signal(number)
        said = process.communicate(timeout=60)[0]
    assert (process.returncode, unruly.leftovers()) == (code, [])
    assert f"trialrun resume {project.latest_run()}" in said and "Traceback" not in said
    assert (project.latest_run() / "results.jsonl").read_text() == ""


@pytest.mark.parametrize("signals", [[signal.SIGKILL], [signal.SIGINT, signal.SIGTERM]])
def test_a_kill_or_a_second_signal_still_ends_the_agent(project, unruly, signals):
    project.write(
        "stuck.py",
        "import time\nclass S:\n def on_trial_result(s, e): pass\n def on_run_complete(s, a, b): time.sleep(600)\ndef register_reporters(r): r.register(S())",
    )
    project.write("eval.yaml", spec(executor=shell(unruly.command())))
    flags = "--reporter-plugin", "./stuck.py", "--shutdown-timeout", "10m"
    with started(project, "eval", "-e", "eval.yaml", *flags, env=unruly.env) as process:
        wait_for(unruly.all_started)
        for number in signals:
            process.send_signal(number)
        assert process.wait(timeout=60) in (-9, 130, 143)
    wait_for(lambda: not unruly.leftovers())


def test_a_process_started_through_a_launcher_is_ended(project):
    project.write(
        "sdk.py",
        """
import asyncio, subprocess
class Sdk:
    name = "sdk"
    async def execute(self, ctx):
        launcher = ctx.launcher(["sh", "-c"], env={"WORD": "it's", "HOME": None})
        line = 'echo "$$ $WORD ${HOME-unset}"; exec sleep 300'
        process = await asyncio.create_subprocess_exec(launcher, line, stdout=subprocess.PIPE)
        return (await process.stdout.readline()).decode()
def register_executors(registry):
    registry.register(Sdk())
""",
    )
    output = only_trial(
        run(project, spec(executor="sdk"), executor_plugin="./sdk.py")
    ).trajectory.output
    pid, *words = output.split()
    assert (words, is_running(pid)) == (["it's", "unset"], False)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can tell whose such a daemon is")
def test_a_daemon_started_through_a_launcher_is_ended(project):
    project.write(
        "sdk.py",
        """
import subprocess
class Sdk:
    name = "sdk"
    def execute(self, ctx):
        line = "cd /; env -i setsid sleep 60 >/dev/null & echo $!; sleep 0.2"
        return subprocess.check_output([ctx.launcher(["sh", "-c"]), line], text=True)
def register_executors(registry):
    registry.register(Sdk())
""",
    )
    trial = only_trial(run(project, spec(executor="sdk"), executor_plugin="./sdk.py"))
    assert not is_running(trial.trajectory.output)


def test_a_callers_own_children_are_left_alone(project):
    with subprocess.Popen(["sleep", "300"]) as mine:
        try:
            assert run(project, spec(executor=shell("sleep 300 &"))).passed
            assert mine.poll() is None
        finally:
            mine.kill()
