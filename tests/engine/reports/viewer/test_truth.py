"""The pages say nothing false of a run, in Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from support import made_runs
from support.browser import PHONE, fits, link, table, visit
from support.comparisons import cli, serving
from support.made_runs import HOSTILE, cut_short, eight_trials, hanging_after_three
from support.viewer import viewing
from support.viewer_runs import SOURCES

pytestmark = pytest.mark.real
SERVERS = pytest.mark.parametrize("server", [viewing, serving])


def main(tab):
    return tab.locator("main")


def says_everywhere(tab, url, text):
    for page in ("", "failures", "matrix", "trials"):
        tab.goto(f"{url}/{page}")
        expect(tab.locator("header.top")).to_contain_text(text)
    link(tab, "Overview").click()
    expect(tab.locator(".stat").first).to_contain_text(re.compile(f"so far.*{text}", re.S))
    expect(main(tab)).not_to_contain_text("The run passed")
    link(tab, "Runs").click()
    expect(tab.get_by_role("row").nth(1)).to_contain_text(text)
    link(tab, "History").click()
    expect(table(tab, "Runs")).to_contain_text(text)


@SERVERS
def test_a_run_that_its_budget_stopped_is_incomplete(browser, project, server):
    printed = project.cli(*eight_trials(project), "--max-total-tokens", "250").output
    for text in (printed, project.cli("show").stdout):
        assert "incomplete, 3 of 8" in text.lower()
    with server(project) as url, visit(browser, f"{url}/") as tab:
        expect(main(tab)).to_contain_text("--max-total-tokens")
        says_everywhere(tab, url, "incomplete, 3 of 8")


@SERVERS
def test_an_open_page_tells_a_live_run_from_a_killed_one(browser, project, server):
    with (
        hanging_after_three(project) as run,
        server(project) as url,
        visit(browser, f"{url}/") as tab,
    ):
        expect(tab.locator("header.top")).to_contain_text("running, 3 of 8")
        run.kill()
        expect(tab.locator("header.top")).to_contain_text("incomplete, 3 of 8")
        says_everywhere(tab, url, "incomplete, 3 of 8")


@pytest.mark.parametrize("source", SOURCES)
def test_a_cut_folder_is_never_a_pass_whoever_wrote_it(browser, viewer_runs, source, tmp_path):
    runs = viewer_runs(source).copy(tmp_path)
    shutil.rmtree(runs.after)
    cut_short(runs.before, 3)
    with viewing(runs.project) as url, visit(browser, f"{url}/") as tab:
        # Without its last line, Vally's folder does not say what was planned.
        text = "3 recorded" if source == "vally" else "incomplete, 3 of 4"
        says_everywhere(tab, url, text)


def test_pass_at_k_names_a_stimulus_that_always_errored(browser, project):
    made_runs.mixed(project)
    gap = "leave out 1 of 3 stimuli: crashes (errored in all its trials)"
    with viewing(project) as url, visit(browser, f"{url}/") as tab:
        expect(main(tab)).to_contain_text(f"pass@3 and pass^3 {gap}")
        expect(main(tab)).to_contain_text("on 2 of 3 stimuli")
        link(tab, "demo").click()
        expect(main(tab)).to_contain_text(gap)


def test_a_regraded_run_has_a_label_and_leads_to_its_source(browser, project):
    folder = made_runs.mixed(project)
    project.cli("grade", "-e", "mixed.yaml", "--run-dir", folder)
    with viewing(project) as url, visit(browser, f"{url}/") as tab:
        link(tab, f"First graded in {folder.name}").click()
        expect(main(tab)).not_to_contain_text("Re-graded")
        link(tab, "Runs").click()
        expect(tab.get_by_role("row").nth(1)).to_contain_text("re-graded")
        link(tab, "History").click()
        expect(table(tab, "Runs")).to_contain_text("no new point")


@SERVERS
def test_an_experiment_has_its_variants_and_verdicts_and_no_pooled_rate(browser, project, server):
    made_runs.experiment(project)
    with server(project) as url, visit(browser, f"{url}/") as tab:
        expect(main(tab)).to_contain_text("helped against plain: better")
        expect(tab.get_by_role("row").filter(has_text="+100 points").first).to_contain_text(
            "helped"
        )
        expect(tab.locator(".stat", has_text="Pass rate")).to_have_count(0)
        link(tab, "The whole comparison").click()
        expect(main(tab)).to_contain_text("same against plain: underpowered")
        link(tab, "Runs").click()
        expect(tab.get_by_role("row").nth(1)).to_contain_text("plain 0%, helped 100%, same 0%")


def test_a_gate_has_a_page_and_its_reused_trials_are_marked(browser, project):
    made_runs.gate(project)
    with viewing(project) as url, visit(browser, f"{url}/", viewport=PHONE) as tab:
        steady = tab.get_by_role("row").filter(has_text="steady").first
        expect(steady).to_contain_text("reused")
        steady.locator("a.mark").first.click()
        expect(main(tab)).to_contain_text("Reused: an earlier run did this work")
        link(tab, "Gate").click()
        for text in ("The gate failed", "Broke: demo › refund", f"Ask billing. {HOSTILE}"):
            expect(main(tab)).to_contain_text(text)
        assert fits(tab)
        tab.get_by_role("link", name="Open the trial").last.click()
        expect(main(tab)).to_contain_text("ok: 14 days")


def test_an_audit_and_a_skill_test_each_have_a_page(browser, project):
    made_runs.audit(project)
    made_runs.skill_test(project)
    with viewing(project) as url, visit(browser, f"{url}/", viewport=PHONE) as tab:
        link(tab, "Skill test").click()
        expect(main(tab)).to_contain_text("shout against no skill: better; 1 query went wrong")
        expect(tab.locator("header.top")).to_contain_text("Run: failed")
        expect(main(tab)).to_contain_text(f"Yell {HOSTILE}")
        assert fits(tab)
        link(tab, "Runs").click()
        tab.get_by_role("row").filter(has_text="audit").get_by_role("link").first.click()
        link(tab, "Audit").click()
        expect(main(tab)).to_contain_text("the cheat empty-files")
        assert fits(tab)
        tab.get_by_role("link", name="Its trial").click()
        expect(main(tab)).to_contain_text("report.md")


def figures(tab, url):
    """The list of runs, and each run's front page."""
    tab.goto(f"{url}/_runs")
    found = [tab.locator("main tbody").inner_text()]
    for address in tab.eval_on_selector_all("td:first-child a", "all => all.map(a => a.href)"):
        tab.goto(address)
        found.append([one.inner_text() for one in tab.locator(".stat, main .table").all()])
        found.append(tab.locator(".callout strong").all_inner_texts())
    return found


