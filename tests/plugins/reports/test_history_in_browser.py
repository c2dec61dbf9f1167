"""From a mark in the history, or a comparison, to the trials behind it, in Chromium."""

import random
import re

import pytest
from playwright.sync_api import expect

from support.browser import PHONE, fits, overlapping, press, table, title, visit
from support.comparisons import cli
from support.histories import CRASH, commit_of, dated_run, history, lines_of
from support.made_runs import cut_short
from support.viewer import viewing
from support.viewer_runs import HOSTILE, SOURCES
from trialrun.testing import Project

pytestmark = pytest.mark.real

TRACKS = {
    "crashes": [5, 5, 5, 5, 5, CRASH, CRASH],
    "falls": [2, 2, 2, 0, 0, 0, 0],
    "slides": [5, 5, 4, 3, 2, 1, 1],
    "mended": [5, 5, 5, 0, 4, 4, 4],
    "steady": [5, 4, 5, 5, 4, 5, 5],
}


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """The project, and the address of its viewer."""
    project = Project(tmp_path_factory.mktemp("week"))
    history(project, TRACKS)
    with viewing(project) as url:
        yield project, url


def break_of(tab, stimulus):
    return table(tab, "Where a stimulus broke").get_by_role("row").filter(has_text=stimulus)


def column(tab, heading):
    named = tab.get_by_role("heading", name=heading)
    return tab.locator(".grid > section").filter(has=named)


def side_by_side(left, right):
    expect(right).to_be_visible()
    one, other = left.bounding_box(), right.bounding_box()
    return one["y"] == other["y"] and one["x"] + one["width"] <= other["x"]


def test_a_crash_a_fall_a_slide_and_a_recovery_are_each_marked(browser, week):
    with visit(browser, f"{week[1]}/") as tab:
        tab.get_by_role("link", name="History", exact=True).click()
        expect(break_of(tab, "crashes")).to_contain_text(
            re.compile("run 6.*crashed.*not yet", re.S)
        )
        expect(break_of(tab, "falls")).to_contain_text(re.compile("6/15 → 0/20.*-40 points", re.S))
        expect(break_of(tab, "slides")).to_contain_text("14/15 → 7/20")
        expect(break_of(tab, "mended")).to_contain_text("recovered in run 5")
        expect(break_of(tab, "steady")).to_have_count(0)
        chart = tab.locator(".plot").first
        for label in ("mended broke", "mended recovered", "crashes crashed"):
            expect(chart.locator("text.name", has_text=label)).to_be_visible()
        break_of(tab, "crashes").get_by_role("link", name="run 6").click()
        expect(column(tab, commit_of(5)[:7])).to_contain_text("Passed")
        expect(column(tab, commit_of(6)[:7])).to_contain_text("it crashed")


def test_a_point_a_row_and_a_cell_lead_to_their_runs(browser, week):
    with visit(browser, f"{week[1]}/_history/", site=week[1]) as tab:
        main = tab.locator("main")
        tab.locator(".plot").first.locator("a .dot").nth(1).click()
        expect(main).to_contain_text(commit_of(2)[:7])
        expect(title(tab)).not_to_contain_text("History")
        tab.go_back()
        table(tab, "Runs").get_by_role("link", name="run 3").click()
        expect(main).to_contain_text(commit_of(3)[:7])
        expect(title(tab)).not_to_contain_text("History")
        tab.go_back()
        table(tab, "demo").get_by_role("link", name="1/5").last.click()
        expect(title(tab)).to_have_text("slides")
        expect(main).to_contain_text("20%")


def test_any_two_runs_compare_and_the_keyboard_reaches_every_pair_on_a_phone(browser, week):
    with visit(browser, f"{week[1]}/_compare", viewport=PHONE) as tab:
        for side, day in (("baseline", "1 Jan"), ("treatment", "5 Jan")):
            menu = tab.locator(f"select[name={side}]")
            menu.select_option(menu.locator("option", has_text=day).get_attribute("value"))
        tab.get_by_role("button", name="Compare these runs").click()
        expect(table(tab, "Stimuli").locator("tbody tr").first).to_contain_text("-60 points")
        assert fits(tab)
        press(tab, tab.get_by_role("link", name="slides"))
        assert fits(tab)
        for number, results in enumerate(["passed → failed"] * 3 + ["passed → passed"] * 2, 1):
            press(tab, tab.get_by_role("link", name="Next pair" if number > 1 else "1. passed"))
            expect(title(tab)).to_have_text(f"slides, pair {number} of 5: {results}")
            assert fits(tab)


