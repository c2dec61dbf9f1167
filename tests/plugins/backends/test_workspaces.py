"""A stimulus whose workspace is a container, on real engines."""

import pytest

from support.backends import IMAGE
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
    return {one["stimulusName"]: one for one in records(project.latest_run())}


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
