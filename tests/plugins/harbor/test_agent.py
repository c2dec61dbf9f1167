"""A real agent solves a task. Only the model is scripted."""

import pytest

from support.agents import Bench, skill_md
from support.backends import Backend
from support.both_tools import rewards_in, write_task
from support.model_server import ModelServer, Reply
from support.profiles.claude import PROFILE
from trialrun.testing import Project

pytestmark = pytest.mark.real
TASK = {
    "task.toml": 'environment.skills_dir = "/skills"',
    "instruction.md": "Greet in /srv/greeting.",
    "environment/Dockerfile": "COPY skills /skills",
    "environment/skills/greeting/SKILL.md": skill_md("greeting", "How to greet.", "Say zephyr."),
    "tests/test.sh": "grep -q Skill /logs/agent/trajectory.json && "
    "grep -c zephyr /srv/greeting > /logs/verifier/reward.txt",
}


def test_claude_code_solves_a_task_as_root_with_the_tasks_skill(engine, tmp_path):
    for folder in ("home", "project", "tmp"):
        (tmp_path / folder).mkdir()
    with ModelServer(agents=True) as model:
        bench = Bench(PROFILE, model, tmp_path)
        write_task(bench.project / "greet", TASK)
        executor = {"name": PROFILE.executor, "config": PROFILE.config(model.url)}
        project = Project(bench.project)
        project.write(
            ".trialrun.yaml", {"defaults": {"executor": executor, "model": PROFILE.model}}
        )
        model.script(
            "Greet in",
            lambda request: Reply(PROFILE.skill("greeting", request)),
            Reply(PROFILE.shell("echo zephyr > /srv/greeting")),
            Reply("Greeted."),
        )
        done = bench.cli("eval", "-e", "greet", *Backend("docker-engine").flags(), env=engine)
        assert done.returncode == 0, done.stdout
        assert "Say zephyr." in model.requests_for("Greet in")[-1].text
    assert rewards_in(project.latest_run()) == {"greet": {"reward": 1}}