def test_the_keyboard_leads_from_a_break_to_its_trials_on_a_phone(browser, week):
    with visit(browser, f"{week[1]}/_history/", site=week[1], viewport=PHONE) as tab:
        assert fits(tab)
        press(tab, break_of(tab, "mended").get_by_role("link", name="mended"))
        expect(title(tab)).to_have_text("History of mended")
        assert fits(tab)
        press(tab, break_of(tab, "mended").get_by_role("link", name="run 4"))
        expect(column(tab, commit_of(4)[:7])).to_contain_text("the output lacks it")
        assert fits(tab)


def test_an_export_leads_from_a_break_to_its_trials_too(browser, week):
    project, site = week[0], week[0].path / "site"
    assert cli(project, "view", "--report", "history", "--all", "--out", site).exit_code == 0
    with visit(browser, (site / "index.html").as_uri()) as tab:
        break_of(tab, "mended").get_by_role("link", name="run 4").click()
        passing, failing = column(tab, "Last pass · 3 Jan"), column(tab, "Failure · 4 Jan")
        assert side_by_side(passing, failing)
        expect(failing).to_contain_text("the output lacks it")
        tab.go_back()
        table(tab, "Runs").get_by_role("link", name="run 3").click()
        expect(title(tab)).to_contain_text("Run 3")


@pytest.mark.parametrize("source", SOURCES)
def test_a_break_and_a_comparison_lead_to_the_agents_own_work(browser, viewer_runs, source):
    runs = viewer_runs(source)
    with viewing(runs.project) as url, visit(browser, f"{url}/_history/", site=url) as tab:
        passing, failing = (column(tab, one.name) for one in runs.folders)

        def open_the_failure():
            assert side_by_side(passing, failing)
            expect(passing).to_contain_text("Fixed: add now adds.")
            expect(failing).to_contain_text("no-excuse")
            expect(failing).to_contain_text(HOSTILE)
            failing.get_by_role("link", name="Open this trial").click()
            expect(title(tab)).to_contain_text("tidy · trial 1")
            assert "/_run/" in tab.url

        expect(break_of(tab, "tidy")).to_contain_text("2/2 → 0/2")
        break_of(tab, "tidy").get_by_role("link", name="run 2").click()
        open_the_failure()
        tab.go_back()
        tab.get_by_role("link", name="Compare the whole runs").click()
        first = table(tab, "Stimuli").get_by_role("row").nth(1)
        expect(first).to_contain_text("-100 points")
        first.get_by_role("link", name="tidy").click()
        tab.get_by_role("link", name="1. passed → failed").click()
        expect(title(tab)).to_contain_text("pair 1 of 2")
        open_the_failure()


@pytest.mark.parametrize("source", ["command", "vally", "claude"])
def test_a_regraded_run_is_no_point_and_a_stopped_one_says_so(
    browser, viewer_runs, source, tmp_path
):
    runs = viewer_runs(source).copy(tmp_path)
    never = {"type": "output-contains", "config": {"substring": "never said"}}
    stimuli = [{"name": name, "prompt": "-", "graders": [never]} for name in ("add", "tidy")]
    runs.project.write("strict.yaml", {"name": "calc", "stimuli": stimuli})
    cut_short(runs.after, 3)
    flags = "--run-dir", runs.before, "--output-dir", "trialrun-results"
    assert runs.project.cli("grade", "-e", "strict.yaml", *flags).exit_code == 1
    with viewing(runs.project) as url, visit(browser, f"{url}/_history/", site=url) as tab:
        rows = table(tab, "Runs").get_by_role("row")
        expect(rows.filter(has_text="re-graded")).to_contain_text("no new point")
        expect(rows.filter(has_text="incomplete, 3 ")).to_have_count(1)
        expect(tab.locator(".plot").first.locator(".dot")).to_have_count(2)
        expect(break_of(tab, "add")).to_have_count(0)


def test_200_runs_have_dates_commits_and_a_choice_of_spec_and_period(browser, project):
    rng = random.Random(0)
    for number in range(1, 201):
        refund = 0 if 80 < number < 110 or number > 184 else 2
        billing = lines_of({"refund": refund}, 2, spec="billing")
        dated_run(
            project, number, billing + lines_of({"find": rng.randint(0, 1)}, 1, spec="search")
        )
    with viewing(project) as url, visit(browser, f"{url}/_history/", site=url) as tab:
        expect(title(tab)).to_have_text("History of 200 runs")
        expect(break_of(tab, "refund").first).to_contain_text(f"4 Jul 2026 · {commit_of(185)[:7]}")
        for size in (tab.viewport_size, PHONE):
            tab.set_viewport_size(size)
            labels = tab.locator(".plot").first.locator("text:not(.glyph):visible")
            assert overlapping(labels) == []
        tab.get_by_role("link", name="Last 30 days").click()
        tab.get_by_role("link", name="billing", exact=True).click()
        expect(title(tab)).to_have_text("History of 30 runs of billing")
        expect(break_of(tab, "refund")).to_have_count(1)
        expect(tab.locator("main")).not_to_contain_text("find")
