from support.comparisons import cli, folder, trials
from support.histories import CRASH, lines_of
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


def test_every_pair_has_a_page_and_those_that_still_fail_come_first(project):
    old = folder(project, "old", trials({"better": 2, "fixed": 0, "good": 9}, 9))
    new = folder(project, "new", trials({"better": 7, "fixed": 9, "good": 9}, 9))
    texts, _ = pages(old, new)
    assert "better 2/9 7/9 ✓ +55.6 points 2 fixed 0/9 9/9 ✓ +100 points 0" in texts["Comparison"]
    results = [texts[f"better, pair {n}"].partition(" of 9: ")[2][:15] for n in range(1, 10)]
    assert results == ["failed → failed"] * 2 + ["failed → passed"] * 5 + ["passed → passed"] * 2


def test_a_stimulus_that_began_to_crash_comes_first_and_says_so(project):
    old = folder(project, "old", lines_of({"a": 5, "z": 5}))
    texts, _ = pages(old, folder(project, "new", lines_of({"a": 4, "z": CRASH})))
    assert "z 5/5 none 5 errored n/a 5 a 5/5 4/5" in texts["Comparison"]
    assert "1. passed → errored" in texts["z"]


def test_two_runs_of_an_experiment_set_each_variant_against_itself(project):
    def run(name, helped):
        both = trials({"s": 0}, 8, variant="plain") + trials({"s": helped}, 8, variant="helped")
        return folder(project, name, both)

    front = pages(run("old", 8), run("new", 0))[0]["Comparison"]
    assert "new · helped against old · helped: worse" in front
    assert "new · plain against old · plain: underpowered" in front


def test_runs_that_share_nothing_get_a_plain_reason(project):
    old = folder(project, "old", trials({"a": 2}, 2, spec="billing"))
    front = pages(old, folder(project, "new", trials({"a": 2}, 2, spec="search")))[0]["Comparison"]
    assert "new and old cannot be compared" in front
    assert "The baseline ran billing, and the treatment ran search." in front
    assert "empty holds no trials." in pages(old, folder(project, "empty", []))[0]["Comparison"]
