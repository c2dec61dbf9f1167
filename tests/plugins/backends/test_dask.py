"""The dask backend on real clusters, whose workers cannot see the project."""

import json
import signal
import socket
import subprocess
from collections import Counter
from importlib.metadata import version

import psutil
import pytest

from support.cli import started
from support.cluster import Cluster
from support.specs import grader, records, says, shell, spec, stimulus, wait_for
from trialrun.testing import Project

pytestmark = pytest.mark.real

THEIRS, OURS = "made-up-worker-key-51c0de77", "made-up-client-key-90ab12cd"
OBEY = shell('eval "$(cat)"')


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    return tmp_path_factory.mktemp("projects").resolve()


@pytest.fixture
def project(projects, tmp_path):
    return Project(projects / tmp_path.name)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, projects):
    with Cluster(tmp_path_factory.mktemp("cluster"), projects) as cluster:
        for name in "ab":
            cluster.add_worker(name, threads=2, MODEL_KEY=THEIRS)
        cluster.wait_for_workers(*"ab")
        yield cluster


@pytest.fixture
def empty(tmp_path, projects):
    with Cluster(tmp_path / "cluster", projects) as cluster:
        yield cluster


def evaluate(project, document, *flags, env=None):
    project.write("eval.yaml", document)
    return project.cli("eval", "-e", "eval.yaml", *flags, env=env)


def start(project, document, *flags, **options):
    project.write("eval.yaml", document)
    return started(project, "eval", "-e", "eval.yaml", *flags, **options)


def outputs(project):
    return [one["trajectory"]["output"] for one in records(project.latest_run())]


def refusal(project, done):
    assert (done.exit_code, "Traceback" in done.output) == (1, False), done.output
    assert not (project.path / "trialrun-results").exists()
    return done.stderr


def test_what_a_trial_names_reaches_workers_that_cannot_see_it(cluster, project):
    project.write("agent.py", "import sys, words\nprint(words.HELLO, flush=True)\nwords.obey()\n")
    project.write(
        "words.py", "import os, sys\nHELLO = 'hello'\ndef obey(): os.system(sys.stdin.read())\n"
    )
    project.write("extra/note", "uploaded\n")
    project.write("fixture/a", "staged\n")
    project.write("hint", "attached\n")
    project.write("answer", "42\n")
    project.write("skills/s/SKILL.md", "---\nname: s\ndescription: skilled\n---\n")
    project.write("limits.py", "MOST = 500\n")
    project.write(
        "short.py",
        "from trialrun_core import GraderResult\n"
        "class Short:\n"
        "    name = 'short'\n"
        "    def grade(self, ctx):\n"
        "        import limits\n"
        "        print('a plugin may print')\n"
        "        note = (ctx.spec_dir / 'extra/note').read_text()\n"
        "        return GraderResult(passed=len(ctx.trajectory.output) < limits.MOST, evidence=note)\n"
        "def register_graders(registry): registry.register(Short())\n",
    )
    project.write("repo/tracked", "committed\n")
    script = "git init -q; git add .; git -c user.name=T -c user.email=t@example.com commit -qm One"
    subprocess.run(script, shell=True, cwd=project.path / "repo", check=True)
    task = stimulus(
        "all",
        grader("short"),
        grader("run-command", command="cmp answer out"),
        prompt=f"ls {project.path} 2>/dev/null; cat a tracked $TRIALRUN_ATTACHMENTS; "
        "grep -o skilled s/SKILL.md; echo 42 > out; echo $TRIALRUN_ATTACHMENTS",
        attachments=["hint"],
        agent_environment={
            "git": {"type": "worktree", "source": "repo"},
            "files": [{"src": "fixture", "dest": "."}],
            "skills": ["skills/s"],
        },
        grading_environment={"files": [{"src": "answer", "dest": "answer"}]},
        artifacts={"include": ["out"]},
    )
    document = spec(task, executor=shell(["python3", "./agent.py"]), defaults={"runs": 4})
    flags = *cluster.flags("upload=extra"), "--grader-plugin", "./short.py", "--require-pass"
    done = evaluate(project, document, *flags)
    assert done.exit_code == 0, done.output
    said = f"hello\nstaged\ncommitted\nattached\nskilled\n{project.path}/hint"
    assert outputs(project) == [said] * 4
    for trial in records(project.latest_run()):
        folder = project.latest_run() / trial["trialDir"]
        assert trial["gradeResult"]["details"][0]["evidence"] == "uploaded\n"
        assert (folder / "artifacts/out").read_text() == "42\n"
        assert "+42" in (folder / "workspace.patch").read_text()
    assert cluster.leftovers() == []
    assert "trialrun_receive" not in cluster.log("a")


