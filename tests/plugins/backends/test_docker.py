"""What is particular to containers. The engine is Podman."""

import os
import signal

import pytest

from support.backends import IMAGE, import_busybox, podman
from support.cli import started
from support.specs import grader, records, says, shell, spec, stimulus, wait_for

pytestmark = pytest.mark.real
BACKEND = "docker"


def only_trial(project):
    [trial] = records(project.latest_run())
    assert trial["status"] == "success", trial["error"]
    return trial


def containers(backend, image):
    return podman(backend.env, "ps", "--all", "--quiet", f"--filter=ancestor={image}").split()


@pytest.fixture(scope="module")
def own_image(backend, tmp_path_factory):
    """An image that tells these tests' containers from any others."""
    name = f"localhost/trialrun-test-{os.urandom(6).hex()}"
    import_busybox(tmp_path_factory.mktemp("image"), backend.env, name, "ENV WHERE=own-image")
    yield name
    podman(backend.env, "rmi", "--force", name)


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
    networks = podman(backend.env, "network", "ls", "--quiet")
    done = backend.eval(
        project,
        spec(stimulus("s", check), executor=shell(fetch)),
        arguments=["compose-file=compose.yaml", "task-network=default", "grade-network=default"],
    )
    assert only_trial(project)["trajectory"]["output"] == "from the service"
    assert done.exit_code == 0, done.output
    assert containers(backend, own_image) == []
    assert podman(backend.env, "network", "ls", "--quiet") == networks


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("task-network=no-such-network", f"cannot start a container of {IMAGE}: "),
        ("task-image=localhost/trialrun-task", "build the default one: podman build -t "),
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


def test_podman_serves_when_docker_has_no_daemon(backend, project):
    project.write("bin/docker", "#!/bin/sh\necho Cannot connect to the daemon >&2; exit 1").chmod(
        0o755
    )
    project.write("eval.yaml", spec(stimulus("s", says("hello")), executor=shell("cat")))
    env = {**backend.env, "PATH": f"{project.path}/bin:{os.environ['PATH']}"}
    line = "eval", "-e", "eval.yaml", "--backend=docker", f"--backend-args=task-image={IMAGE}"
    assert project.cli(*line, env=env).exit_code == 0
    named = project.cli(*line, "--backend-args=engine=docker", env=env)
    assert (named.exit_code, "Cannot connect to the daemon" in named.output) == (1, True)
