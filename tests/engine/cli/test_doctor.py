import re

import pytest
import typer
from typer.testing import CliRunner

from trialrun.cli import doctor
from trialrun.inputs.plugins import new_plugins
from trialrun_core.loader import kinds

NO_KEYS = {"OPENAI_API_KEY": "", "ANTHROPIC_API_KEY": ""}


def test_it_lists_every_agent_and_provider_and_shows_no_key(project, tmp_path):
    env = {**NO_KEYS, "OPENAI_API_KEY": "made-up-key-1234", "HOME": str(tmp_path)}
    done = project.cli("doctor", env=env)
    assert done.exit_code == 0
    states = dict(re.findall(r"^  (\S+) +(ready|not ready|broken)", done.stdout, re.M))
    assert {"claude", "codex", "copilot-sdk", "acp", "copilot"} < set(states)
    assert {states[name] for name in ("mock", "api", "openai", "azure", "anthropic")} == {"ready"}
    assert "broken" not in states.values()
    assert "OPENAI_API_KEY" in done.stdout and "made-up" not in done.stdout


def test_named_ones_set_the_exit_code(project):
    assert project.cli("doctor", "mock", "openai").exit_code == 0
    done = project.cli("doctor", "mock", "api", env=NO_KEYS)
    assert done.exit_code == 1
    assert re.search("api +not ready +lacks a key: export OPENAI_API_KEY", done.stdout)
    assert "Judges" not in done.stdout
    done = project.cli("doctor", "clod")
    assert done.exit_code == 1
    assert 'no agent or provider "clod"; there are acp' in done.stderr


@pytest.fixture
def plugins(monkeypatch):
    plugins = new_plugins()
    monkeypatch.setattr(doctor, "new_plugins", lambda: plugins)
    return plugins


def invoke(*names):
    app = typer.Typer()
    app.command()(doctor.command)
    return CliRunner().invoke(app, names)


def test_one_that_is_missing_comes_with_its_install_command(plugins):
    plugins.installed.entries(kinds.EXECUTOR).clear()
    done = invoke("codex")
    assert done.exit_code == 1
    assert re.search(r"codex +not installed +.*pip install .*codex", done.stdout)


def test_one_that_is_broken_does_not_hide_the_others(plugins, tmp_path):
    (tmp_path / "own.py").write_text(
        "class Own:\n"
        "    name = 'a-mine'\n"
        "    def requirements(self): raise KeyError('oops')\n"
        "    def execute(self, ctx): ...\n"
        "def register_executors(registry): registry.register(Own())\n"
    )
    plugins.load(kinds.EXECUTOR, "./own.py", tmp_path)
    printed = invoke("a-mine", "mock").stdout
    assert re.search(r"a-mine +broken +KeyError: 'oops'.*\n  mock +ready", printed)
