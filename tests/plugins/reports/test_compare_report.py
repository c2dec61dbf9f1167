from support.comparisons import cli, folder, trials
from support.report_runs import Html, errored, trial
from trialrun.reports import Site, execute_report
from trialrun_report_compare import report


def pages(*folders, **filters):
    """The text of each page, and the front page's body."""
    with execute_report(report, folders, **filters) as execution:
        assert execution.failures == []
        texts = {
            one.title: Html(Site(execution).get(one.route).body).text for one in execution.pages
        }
        return texts, execution.content(execution.pages[0]).body


def test_the_first_run_is_the_baseline_and_the_plot_has_both_intervals(project):
    old = folder(project, "z-old", trials({"a": 0, "b": 1}, 8))
    new = folder(project, "a-new", [*trials({"a": 8, "b": 7}, 8), errored("b", 8)])
    texts, body = pages(old, new)
    assert "a-new against z-old: better" in texts["Comparison"]
    assert "b treatment 9 errored: agent: it crashed" in texts["Comparison"]
    here, similar = next(node for node in body if node["type"] == "bars")["items"]
    assert similar["low"] < 0 < here["low"] < here["value"] == 0.875
    shown = cli(project, "show", "--report", "compare", "--run", old, "--run", new)
    assert shown.stdout == cli(project, "compare", "--baseline", old, "--treatment", new).stdout


def test_the_first_pair_shows_the_change_and_equal_results_look_equal(project):
    old = folder(project, "old", trials({"up": 2, "down": 3, "level": 1}, 3))
    new = folder(project, "new", trials({"up": 3, "down": 2, "level": 1}, 3))
    texts, _ = pages(old, new)
    assert "1. failed → passed" in texts["up"]
    assert "1. passed → failed" in texts["down"]
    assert "says-fixed: the output lacks it" in texts["down"]
    assert not any(pair in texts["level"] for pair in ("failed → passed", "passed → failed"))


def test_a_stimulus_with_no_trial_on_one_side_still_has_a_page(project):
    old = folder(project, "old", [trial("kept"), errored("gone")], unrun=[trial("late")])
    texts, _ = pages(old, folder(project, "new", [trial("kept"), trial("odd\nname")]))
    assert "2 stimuli that new never planned: gone, late" in texts["Comparison"]
    assert "errored → none" in texts["gone"]
    assert "not run → none" in texts["late"]


def test_filters_narrow_it_and_one_side_is_too_few(project):
    old, new = (
        folder(project, n, trials({"a": k, "b": 8 - k}, 8)) for n, k in (("o", 0), ("n", 8))
    )
    assert "n against o: worse" in pages(old, new, stimuli=["b"])[0]["Comparison"]
    assert "There is nothing to compare" in pages(old)[0]["Comparison"]
