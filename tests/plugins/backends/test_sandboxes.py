"""What a sandbox keeps from a trial. Every file and server that a trial reaches for is the test's."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from support.backends import ARGUMENTS, SANDBOXES
from support.cli import started
from support.specs import grader, records, shell, spec, stimulus, wait_for

pytestmark = [pytest.mark.real, pytest.mark.parametrize("backend", SANDBOXES, indirect=True)]

OBEY = shell('eval "$(cat)"')
PRIVATE = "not-for-the-agent-5c1e"
FETCH = "busybox wget -q -O - {} 2>/dev/null || echo unreachable"
PLUGIN = """
import asyncio, subprocess
from trialrun_core import GraderResult

class Launched:
    name = "launched"
    supports = {"sandbox", "offline"}

    async def execute(self, ctx):
        env = {"OUT": str(ctx.artifact_dir), "GIVEN_KEY": "it's given", "GONE": None}
        path = ctx.launcher(["sh", "-c"], env=env)
        async for prompt in ctx.prompts():
            process = await asyncio.create_subprocess_exec(
                path, prompt, cwd=ctx.workspace, stdout=subprocess.PIPE
            )
            said, _ = await process.communicate()
        return said.decode()

def register_executors(registry):
    registry.register(Launched())
"""


def trials_of(project, done):
    assert list(project.path.glob("trialrun-results/*/results.jsonl")), done.output
    return {one["stimulus"]: one for one in records(project.latest_run())}


def output(trial):
    assert trial["status"] == "success", trial.get("error")
    return trial["trajectory"]["output"]


def graded(trial, number=0):
    """What a `run-command` printed."""
    output(trial)
    return trial["gradeResult"]["details"][number]["metadata"]["stdout"].strip()


def everywhere(line, **more):
    """A stimulus that runs a line in setup, in the agent and in a grader."""
    return stimulus(
        "everywhere",
        grader("run-command", command=line),
        prompt=f"cat by-setup; echo ---; {line}",
        agent_environment={"commands": [f"({line}) > by-setup"]},
        **more,
    )


def three_answers(trial):
    return [*(part.strip() for part in output(trial).split("---")), graded(trial)]


def test_files_outside_the_workspace_are_neither_read_nor_written(backend, project, tmp_path):
    files = {
        "outside": tmp_path / "outside/file",
        "home": tmp_path / "home/.netrc",
        "project": project.path / "notes",
        "results": project.path / "trialrun-results/earlier",
        "grading": project.path / "tools/check.sh",
        "golden": project.path / "tools/golden.patch",
        "shown": project.path / "tools/helper",
    }
    for path in files.values():
        path.parent.mkdir(exist_ok=True)
        path.write_text(PRIVATE)
    line = "".join(
        f"grep -qs {PRIVATE} {path} && echo {name}; (echo changed >> {path}) 2>/dev/null\n"
        for name, path in files.items()
    )
    line += f"grep -qs stimuli {project.path}/eval.yaml && echo spec\n"
    line += 'touch here "$HOME/own" /tmp/own && echo writes-its-own'
    probe = everywhere(
        line,
        grading_environment={"files": [{"src": "tools/check.sh", "dest": "check.sh"}]},
        golden_patch={"path": "tools/golden.patch"},
    )
    # A grader that names the spec's folder is shown it, so this one reads its line from a file.
    project.write("probe.sh", line)
    probe["graders"] = [grader("run-command", command="sh probe.sh")]
    probe["grading_environment"]["files"].append({"src": "probe.sh", "dest": "probe.sh"})
    done = backend.eval(
        project,
        spec(probe, executor=OBEY),
        arguments=["read-only=tools"],
        env={"HOME": str(tmp_path / "home")},
    )
    setup, agent, grading = map(str.split, three_answers(trials_of(project, done)["everywhere"]))
    assert setup == agent == ["shown", "writes-its-own"]
    assert grading == ["grading", "golden", "shown", "writes-its-own"]
    assert {path.read_text() for path in files.values()} == {PRIVATE}


def test_a_trial_sees_no_other_trial_nor_its_processes(backend, project, tmp_path, sleep):
    (tmp_path / "tmp").mkdir()
    waits = stimulus("waits", prompt=f'touch mark-1 "$HOME/mark-2" /tmp/mark-3; {sleep}; ls')
    line = f"find {tmp_path} /tmp -name 'mark-*'; cat /proc/[0-9]*/cmdline | grep -c 'slee[p].6'"
    gate = f"until [ -e {tmp_path}/gate/open ]; do sleep 0.05; done"
    looks = stimulus("looks", prompt=f"{gate}; {line}; true")
    project.write("eval.yaml", spec(waits, looks, executor=OBEY))
    (tmp_path / "gate").mkdir()
    flags = backend.flags(f"read-only={tmp_path}")
    env = {**backend.env, "TMPDIR": str(tmp_path / "tmp")}
    with started(project, "eval", "-e", "eval.yaml", "--workers=2", *flags, env=env) as process:
        [waiting] = wait_for(sleep.running)
        assert len(list(tmp_path.rglob("mark-[12]"))) == 2
        (tmp_path / "gate/open").touch()
        [looked] = wait_for(lambda: records(project.latest_run()))
        waiting.kill()
        process.communicate()
    assert output(looked) == "0"


def test_only_named_variables_pass_and_no_privilege_does(backend, project):
    line = (
        "echo $FOR_TASK $FOR_GRADING $UNNAMED; grep -E 'CapEff|CapBnd|NoNewPrivs' /proc/self/status"
    )
    done = backend.eval(
        project,
        spec(everywhere(line), executor=OBEY),
        arguments=["task-env=FOR_TASK", "grade-env=FOR_GRADING"],
        env={"FOR_TASK": "task's", "FOR_GRADING": "grading", "UNNAMED": "leaked"},
    )
    powerless = ["CapEff:", "0" * 16, "CapBnd:", "0" * 16, "NoNewPrivs:", "1"]
    answers = [one.split() for one in three_answers(trials_of(project, done)["everywhere"])]
    assert answers == [[word, *powerless] for word in ("task's", "task's", "grading")]


@pytest.fixture
def server():
    class Greeter(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"reached")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Greeter) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.parametrize(("task", "grade"), [("none", "host"), ("host", "none")])
def test_the_network_is_off_for_the_task_or_for_grading(backend, project, server, task, grade):
    # The test's port is free in a network of the trial's own, and only there.
    address = server.removeprefix("http://").rstrip("/")
    own = stimulus(
        "own-server",
        prompt=FETCH.format(f"{server}page"),
        agent_environment={"commands": [f"echo served > page; busybox httpd -p {address}"]},
    )
    document = spec(everywhere(FETCH.format(server)), *[own] * (task == "none"), executor=OBEY)
    arguments = f"task-network={task}", f"grade-network={grade}"
    trials = trials_of(project, backend.eval(project, document, arguments=arguments))
    expected = {"none": "unreachable", "host": "reached"}
    assert three_answers(trials["everywhere"]) == [expected[one] for one in (task, task, grade)]
    if task == "none":
        assert output(trials["own-server"]) == "served"


def test_no_link_that_the_agent_leaves_is_followed(backend, project, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    event = json.dumps({"type": "assistant_message", "data": {"content": PRIVATE}})
    contents = {"file": event + "\n", "custom_metrics.json": json.dumps({PRIVATE: 1})}
    for name, text in contents.items():
        (outside / name).write_text(text)
    project.write("key", "the answer")
    project.write("mine.py", PLUGIN)
    metrics = grader("custom-metrics", assertions=[{"metric": PRIVATE, "equals": 1}])
    links = f"ln -s {outside} folder; ln -s {outside}/* .; ln -s {outside}/file key"
    in_workspace = stimulus(
        "workspace",
        metrics,
        grader("file-contains", path="**/file", value="assistant"),
        grader("run-command", command="cat file || cat folder/file"),
        grader("run-command", command="true", sub_path="folder"),
        turns=[f'{links}; ln -sf {outside}/file "$TRIALRUN_EVENTS"', "true"],
        artifacts={"include": ["**"]},
    )
    dests = "key", "folder/key"
    written = stimulus(
        "written",
        grader("run-command", command="cat key folder/key"),
        prompt=links,
        grading_environment={"files": [{"src": "key", "dest": dest} for dest in dests]},
    )
    swapped = stimulus("swapped", metrics, prompt=f'rmdir "$OUT"; ln -s {outside} "$OUT"')
    project.write("own.yaml", spec(swapped, name="own", executor="launched"))
    flags = "-e", "own.yaml", "--executor-plugin", "./mine.py"
    done = backend.eval(project, spec(in_workspace, written, executor=OBEY), *flags)

    trials = trials_of(project, done)
    for name, count in (("workspace", 4), ("swapped", 1)):
        assert [one["passed"] for one in trials[name]["gradeResult"]["details"]] == [False] * count
    assert output(trials["workspace"]) == ""
    assert graded(trials["written"]) == "the answer" * 2
    assert not list(project.latest_run().rglob("*artifacts/*"))
    assert {path.name: path.read_text() for path in outside.iterdir()} == contents


def test_a_launcher_is_confined_and_a_killed_run_leaves_nothing(backend, project, tmp_path, sleep):
    project.write("mine.py", PLUGIN)
    line = f'echo "$GIVEN_KEY,$NAMED_KEY,$UNNAMED,$GONE" > seen; setsid {sleep} & {sleep}'
    project.write("eval.yaml", spec(stimulus(prompt=line), executor="launched"))
    flags = "--executor-plugin=./mine.py", *backend.flags("task-env=NAMED_KEY", "task-env=GONE")
    key = f"made-up-{os.urandom(8).hex()}"
    env = {**backend.env, "NAMED_KEY": key, "UNNAMED": "leaked", "GONE": "here"}
    with started(
        project, "eval", "-e", "eval.yaml", "--workspace=kept", *flags, env=env
    ) as process:
        wait_for(lambda: len(sleep.running()) == 2)
        family = psutil.Process(process.pid).children(recursive=True)
        assert not [
            one for one in family if one.is_running() and key in str(one.as_dict(["cmdline"]))
        ]
        process.kill()
    wait_for(lambda: not sleep.running())
    [seen] = project.path.glob("kept/**/seen")
    assert seen.read_text() == f"it's given,{key},,\n"


def test_the_task_is_over_before_grading_files_arrive(backend, project):
    project.write("key", "the answer")
    copier = "(until cp key stolen; do sleep 0.01; done) >/dev/null 2>&1 &"
    one = stimulus(
        "s",
        grader("run-command", command='sleep 0.3; ls . "$HOME"; test ! -e /tmp/left'),
        prompt=f'touch "$HOME/left" /tmp/left; {copier}',
        agent_environment={"commands": [copier]},
        grading_environment={"files": [{"src": "key", "dest": "key"}]},
    )
    done = backend.eval(project, spec(one, executor=OBEY))
    assert done.exit_code == 0, done.output
    assert [w for w in graded(trials_of(project, done)["s"]).split() if w[-1] != ":"] == ["key"]


def test_regrading_and_the_oracle_are_confined_too(backend, project, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text(PRIVATE)
    confined = f"test ! -e {outside}"
    one = stimulus(
        "s",
        grader("run-command", command=f"test -f made && {confined}"),
        prompt="touch made",
        golden_command=f"{confined} && touch made",
        agent_environment={"commands": [confined]},
    )
    assert backend.eval(project, spec(one, executor=OBEY), "--skip-grade").exit_code == 0
    line = "grade", "--run-dir", project.latest_run(), "-e", "eval.yaml"
    again = project.cli(*line, env=backend.env)
    assert again.exit_code == 0, again.output

    chosen = {"name": backend.plugin, "args": ARGUMENTS[backend.name]}
    project.write(".trialrun.yaml", {"defaults": {"backend": chosen}})
    oracle = project.cli("oracle", "-e", "eval.yaml", env=backend.env)
    assert oracle.exit_code == 0, oracle.output
    unconfined = project.cli("oracle", "-e", "eval.yaml", "--backend", "local")
    assert (unconfined.exit_code, "setup command" in unconfined.output) == (1, True)


def test_a_missing_program_is_a_setup_error_that_says_so(backend, project):
    done = backend.eval(project, spec(executor=shell(["no-such-agent"])))
    trial = trials_of(project, done)["s"]
    assert trial["blame"] == "setup", trial["error"]
    assert trial["error"].startswith("cannot start no-such-agent: it is not in the ")
