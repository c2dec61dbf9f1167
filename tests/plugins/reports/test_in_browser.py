"""The compare and history reports, and `serve`, in Chromium."""

import pytest
from playwright.sync_api import expect

from support.browser import visit
from support.comparisons import cli, folder, serving, trials
from trialrun.testing import Project

pytestmark = pytest.mark.real

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    for name, passes in (("monday", 8), ("tuesday", 0)):
        folder(project, f"trialrun-results/{name}", trials({"steady": 8, MARKUP: passes}, 8))
    for report in ("compare", "history"):
        assert cli(project, "view", "--report", report, "--all", "--out", report).exit_code == 0
    return project


def test_compare_plots_the_intervals_and_leads_to_two_trials_side_by_side(browser, runs):
    with visit(browser, (runs.path / "compare/index.html").as_uri()) as tab:
        expect(tab.get_by_text("tuesday against monday: worse")).to_be_visible()
        here, similar = (one.bounding_box() for one in tab.locator(".whisker").all())
        assert 20 < here["width"] < similar["width"]
        tab.get_by_role("link", name=MARKUP).click()
        left, right = (
            tab.get_by_role("heading", name=f"{day} · trial 1").bounding_box()
            for day in ("monday", "tuesday")
        )
        assert left["y"] == right["y"]
        assert left["x"] + left["width"] <= right["x"]
        tab.get_by_role("link", name="2. passed → failed").click()
        expect(tab.get_by_role("heading", name="tuesday · trial 2")).to_be_visible()


@pytest.mark.parametrize(
    "page", ["compare/index.html", "compare/pages/1.html", "history/index.html"]
)
def test_pages_fit_a_phone_without_scripts(browser, runs, page):
    options = {"viewport": {"width": 390, "height": 800}, "java_script_enabled": False}
    site = (runs.path / page.partition("/")[0]).as_uri()
    with visit(browser, (runs.path / page).as_uri(), site=site, **options) as tab:
        expect(tab.get_by_role("heading", level=1)).to_be_visible()
        assert tab.evaluate("document.documentElement.scrollWidth") <= 390


def test_serve_leads_from_the_newest_run_to_the_history_and_an_older_run(browser, runs):
    with serving(runs) as url, visit(browser, f"{url}/") as tab:
        expect(tab.locator("main")).to_contain_text("tuesday")
        tab.get_by_role("link", name="History").click()
        expect(tab.get_by_role("heading", name="History of 2 runs")).to_be_visible()
        expect(tab.get_by_role("row", name=f"{MARKUP} 8/8 0/8 broke")).to_be_visible()
        tab.get_by_role("link", name="Runs", exact=True).click()
        tab.get_by_role("link", name="monday").click()
        expect(tab.locator("main")).to_contain_text("100%")
