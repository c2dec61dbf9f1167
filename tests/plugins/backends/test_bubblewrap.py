"""What is particular to bubblewrap."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.specs import grader, records, shell, spec, stimulus

pytestmark = pytest.mark.real
BACKEND = "bubblewrap"


def output(project):
    [trial] = records(project.latest_run())
    assert trial["status"] == "success", trial["error"]
    return trial["trajectory"]["output"]


def test_git_works_in_a_worktree_and_knows_no_later_commit(backend, project):
    history = """
        git() { command git -c user.name=Test -c user.email=test@example.com "$@"; }
        git init -q full && cd full && mkdir src
        for n in 1 2 3 4; do echo $n > src/n; git add .; git commit -qm "step $n"; git tag -am v v$n; done
        git clone -q --depth 3 "file://$PWD" ../shallow
    """
    subprocess.run(["sh", "-ec", history], cwd=project.path, check=True)
    agent = "echo 5 > src/n; git status --short; git describe; git log --all --format=%s"
    source = {"git": {"type": "worktree", "source": "shallow/src", "ref": "v3"}}
    check = grader("run-command", command="git diff | grep -x +5")
    document = spec(stimulus("s", check, agent_environment=source), executor=shell(agent))
    done = backend.eval(project, document)
    assert output(project).splitlines() == [" M src/n", "v3", "step 3", "step 2"]
    assert done.exit_code == 0, done.output


def test_a_virtual_environment_on_path_works_and_cannot_be_changed(backend, project):
    project.write(
        "agent.py", "import os, sys, yaml; print(sys.prefix, os.access(sys.prefix, os.W_OK))"
    )
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    backend.eval(project, spec(executor=shell(["python", "./agent.py"])), env={"PATH": path})
    assert output(project) == f"{sys.prefix} False"


def test_a_grader_that_names_the_specs_folder_can_read_it(backend, project):
    project.write("check.sh", 'test -f made && ! touch "$0.changed"')
    check = grader("run-command", command=f"sh {project.path}/check.sh")
    done = backend.eval(project, spec(stimulus("s", check), executor=shell("touch made")))
    assert done.exit_code == 0, done.output