def test_secrets_are_the_workers_own_unless_forwarded_and_none_is_stored(cluster, project):
    prompt = 'echo "$MODEL_KEY $SENT_KEY ${KEPT_KEY:-unset}" | tee leak'
    task = stimulus("s", says(f"{THEIRS[:-1]}"), prompt=prompt, artifacts={"include": ["leak"]})
    env = {"SENT_KEY": OURS, "KEPT_KEY": "made-up-kept-key-1234", "MODEL_KEY": "made-up-other-5678"}
    flags = *cluster.flags("env=SENT_KEY"), "--require-pass"
    done = evaluate(project, spec(task, executor=OBEY), *flags, env=env)
    assert done.exit_code == 0, done.output
    assert outputs(project) == ["[REDACTED:MODEL_KEY] [REDACTED:SENT_KEY] unset"]
    stored = [path.read_text() for path in project.latest_run().rglob("*") if path.is_file()]
    everything = "".join([*stored, done.output, *map(cluster.log, ("a", "b", "scheduler"))])
    assert (THEIRS in everything, OURS in everything) == (False, False)


def test_a_worker_runs_as_many_trials_at_once_as_it_has_threads(cluster, project, tmp_path):
    # The first four wait for each other, so all four threads must be in use at once.
    prompt = f"""cd {tmp_path}; touch $WORKER.$$; ls $WORKER.* | wc -l; touch seen.$$
    until [ $(ls seen.* | wc -l) -ge 4 ]; do sleep 0.05; done; rm $WORKER.$$"""
    document = spec(stimulus(prompt=prompt), executor=OBEY, defaults={"runs": 10})
    done = evaluate(project, document, *cluster.flags(), "--workers", "10")
    assert done.exit_code == 0, done.output
    assert max(map(int, outputs(project))) == 2


def test_workers_can_use_a_sandbox(cluster, project, tmp_path):
    (tmp_path / "private").write_text("on the worker")
    project.write("agent.sh", '#!/bin/sh\neval "$(cat)"\n')
    project.write("answer", "42")
    prompt = (
        f'cat {tmp_path}/private "$(dirname "$0")/answer" 2>/dev/null; echo "$WORKER$MODEL_KEY"'
    )
    task = stimulus(
        "s",
        grader("run-command", command="grep 42 answer"),
        prompt=prompt,
        grading_environment={"files": [{"src": "answer", "dest": "answer"}]},
    )
    flags = cluster.flags("worker-backend=bubblewrap", "worker-args=task-env=WORKER")
    done = evaluate(project, spec(task, executor=shell(["./agent.sh"])), *flags, "--require-pass")
    assert done.exit_code == 0, done.output
    assert outputs(project) in (["a"], ["b"])


def test_a_sandbox_that_a_worker_cannot_open_is_an_error(cluster, project):
    flags = cluster.flags("worker-backend=bubblewrap", "worker-args=task-env=NOT_THERE")
    said = refusal(project, evaluate(project, spec(), *flags, env={"NOT_THERE": "only here"}))
    assert "worker tcp://127.0.0.1:" in said
    assert "export NOT_THERE" in said
    wait_for(lambda: not cluster.leftovers())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_no_agent_outlives_the_client(cluster, project, sleep, how):
    document = spec(executor=shell(f"setsid {sleep} & {sleep}"), defaults={"runs": 4})
    with start(project, document, *cluster.flags("timeout=5s")) as process:
        wait_for(lambda: len(sleep.running()) == 8, 120)
        process.send_signal(how)
        said = process.communicate()[0]
    if how == signal.SIGKILL:
        wait_for(lambda: not (sleep.running() or cluster.leftovers()))
    else:
        assert (process.returncode, sleep.running(), cluster.leftovers()) == (130, [], []), said
    assert records(project.latest_run()) == []