def test_the_index_gives_the_same_figures_once_the_folders_are_gone(browser, project):
    made_runs.experiment(project)
    made_runs.gate(project)
    project.cli(*eight_trials(project), "--max-total-tokens", "250")
    assert cli(project, "ingest", "--store", "index.db").exit_code == 0
    with serving(project, "--store", "index.db") as url, visit(browser, f"{url}/") as tab:
        before = figures(tab, url)
        shutil.rmtree(project.path / "trialrun-results")
        assert figures(tab, url) == before
    assert "incomplete, 3 of 8" in before[0] and before[0].count("incomplete") == 1


@pytest.mark.parametrize("source", SOURCES)
def test_the_index_serves_its_own_run_and_not_another_at_that_path(
    browser, viewer_runs, source, tmp_path
):
    runs = viewer_runs(source).copy(tmp_path)
    passed, failed = runs.folders
    assert cli(runs.project, "ingest", failed, "--store", "index.db").exit_code == 0
    shutil.rmtree(failed)
    passed.rename(failed)
    with serving(runs.project, "--store", "index.db") as url, visit(browser, f"{url}/") as tab:
        expect(tab.locator(".stat").first).to_contain_text("50%")
        tab.locator("a.mark.bad").first.click()
        expect(main(tab)).to_contain_text("I gave up on the tests.")
        expect(main(tab)).to_contain_text("the index does not keep diffs")
