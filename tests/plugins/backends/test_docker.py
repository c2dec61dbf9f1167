"""What is particular to containers. Each test runs on Podman and on Docker Engine."""

import os
import signal
import subprocess
import sys

import pytest

from support.backends import CONTAINERS, IMAGE, client, import_busybox
from support.cli import started
from support.docker_engine import DOCKER
from support.specs import grader, records, says, shell, spec, stimulus, wait_for

pytestmark = [pytest.mark.real, pytest.mark.parametrize("backend", CONTAINERS, indirect=True)]
MAIN = "from trialrun.cli import main; main()"


def only_trial(project):
    [trial] = records(project.latest_run())
    assert trial["status"] == "success", trial["error"]
    return trial


def containers(backend, image):
    return client(backend.env, "ps", "--all", "--quiet", f"--filter=ancestor={image}").split()


@pytest.fixture(scope="module")
def own_image(backend, tmp_path_factory):
    """An image that tells these tests' containers from any others."""
    name = f"localhost/trialrun-test-{os.urandom(6).hex()}"
    import_busybox(tmp_path_factory.mktemp("image"), backend.env, name, "ENV WHERE=own-image")
    yield name
    client(backend.env, "rmi", "--force", name)


def test_limits_hold_and_grading_has_a_container_of_its_own(backend, project, own_image):
    agent = """
        touch /in-task /workspace/made
        cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>/dev/null | cut -d' ' -f1
        dd if=/dev/zero of=/dev/null bs=8M count=1; echo $?
        dd if=/dev/zero of=/dev/null bs=200M count=1; echo $?
        sh -c 'for n in $(seq 60); do sleep 1 & done' 2>&1 | grep -o "can't fork"
    """
    check = grader("run-command", command="test $WHERE = own-image -a -f made -a ! -e /in-task")
    arguments = "memory=64m", "cpus=0.5", "pids-limit=40", f"grade-image={own_image}"
    done = backend.eval(
        project, spec(stimulus("s", check), executor=shell(agent)), arguments=arguments
    )
    said = only_trial(project)["trajectory"]["output"]
    assert said.splitlines() == ["50000", "0", "137", "can't fork"]
    assert done.exit_code == 0, done.output


@pytest.mark.parametrize("ending", ["timeout", "SIGINT", "SIGKILL"])
def test_containers_are_removed(backend, project, own_image, sleep, ending):
    timeout = "3s" if ending == "timeout" else "5m"
    waits = stimulus(agent_environment={"commands": [f"{sleep} >/dev/null 2>&1 &"]})
    project.write(
        "eval.yaml", spec(waits, executor=shell("sleep 600"), defaults={"timeout": timeout})
    )
    flags = backend.flags(f"task-image={own_image}")
    with started(project, "eval", "-e", "eval.yaml", *flags, env=backend.env) as process:
        if ending != "timeout":
            wait_for(sleep.running)
            assert len(containers(backend, own_image)) == 1
            process.send_signal(signal.Signals[ending])
        process.wait()
    if ending == "SIGKILL":
        wait_for(lambda: not containers(backend, own_image))
    elif ending == "timeout":
        assert records(project.latest_run())[0]["blame"] == "timeout"
    assert (containers(backend, own_image), sleep.running()) == ([], [])


def test_a_trial_has_the_services_of_a_compose_file(backend, project, own_image):
    serve = "echo from the service > /tmp/page; exec httpd -f -p 8000 -h /tmp"
    service = {"image": own_image, "command": ["sh", "-c", serve]}
    project.write(
        "compose.yaml", {"services": {"web": service}, "networks": {"default": {"internal": True}}}
    )
    fetch = (
        "for n in $(seq 50); do wget -q -O - http://web:8000/page && exit; sleep 0.1; done; false"
    )
    check = grader("run-command", command=fetch, stdout_contains="from the service")
    networks = client(backend.env, "network", "ls", "--quiet")
    done = backend.eval(
        project,
        spec(stimulus("s", check), executor=shell(fetch)),
        arguments=["compose-file=compose.yaml", "task-network=default", "grade-network=default"],
    )
    assert only_trial(project)["trajectory"]["output"] == "from the service"
    assert done.exit_code == 0, done.output
    assert containers(backend, own_image) == []
    assert client(backend.env, "network", "ls", "--quiet") == networks


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("task-network=no-such-network", f"cannot start a container of {IMAGE}: "),
        ("task-image=localhost/trialrun-task", " build -t localhost/trialrun-task - < "),
    ],
)
def test_what_the_engine_lacks_stops_the_run(backend, project, tmp_path, argument, message):
    env = {}
    if "image" in argument:  # The user may have built it.
        storage = f'[storage]\ndriver="vfs"\ngraphroot="{tmp_path}/g"\nrunroot="{tmp_path}/r"\n'
        env["CONTAINERS_STORAGE_CONF"] = str(project.write("storage.conf", storage))
    done = backend.eval(project, spec(), arguments=[argument], env=env)
    assert (done.exit_code, message in " ".join(done.output.split())) == (1, True), done.output
    assert not list(project.path.glob("trialrun-results/*/results.jsonl"))


