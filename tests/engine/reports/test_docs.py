"""The pages on reports, run as a reader would."""

import re
import shlex
from pathlib import Path

from support.report_runs import Html, trial, write_run
from trialrun.commands.reports.html import nodes
from trialrun_core import report

DOCS = Path(__file__).parents[3] / "docs"
CUSTOM = (DOCS / "custom-reports.md").read_text()


def block(page, language):
    return re.search(rf"^```{language}\n(.*?)^```", page, re.S | re.M)[1]


def test_the_tutorial(project):
    project.write("eval.yaml", block(CUSTOM, "yaml"))
    project.write("deleted.py", block(CUSTOM, "python"))
    for step in block(CUSTOM, "console").split("$ trialrun ")[1:]:
        command, _, expected = step.partition("\n")
        done = project.cli(*shlex.split(command))
        assert done.exit_code == 0, done.output
        assert expected in ("...\n", done.stdout)
    text = Html((project.path / "site/index.html").read_bytes()).text
    assert "Deleted 18 lines 4 / 4 · complete By trial" in text
    assert "large #1 6" in text


def test_the_python_example(tmp_path, monkeypatch):
    write_run(tmp_path / "trialrun-results", [trial()])
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(block((DOCS / "reports.md").read_text(), "python"), names)
    assert names["answer"].status == 200
    assert (tmp_path / "site/index.html").is_file()


def test_the_reference_names_every_node_field_and_fact():
    models = [
        one for one in vars(nodes).values() if isinstance(one, type) and issubclass(one, nodes.Node)
    ]
    facts = [
        name for name in report.__all__ if isinstance(getattr(report, name), report.FactRequirement)
    ]
    names = {*nodes.NODES, *facts, *(field for model in models for field in model.model_fields)}
    assert names - set(re.findall(r"`(\w+)\??`", CUSTOM)) == set()
