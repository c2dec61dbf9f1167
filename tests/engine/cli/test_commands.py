import subprocess
import sys

import pytest

from support.installing import install
from support.specs import grader, says, spec, stimulus

HEAVY = {
    *("anthropic", "claude_agent_sdk", "copilot", "openai", "openai_codex", "acp", "mcp", "httpx"),
    *("scipy", "numpy", "dask", "distributed", "fastapi", "starlette", "opentelemetry"),
    *("rich", "jinja2", "pygments", "genai_prices", "jsonschema", "psutil"),
}


def imported_by(project, *arguments):
    script = "import sys\nfrom trialrun.cli import main\ntry: main()\nfinally: print('\\n', *sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=project.path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return {name.partition(".")[0] for name in done.stdout.splitlines()[-1].split()}


def plugins_in(modules):
    return {name for name in modules if name.startswith("trialrun_")} - {"trialrun_core"}


@pytest.mark.parametrize(
    ("module", "moment"),
    [
        ("signal", "press()"),
        ("typer", "type('A', (), {'a': type('B', (), {'__set_name__': press})()})"),
        ("typer", "type('A', (), {'__del__': press})()"),
    ],
)
def test_ctrl_c_during_start_up_prints_nothing(module, moment):
    script = f"""
import _signal, sys
_signal.signal(2, _signal.default_int_handler)
sys.modules.pop("signal", None)
def press(*_):
    _signal.raise_signal(2)
class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            {moment}
sys.meta_path.insert(0, Finder())
from trialrun.cli import main
main()"""
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")


def test_start_up_imports_only_what_it_uses(project):
    project.write("eval.yaml", spec(stimulus("s", says("hello"))))
    version = imported_by(project, "--version")
    assert not version & {*HEAVY, "typer", "pydantic", "trialrun_core"}
    for arguments in (["--help"], ["eval", "--help"]):
        assert not imported_by(project, *arguments) & {*HEAVY, "trialrun_core"}
    assert not imported_by(project, "lint", "-e", "eval.yaml") & HEAVY

    mock_run = imported_by(project, "eval", "-e", "eval.yaml")
    assert not mock_run & HEAVY
    used = {"executor_mock", "grader_output", "reporter_console", "reporter_markdown"}
    assert plugins_in(mock_run) == {
        f"trialrun_{name}" for name in (*used, "grading", "reporting", "stats")
    }


def test_only_a_command_line_that_cannot_be_parsed_exits_2(project):
    typo = project.cli("evl")
    assert (typo.exit_code, "'eval'" in typo.stderr) == (2, True)
    assert project.cli("eval", "--no-such-flag").exit_code == 2
    assert project.cli("eval").exit_code == 1


def test_init_never_replaces_a_spec_unasked(project):
    assert project.cli("init").exit_code == 0
    assert project.cli("lint", "-e", "evals/hello", "--strict").exit_code == 0
    mine = project.write("evals/hello/eval.yaml", "mine")
    assert (project.cli("init").exit_code, mine.read_text()) == (1, "mine")
    assert project.cli("init", "--force").exit_code == 0
    assert "stimuli" in mine.read_text()


@pytest.mark.parametrize("console", [True, False])
def test_why_an_eval_cannot_run_is_said_once_with_or_without_the_console(project, console):
    reporters = [{"name": "console", "enabled": console}]
    project.write(".trialrun.yaml", {"plugins": {"reporter": reporters}})
    project.write("eval.yaml", spec(stimulus("s", grader("no-such-grader"))))
    done = project.cli("eval", "-e", "eval.yaml")
    lines = [
        line for line in done.output.splitlines() if "eval.yaml:" in line and "no-such" in line
    ]
    assert (done.exit_code, len(lines)) == (1, 1), done.output


def test_a_plugin_command_whose_name_is_taken_is_reported(project, tmp_path):
    install(tmp_path / "site", "acme-rival", "commands", ["init", "compare"], "")
    env = {"PYTHONPATH": str(tmp_path / "site")}
    built_in = project.cli("init", env=env)
    assert built_in.exit_code == 0
    assert 'acme-rival: command "init" is built in' in built_in.stderr
    rival = project.cli("compare", env=env)
    assert (rival.exit_code, "acme-rival and trialrun-command-compare" in rival.stderr) == (1, True)
    listing = project.cli("plugins", env=env).stdout.splitlines()
    assert [line.split()[1] for line in listing if "acme" in line and "BROKEN" in line] == [
        *("compare", "compare", "init")
    ]
