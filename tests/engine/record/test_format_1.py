"""A run folder of format 1 opens in every later release. Never regenerate `format-1/`."""

import json
import shutil
from pathlib import Path

import pytest

from support.documents import printed
from support.specs import records
from trialrun.record import RunReader

VERDICTS = {("edits", True), ("fails", False), ("errors", False)}


@pytest.fixture
def run(project):
    """The run was made in /project, so it is told where that is now."""
    shutil.copytree(Path(__file__).with_name("format-1"), project.path, dirs_exist_ok=True)
    for path in (project.path / "run").rglob("*.json*"):
        path.write_text(path.read_text().replace('"/project', f'"{project.path}'))
    return project.path / "run"


def verdicts(found):
    assert len(found) == 6
    return {(one["stimulus"], one["passed"]) for one in found}


def test_it_is_read_whole(run):
    trials = [line.trial() for line in RunReader(run).lines() if line.is_trial]
    assert sorted(one.status for one in trials) == ["error"] * 2 + ["success"] * 4
    edit = next(one for one in trials if one.stimulus == "edits")
    assert edit.trajectory.metrics.token_usage.cost_usd == 0.25
    assert "+two" in (run / edit.trajectory.diff_path).read_text()


def test_it_is_reported_compared_and_indexed(project, run):
    assert project.cli("view", "--run", run, "--out", "site").exit_code == 0
    project.cli("compare", "--baseline", run, "--treatment", run, "--output", "out.jsonl")
    summary = json.loads((project.path / "out.jsonl").read_text())["summary"]
    assert (summary["verdict"], summary["passRate"]["baseline"]) == ("incomplete", 0.5)
    assert "6 trials" in project.cli("ingest", run).stdout


def test_it_is_graded_again_in_rebuilt_workspaces(project, run):
    done = project.cli("grade", "-e", "eval.yaml", "--run-dir", run, "--output", "jsonl")
    assert verdicts(printed(done)) == VERDICTS


def test_it_is_resumed(project, run):
    project.cli("resume", run, "--errors", env={"MENDED": "1"})
    assert verdicts(records(run)) == {("edits", True), ("fails", False), ("errors", True)}