def test_1000_trials_end_with_one_result_each_although_a_worker_is_killed(
    empty, project, tmp_path, sleep
):
    doomed = empty.add_worker("doomed", threads=5)
    empty.add_worker("steady", threads=5)
    empty.wait_for_workers("doomed", "steady")
    starts = tmp_path / "starts"
    starts.touch()
    # Midway, the trials of one worker hang, so that the kill is sure to find five of them.
    agent = f"""echo $WORKER >> {starts}; cat data; echo $WORKER
    if [ $WORKER = doomed ] && [ $(wc -l < {starts}) -gt 400 ]; then {sleep}; fi"""
    project.write("data", "from ")
    task = stimulus(
        "s", says("from "), agent_environment={"files": [{"src": "data", "dest": "data"}]}
    )
    document = spec(task, executor=shell(agent), defaults={"runs": 1000, "timeout": "5m"})
    flags = *empty.flags(), "--workers", "10", "--require-pass"
    with (tmp_path / "said").open("w") as said, start(project, document, *flags) as process:
        copying = subprocess.Popen(["cat"], stdin=process.stdout, stdout=said)
        wait_for(lambda: len(sleep.running()) == 5, 240)
        doomed.kill()
        assert (process.wait(), copying.wait()) == (0, 0), (tmp_path / "said").read_text()[-2000:]

    trials = records(project.latest_run())
    assert len(trials) == len({one["itemId"] for one in trials}) == 1000
    assert set(outputs(project)) == {"from doomed", "from steady"}
    # Each start that has no result is on record as a lost attempt.
    attempts = [json.loads(one.read_text()) for one in project.latest_run().rglob("metadata.json")]
    lost = [one for one in attempts if one["status"] == "error"]
    assert (len(lost), len(attempts), len(starts.read_text().split())) == (5, 1005, 1005)
    assert all("was lost" in one["error"] for one in lost)
    assert Counter(one["attemptIndex"] for one in attempts) == {0: 1000, 1: 5}
    assert "retrying: worker tcp://" in (tmp_path / "said").read_text()
    wait_for(lambda: not (sleep.running() or empty.leftovers()))


def test_without_retries_a_lost_trial_is_an_error_and_a_later_worker_takes_the_rest(
    empty, project, tmp_path, sleep
):
    agent = f"echo $WORKER | tee -a {tmp_path}/starts; [ $WORKER = late ] || {sleep}"
    document = spec(executor=shell(agent), defaults={"runs": 3})
    with start(project, document, *empty.flags(), "--max-retries", "0") as process:
        assert "no usable worker" in process.stdout.readline()
        first = empty.add_worker("first", threads=1)
        wait_for(sleep.running, 120)
        first.kill()
        empty.add_worker("late")
        said = process.communicate()[0]
    assert process.returncode == 1, said
    trials = records(project.latest_run())
    assert [(one["status"], one.get("blame")) for one in trials] == [
        ("error", "harness"),
        *[("success", None)] * 2,
    ]
    assert (tmp_path / "starts").read_text().split() == ["first", "late", "late"]


def test_a_lost_scheduler_ends_the_run_and_its_agents(empty, project, sleep):
    empty.add_worker("a")
    empty.wait_for_workers("a")
    with start(project, spec(executor=shell(str(sleep))), *empty.flags("timeout=5s")) as process:
        wait_for(sleep.running, 120)
        empty.scheduler.kill()
        said = process.communicate()[0]
    assert (process.returncode, "Traceback" in said) == (1, False), said
    assert "the scheduler has not answered for 5s" in said
    assert records(project.latest_run()) == []
    wait_for(lambda: not (sleep.running() or empty.leftovers()))


