import pytest

from support.comparisons import cli, folder, trials
from support.report_runs import errored
from support.specs import says, spec, stimulus
from trialrun.reports import execute_report
from trialrun_report_history import report
from trialrun_report_history.timeline import breaks
from trialrun_stats import Side


@pytest.mark.parametrize(
    ("passes", "runs", "found"),
    [
        ([5, 5, 0, 0, 5], 5, [(3, True, 5)]),
        ([5, 2, 4, 0, 0], 5, [(4, False, None)]),  # 11 of 15 to 0 of 5 has p = 0.016.
        ([4, 3, 5, 2, 4, 3], 5, []),
        ([20, 19, 8, 9], 20, [(3, True, None)]),
        ([1, 1, 0, 0, 1, 0], 1, [(3, False, 5), (6, False, None)]),
        ([0, 0, 1, 1], 1, []),
        ([5, None, 0], 5, [(3, True, None)]),
    ],
)
def test_where_a_stimulus_broke_whether_that_is_certain_and_when_it_recovered(passes, runs, found):
    counts = {n: Side(0, 0, runs) if k is None else Side(k, runs) for n, k in enumerate(passes, 1)}
    broke = list(breaks("e", "s", counts))
    assert [(one.number, one.certain, one.recovered) for one in broke] == found


def test_it_plots_each_run_and_marks_the_break(project):
    runs = [trials({"a": 5, "b": 5}, 5), [errored("a"), errored("b")], trials({"a": 5, "b": 0}, 5)]
    folders = [folder(project, f"trialrun-results/{n}", lines) for n, lines in enumerate(runs)]
    with execute_report(report, folders) as execution:
        rate, grid, *_ = execution.content(execution.pages[0]).body
    plots = [
        [point["y"] for point in one["series"][0]["points"]] for one in (rate, *grid["children"])
    ]
    assert plots == [[1, None, 0.5], [0.25, None, 0.25], [4000, None, 4000]]
    assert [point.get("label") for point in rate["series"][0]["points"]] == ["0", None, "b broke"]
    text = " ".join(cli(project, "show", "--report", "history", "--all").stdout.split())
    assert "b demo run 3, 2 5/5 → 0/5 beyond noise not yet" in text
    assert "pass --all" in cli(project, "show", "--report", "history").stdout


def test_a_trial_that_several_runs_reused_counts_once(project):
    for prompt in ("hello", "hello", "hello", "bye"):
        project.write("eval.yaml", spec(stimulus("s", says("hello"), prompt=prompt)))
        project.evaluate("eval.yaml", runs=2, reuse="trialrun-results", quiet=True)
    text = " ".join(cli(project, "show", "--report", "history", "--all").stdout.split())
    assert "2/2 → 0/2 could be noise" in text
