"""`trialrun plugins new`. tests/release installs what it writes."""

import subprocess
import sys
import tomllib

import pytest

from support.installing import install
from trialrun.commands.scaffold import write_package
from trialrun_core import CONTRACT_VERSION, TrialrunError

KINDS = "executor", "grader", "reporter", "report"


@pytest.mark.parametrize("kind", KINDS)
def test_the_tests_pass_as_generated(project, kind):
    made = project.cli("plugins", "new", kind, "false")
    assert made.exit_code == 0 and f"cd trialrun-{kind}-false" in made.stdout
    folder = project.path / f"trialrun-{kind}-false"
    for tool in (["pytest", "-q"], ["ruff", "check", "--isolated", "--select", "E9,F,I"]):
        done = subprocess.run([sys.executable, "-m", *tool], cwd=folder, capture_output=True)
        assert done.returncode == 0, done.stdout.decode()


@pytest.mark.parametrize("kind", KINDS)
def test_the_package_asks_no_index_for_trialrun(tmp_path, kind):
    settings = tomllib.loads((write_package(kind, "a", tmp_path) / "pyproject.toml").read_text())
    asked = [
        *settings["project"]["dependencies"],
        *settings["project"]["optional-dependencies"]["test"],
        *settings["build-system"]["requires"],
    ]
    assert asked == ["pytest>=8", "hatchling>=1.27"]


@pytest.mark.parametrize(
    "name", ["", "Style", "a_b", "a b", "../up", "a/b", "2nd", "a-", "a--b", "é", "a\n", "a" * 51]
)
def test_a_bad_name_is_refused(tmp_path, name):
    with pytest.raises(TrialrunError, match="cannot name a plugin"):
        write_package("grader", name, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["file-exists", "file"])
def test_a_name_or_package_of_ours_is_refused(tmp_path, name):
    with pytest.raises(TrialrunError, match="Trialrun's own graders"):
        write_package("grader", name, tmp_path)


def test_an_installed_name_is_refused(tmp_path, monkeypatch):
    install(tmp_path, "acme", "graders", ["style"], "")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(TrialrunError, match='acme has a grader "style"'):
        write_package("grader", "style", tmp_path)


def test_an_existing_folder_and_another_kind_are_refused(project):
    mine = project.write("trialrun-grader-style/README.md", "mine")
    for kind, message in {"grader": "exists; move it", "backend": "choose from executor"}.items():
        done = project.cli("plugins", "new", kind, "style")
        assert (done.exit_code, message in done.stderr) == (1, True)
    assert list(mine.parent.iterdir()) == [mine] and mine.read_text() == "mine"


@pytest.mark.parametrize("first_line", ["", "from trialrun_core import OnlyInTheNextVersion\n"])
def test_one_built_for_a_newer_contract_is_refused(project, tmp_path, first_line):
    folder = write_package("grader", "style", project.path)
    source = (folder / "src/trialrun_grader_style/__init__.py").read_text()
    newer = source.replace(f"CONTRACT = {CONTRACT_VERSION}", f"CONTRACT = {CONTRACT_VERSION + 1}")
    install(tmp_path / "site", "acme", "graders", ["style"], first_line + newer)

    message = f"built for plugin contract {CONTRACT_VERSION + 1}, and this Trialrun has {CONTRACT_VERSION}; upgrade Trialrun"
    env = {"PYTHONPATH": str(tmp_path / "site")}
    done = project.cli("eval", "-e", folder / "example", env=env)
    assert done.exit_code == 1 and message in done.stderr and "Traceback" not in done.output