def test_waiting_for_a_worker_ends_at_its_limit_or_an_interrupt(empty, project):
    said = refusal(project, evaluate(project, spec(), *empty.flags("worker-wait=1s")))
    assert "no usable worker for 1s; start one, or raise worker-wait" in said
    with start(project, spec(), *empty.flags()) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        said = process.communicate()[0]
    assert (process.returncode, "Traceback" in said) == (130, False), said


def test_another_version_is_refused(empty, project, tmp_path, sleep):
    def pretend(package):
        about = tmp_path / "site" / f"{package.replace('-', '_')}-0.0.1.dist-info"
        about.mkdir(parents=True)
        (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 0.0.1\n")
        return f"there is {package} 0.0.1 there and {version(package)} here"

    # One that joins a run is left out, and one that is there at the start stops it.
    expected = pretend("trialrun-engine")
    empty.add_worker("good", threads=1)
    document = spec(executor=shell(f"{sleep}; echo $WORKER"), defaults={"runs": 2})
    with start(project, document, *empty.flags()) as process:
        wait_for(sleep.running, 120)
        empty.add_worker("old", PYTHONPATH=str(tmp_path / "site"))
        wait_for(lambda: "trialrun_stop" in empty.log("old"), 120)
        wait_for(lambda: len(list(empty.temp.glob("trialrun-*"))) == 2)
        other = Project(project.path / "other")
        assert expected in refusal(other, evaluate(other, spec(), *empty.flags()))
        [first] = sleep.running()
        first.kill()
        wait_for(lambda: [one for one in sleep.running() if one != first])[0].kill()
        said = process.communicate()[0]
    assert outputs(project) == ["good", "good"]
    assert "not using worker" in said

    expected = pretend("trialrun-backend-dask")
    assert expected in refusal(other, evaluate(other, spec(), *empty.flags()))


def test_an_unreachable_scheduler_is_a_clear_error(project):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        arguments = f"--backend-args=address={address}", "--backend-args=timeout=1s"
        said = refusal(project, evaluate(project, spec(), "--backend", "dask", *arguments))
    assert said.startswith(f'error: backend "dask": cannot reach the scheduler at {address}: ')
    assert len(said.splitlines()) == 1


def test_tls_admits_only_the_clusters_own_certificate(project, projects, tmp_path):
    from distributed import Security

    for name, made in (("own", Security.temporary()), ("other", Security.temporary())):
        for folder in (tmp_path, project.path):
            (folder / f"{name}.pem").write_text(made.tls_client_cert)
            (folder / f"{name}.key").write_text(made.tls_client_key)
    pem, key = tmp_path / "own.pem", tmp_path / "own.key"
    flags = "--protocol", "tls", "--tls-ca-file", pem, "--tls-cert", pem, "--tls-key", key
    with Cluster(tmp_path / "cluster", projects, flags) as cluster:
        cluster.add_worker("a")

        def attempt(name, *more):
            files = "tls-ca-file=own.pem", f"tls-cert={name}.pem", f"tls-key={name}.key"
            return evaluate(project, spec(), *cluster.flags(*files, *more))

        said = refusal(project, evaluate(project, spec(), *cluster.flags()))
        assert "a tls:// address needs tls-ca-file and tls-cert" in said
        said = refusal(project, attempt("other", "timeout=2s"))
        assert "cannot reach the scheduler at tls://" in said
        done = attempt("own")
    assert (done.exit_code, outputs(project)) == (0, ["hello"]), done.output


def test_a_local_cluster_listens_on_loopback_only_and_leaves_nothing(project, tmp_path, sleep):
    document = spec(executor=shell(f"{sleep}; echo done"), defaults={"runs": 3})
    flags = "--backend", "dask", "--backend-args", "local-workers=1"
    with start(project, document, *flags, env={"TMPDIR": str(tmp_path)}) as process:
        wait_for(lambda: len(sleep.running()) == 3, 120)
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
        sockets = [one for member in family for one in member.net_connections()]
        for one in sleep.running():
            one.kill()
        said = process.communicate()[0]
    assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}
    assert (process.returncode, "distributed" in said) == (0, False), said
    assert ([one for one in family if one.is_running()], list(tmp_path.iterdir())) == ([], [])
