"""Suites that a run does not ask for."""

import pytest

from trialrun_core import TrialrunError


@pytest.fixture
def suites(project):
    stimuli = [{"name": one, "prompt": "hi", "tags": {"tier": one}} for one in ("smoke", "slow")]
    spec = {"name": "a", "defaults": {"executor": "mock"}, "stimuli": stimuli}
    project.write("evals/eval.yaml", spec)
    smoke = {"filter": {"tier": "smoke"}}
    return lambda other: project.write(".vally.yaml", {"suites": {"smoke": smoke, "other": other}})


def test_an_empty_filter_selects_everything(project, suites):
    suites({"filter": {}})
    assert len(list(project.evaluate(suite="other").trials())) == 2


@pytest.mark.parametrize(
    "faulty", [{}, None, "all", {"filter": ["smoke"]}, {"filter": {}, "evalz": ["a.yaml"]}]
)
def test_a_faulty_suite_stops_only_its_own_run(project, suites, faulty, capsys):
    suites(faulty)
    assert len(list(project.evaluate(suite="smoke").trials())) == 1
    assert "warning: suites.other" in capsys.readouterr().err
    with pytest.raises(TrialrunError, match=r"\.vally\.yaml:\d+:\d+: error: suites\.other"):
        project.evaluate(suite="other")