def test_the_first_engine_that_answers_serves(backend, project):
    project.write("bin/docker", "#!/bin/sh\necho Cannot connect to the daemon >&2; exit 1").chmod(
        0o755
    )
    project.write("eval.yaml", spec(stimulus("s", says("hello")), executor=shell("cat")))
    broken = {**backend.env, "PATH": f"{project.path}/bin:{os.environ['PATH']}"}
    working = {**backend.env, "PATH": f"{DOCKER.parent}:{os.environ['PATH']}"}
    env = working if backend.name == "docker-engine" else broken
    line = "eval", "-e", "eval.yaml", "--backend=docker", f"--backend-args=task-image={IMAGE}"
    assert project.cli(*line, env=env).exit_code == 0
    named = project.cli(*line, "--backend-args=engine=docker", env=broken)
    assert (named.exit_code, "Cannot connect to the daemon" in named.output) == (1, True)


def with_services(backend, project, services, line, env=None):
    project.write(
        "compose.yaml", {"services": {k: {"image": IMAGE, **v} for k, v in services.items()}}
    )
    arguments = "compose-file=compose.yaml", "task-network=default", "grade-network=default"
    backend.eval(project, spec(executor=shell(line)), arguments=arguments, env=env)
    [trial] = records(project.latest_run())
    return trial


@pytest.mark.parametrize("others", [{}, {"db": {"command": ["sleep", "600"]}}])
def test_a_job_that_exits_with_0_is_fine(backend, project, others):
    trial = with_services(backend, project, {"seed": {"command": ["true"]}, **others}, "echo fine")
    assert trial["status"] == "success", trial["error"]


def test_a_job_that_fails_is_a_setup_error_with_its_last_words(backend, project):
    seed = {"command": ["sh", "-c", "echo no such table >&2; exit 3"]}
    db = {"command": ["sleep", "600"], "depends_on": ["seed"]}
    trial = with_services(backend, project, {"seed": seed, "db": db}, "true")
    assert trial["blame"] == "setup"
    assert 'service "seed" of compose-file exited with code 3: no such table' in trial["error"]


def test_no_proxy_reaches_the_task_or_a_service(backend, project, tmp_path):
    proxy = "http://bob:made-up-password@127.0.0.1:9"
    env = {"FTP_PROXY": proxy}
    if backend.name == "docker-engine":
        folder = tmp_path / "config"
        project.write(folder / "config.json", {"proxies": {"default": {"httpsProxy": proxy}}})
        (folder / "cli-plugins").symlink_to(f"{backend.env['DOCKER_CONFIG']}/cli-plugins")
        env["DOCKER_CONFIG"] = str(folder)
    web = {"command": ["sh", "-c", "env > /tmp/page; exec httpd -f -p 8000 -h /tmp"]}
    line = "env; cat /proc/1/environ; until wget -q -O - http://web:8000/page; do sleep 0.1; done"
    said = with_services(backend, project, {"web": web}, line, env)["trajectory"]["output"]
    assert (said.count("PATH=/bin"), "made-up-password" in said) == (3, False)


