"""A stimulus whose workspace is a container, on real engines."""

import pytest

from support.backends import IMAGE, Backend
from support.specs import grader, records, shell, spec, stimulus

pytestmark = pytest.mark.real
BACKEND = "docker-engine"
SERVE = "httpd -f -p 80 -h . >/dev/null 2>&1 & until nc 127.0.0.1 80 </dev/null; do :; done"


def boxed(name, *graders, container=(), environment=(), **more):
    container = {"image": IMAGE, "workdir": "/app", **dict(container)}
    return stimulus(
        name, *graders, agent_environment={"container": container, **dict(environment)}, **more
    )


def check(command, **config):
    return grader("run-command", command=command, **config)


def trials(project):
    return {one["stimulus"]: one for one in records(project.latest_run())}


def evaluate(backend, project, *stimuli, flags=(), arguments=(), env=None, **root):
    """Each prompt is a shell script, which the agent runs."""
    document = spec(*stimuli, executor=shell('eval "$TRIALRUN_PROMPT"'), **root)
    document["defaults"].setdefault("timeout", "40s")
    arguments = "task-network=none", "grade-network=none", *arguments
    return backend.eval(project, document, *flags, arguments=arguments, env=env)


def test_graders_meet_the_agents_files_and_servers(backend, project):
    project.write("given.txt", "given")
    project.write("hidden.txt", "hidden")
    agent = f"test ! -e hidden.txt && cp given.txt /outside; echo made > made.txt; {SERVE}"
    done = evaluate(
        backend,
        project,
        boxed(
            "s",
            check("cat /outside hidden.txt", stdout_contains="givenhidden"),
            check("wget -qO- http://127.0.0.1/made.txt", stdout_contains="made"),
            grader("file-contains", path="*.txt", value="made"),
            prompt=agent,
            environment={"files": [{"src": "given.txt", "dest": "given.txt"}]},
            grading_environment={"files": [{"src": "hidden.txt", "dest": "hidden.txt"}]},
            artifacts={"include": ["*.txt"]},
        ),
    )
    assert done.exit_code == 0, done.output
    kept = project.latest_run().glob("**/artifacts/*")
    assert sorted(one.name for one in kept) == ["given.txt", "made.txt"]


def test_an_agent_that_is_stopped_leaves_only_what_it_detached(backend, project):
    loop = "while :; do date >> {}; sleep 0.1; done".format
    grows = "n=$(wc -l < {0}); sleep 1; test $n {1} $(wc -l < {0})".format
    agent = f"nohup sh -c '{loop('a')}' & setsid sh -c '{loop('b')}' & {loop('c')}"
    checks = check(grows("a", "-lt")), check(grows("b", "-lt")), check(grows("c", "-eq"))
    stopped = boxed("s", *checks, prompt=agent, constraints={"max_agent_duration": "5s"})
    done = evaluate(backend, project, stopped)
    assert done.exit_code == 0, done.output


def test_live_grading_keeps_an_ordinary_specs_container_up(backend, project):
    project.write("hidden.txt", "hidden")
    graders = (
        check("wget -qO- http://127.0.0.1/made.txt", stdout_contains="made"),
        check("cat /tmp/outside hidden.txt", stdout_contains="kepthidden"),
        grader("diff-contains", value="+made"),
    )
    agent = f"test ! -e hidden.txt && echo made > made.txt; printf kept > /tmp/outside; {SERVE}"
    files = {"files": [{"src": "hidden.txt", "dest": "hidden.txt"}]}
    one = stimulus("s", *graders, prompt=agent, grading_environment=files)
    live = "live-grading=true", "grade-network=default"
    document = spec(one, executor=shell('eval "$TRIALRUN_PROMPT"'))
    done = backend.eval(project, document, arguments=("task-network=none", *live))
    assert done.exit_code == 0, done.output
    assert evaluate(backend, project, one).exit_code == 1


def test_podman_and_other_backends_are_refused_at_planning(podman_env, project):
    for name, why in (("docker", "needs Docker"), ("bubblewrap", "pass --backend docker")):
        done = Backend(name, podman_env).eval(project, spec(boxed("s")))
        assert done.exit_code == 1 and why in done.output and trials(project) == {}


def test_resume_notices_a_changed_dockerfile(backend, project):
    project.write("image/Dockerfile", f"FROM {IMAGE}")
    assert evaluate(
        backend, project, boxed("s", container={"image": None, "build": "image"}, prompt="exit 3")
    ).exit_code
    project.write("image/Dockerfile", f"FROM {IMAGE}\nENV NEW=1")
    done = project.cli("resume", project.latest_run(), "--errors", env=backend.env)
    assert done.exit_code and "changed" in done.output and "/image" in done.output, done.output
