"""A task that we exported runs again here."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.backends import client
from support.both_tools import BASE, import_base, rewards_in, run_trialrun
from support.docker_engine import docker_engine
from support.specs import grader, says, shell, spec, stimulus

pytestmark = [pytest.mark.real, pytest.mark.timeout(1200)]
DOCKERFILE = f"""FROM {BASE}
RUN apt-get update && apt-get install -y --no-install-recommends python3 git
COPY libraries /usr/lib/python3/dist-packages
"""


@pytest.fixture
def engine(tmp_path_factory):
    """In this machine's network, where its build can reach the package index."""
    with docker_engine(tmp_path_factory.mktemp("docker")) as env:
        import_base(env)
        yield env


def test_an_exported_task_rewards_its_solution_and_an_agent_but_not_idleness(
    engine, project, tmp_path
):
    install = [Path(sys.executable).with_name("uv"), "pip", "install", "--quiet"]
    for_debian = "--python-version=3.11", f"--target={tmp_path}/base/libraries"
    subprocess.run([*install, *for_debian, "regress", "wcmatch"], check=True)
    (tmp_path / "base/Dockerfile").write_text(DOCKERFILE)
    client(engine, "build", "--quiet", "--network=host", "--tag=localhost/base", tmp_path / "base")

    project.write("a.py", "old\n")
    graders = (
        grader("file-contains", path="*.py", value="new"),
        grader("diff-contains", value="-old"),
    )
    steps = [{"step_id": 1, "source": "agent", "message": "Fixed."}]
    task = stimulus(
        "fix",
        *graders,
        says("fixed"),
        environment={"files": [{"src": "a.py", "dest": "a.py"}]},
        golden_command="echo new > a.py",
        golden_trajectory={"inline": {"steps": steps}},
    )
    project.write("eval.yaml", spec(task))
    done = project.cli("export", "-e", "eval.yaml", "--exporter", "harbor", "image=localhost/base")
    assert done.exit_code == 0, done.output

    tasks, (passed, failed) = project.path / "harbor", ({"fix": {"reward": n}} for n in (1, 0))
    run = run_trialrun(engine, project.path / "oracle", tasks, "oracle", "--output-dir", "runs")
    assert (rewards_in(run, 0), rewards_in(run, 1)) == (passed, failed)
    project.write(
        ".trialrun.yaml", {"defaults": {"executor": shell("echo new > a.py; echo Fixed")}}
    )
    run = run_trialrun(engine, project.path / "agent", tasks, "eval", "--output-dir", "runs")
    assert rewards_in(run) == passed