def test_the_user_has_a_name_and_a_home(backend, project):
    line = 'id -un; id -gn; echo $USER; test "$(echo ~trialrun)" = "$HOME" && touch ~/mine && echo home'
    project.write("eval.yaml", spec(executor=shell(f"id -u; {line}")))
    # Podman would turn rootless. The capability lets this user at root's Python and socket.
    uid = "1234" if backend.name == "docker-engine" else "0"
    user = f"--reuid={uid} --regid={uid} --clear-groups --inh-caps=+dac_override --ambient-caps=+dac_override"
    argv = "setpriv", *user.split(), sys.executable, "-Bc", MAIN, "eval", "-e", "eval.yaml"
    subprocess.run([*argv, *backend.flags()], cwd=project.path, env=os.environ | backend.env)
    assert only_trial(project)["trajectory"]["output"].split() == [uid, *["trialrun"] * 3, "home"]


def test_root_serves_where_our_files_appear_as_roots(backend, project):
    """As with Docker Desktop for Linux. Trialrun alone takes itself for user 1234."""
    check = grader("file-exists", path="made")
    project.write("eval.yaml", spec(stimulus("s", check), executor=shell("touch made")))
    program = f"import os; os.getuid = os.getgid = lambda: 1234; {MAIN}"
    line = sys.executable, "-c", program, "eval", "-e", "eval.yaml", *backend.flags()
    subprocess.run(line, cwd=project.path, env=os.environ | backend.env, check=True)
    assert only_trial(project)["gradeResult"]["passed"]


def test_an_engine_that_cannot_write_our_files_is_refused(backend, project):
    program = DOCKER if backend.name == "docker-engine" else "podman"
    remap = 'for word; do shift; [ "$word" = 0:0 ] && word=4321:4321; set -- "$@" "$word"; done'
    engine = project.write("remapped", f'#!/bin/sh\n{remap}\nexec {program} "$@"')
    engine.chmod(0o755)
    done = backend.eval(project, spec(), arguments=[f"engine={engine}"])
    assert (done.exit_code, "cannot write your files" in " ".join(done.output.split())) == (1, True)
    assert not list(project.path.glob("trialrun-results/*/results.jsonl"))


@pytest.mark.parametrize("start", ["cffaedfe0c000001", "cafebabe00000002"])
def test_a_macos_program_is_refused(backend, project, start):
    program = project.path / "agent"
    program.write_bytes(bytes.fromhex(start))
    program.chmod(0o755)
    shown = backend.eval(project, spec(), arguments=["read-only=agent"])
    assert (shown.exit_code, "is a macOS program" in " ".join(shown.output.split())) == (1, True)
    assert not list(project.path.glob("trialrun-results/*/results.jsonl"))
    backend.eval(project, spec(executor=shell(["./agent"])))
    [trial] = records(project.latest_run())
    assert (trial["blame"], f"{program} is a macOS program" in trial["error"]) == ("setup", True)


def test_a_trial_waits_for_a_job_and_a_health_check_on_docker(backend, project):
    (project.path / "data").mkdir()
    shared = {"volumes": ["./data:/data"]}
    web = {
        "command": ["sh", "-c", "sleep 1; exec httpd -f -p 8000 -h /data"],
        "healthcheck": {
            "test": "wget -q -O - 127.0.0.1:8000/page",
            "interval": "1s",
            "retries": 60,
        },
    }
    services = {
        "seed": {"command": ["sh", "-c", "sleep 1; echo seeded > /data/page"], **shared},
        "web": {
            **web,
            **shared,
            "depends_on": {"seed": {"condition": "service_completed_successfully"}},
        },
    }
    fetch = "wget -q -O - http://web:8000/page"
    line = fetch if backend.name == "docker-engine" else f"until {fetch}; do sleep 0.1; done"
    assert with_services(backend, project, services, line)["trajectory"]["output"] == "seeded"


def test_an_image_that_was_rebuilt_under_its_name_prevents_reuse(backend, project, tmp_path):
    name, reused = f"localhost/trialrun-test-{os.urandom(6).hex()}", []
    flags, arguments = ("--output-dir", "out", "--reuse", "out"), [f"task-image={name}"]
    for build in ("one", None, "two"):
        if build:
            import_busybox(tmp_path, backend.env, name, f"ENV BUILD={build}")
        backend.eval(project, spec(), *flags, arguments=arguments)
        reused.append("reusedFrom" in only_trial(project))
    client(backend.env, "rmi", "--force", name)
    assert reused == [False, True, False]
