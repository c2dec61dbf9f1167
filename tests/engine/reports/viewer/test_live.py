"""Open pages follow the runs, and keep the reader's place, in Chromium."""

import re
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from support import made_runs
from support.browser import link, title, visit
from support.cli import started
from support.comparisons import folder, serving
from support.report_runs import errored, trial
from support.specs import wait_for
from support.viewer import viewing

pytestmark = pytest.mark.real
SERVERS = pytest.mark.parametrize("server", [viewing, serving])


@contextmanager
def paced(project, *flags, env=None):
    """A run of 40 trials. Yields it, and a function that lets so many of them end in all."""
    allowed, calls = project.write("allowed", "0"), project.write("calls", "")
    wait = f"until [ $(wc -l < {calls}) -le 0$(cat {allowed}) ]; do sleep 0.05; done"
    stimuli = (made_runs.stimulus(f"task-{n:02}", "ok" if n % 2 else "no") for n in range(40))
    project.write("eval.yaml", made_runs.spec(f"echo >> {calls}; {wait}; cat", *stimuli, runs=1))
    with started(project, "eval", "-e", "eval.yaml", "--workers", "1", *flags, env=env) as run:
        try:
            yield run, lambda count: allowed.write_text(str(count))
        finally:
            allowed.write_text("40")


@SERVERS
def test_it_waits_for_a_run_and_follows_it_without_moving_the_reader(browser, project, server):
    project.write(".trialrun.yaml", "{}")
    with server(project) as url, visit(browser, f"{url}/") as tab:
        expect(title(tab)).to_have_text("Waiting for a run")
        with paced(project) as (_, allow):
            head = tab.locator("header.top")
            expect(head).to_contain_text("running, 0 of 40")
            allow(30)
            expect(head).to_contain_text("running, 30 of 40")

            link(tab, "Trials").click()
            tab.get_by_role("button", name="Stimulus", exact=True).click()
            search = tab.get_by_label("Search rows")
            search.fill("task-")
            tab.mouse.wheel(0, 300)
            tab.wait_for_function("() => scrollY === 300")
            row = tab.get_by_role("row").filter(has_text="task-10")
            place = row.bounding_box()["y"]
            allow(35)
            expect(head).to_contain_text("running, 35 of 40")
            expect(search).to_be_focused()
            expect(search).to_have_value("task-")
            assert row.bounding_box()["y"] == pytest.approx(place, abs=2)
            allow(40)
            expect(head).to_contain_text("Run: failed")


@SERVERS
def test_an_address_outlasts_a_newer_run_and_holds_the_search_filter_and_sort(
    browser, project, server
):
    lines = [trial(f"task-{n}", passed=n % 2 == 0) for n in range(12)]
    folder(project, "trialrun-results/2026-01-01T00-00-00-000Z", lines)
    with server(project) as url, visit(browser, f"{url}/") as tab:
        link(tab, "Trials").click()
        tab.get_by_label("Search rows").fill("task-1")
        tab.get_by_label("Filter by Result").select_option("failed")
        for _ in range(2):
            tab.get_by_role("button", name="Stimulus").click()
        names = tab.locator("tbody td:first-child")
        expect(names).to_have_text(["task-11", "task-1"])
        expect(tab).to_have_url(re.compile("-Stimulus"))

        tab.get_by_role("link", name="failed").first.click()
        expect(title(tab)).to_have_text("task-11 · trial 1")
        project.cli(*made_runs.eight_trials(project))
        expect(tab.get_by_role("link", name="Newest run")).to_be_visible()
        tab.reload()
        expect(title(tab)).to_have_text("task-11 · trial 1")
        for move in (tab.go_back, tab.reload):
            move()
            expect(names).to_have_text(["task-11", "task-1"])
            expect(tab.get_by_label("Search rows")).to_have_value("task-1")


@SERVERS
def test_a_wrong_address_has_a_way_home(browser, project, server):
    folder(project, "trialrun-results/one", [trial()])
    with server(project) as url, visit(browser, f"{url}/", errors=["404"]) as tab:
        for wrong in ("nowhere/at/all", "_run/0123456789ab/", "trials/0123456789abcdef", "%3Cb%3E"):
            assert tab.goto(f"{url}/{wrong}").status == 404
            link(tab, "All runs").click()
            expect(link(tab, "one")).to_be_visible()


def test_a_page_says_when_its_server_has_stopped(browser, project):
    folder(project, "trialrun-results/one", [trial()])
    with visit(browser, "about:blank", errors=["net::"], site="http://127.0.0.1") as tab:
        with viewing(project) as url:
            tab.goto(f"{url}/")
        expect(tab.locator("#offline")).to_contain_text("This page may be out of date")


def test_the_overview_searches_every_trial_by_name_error_and_evidence(browser, project):
    lines = [trial(f"bad-{n}", passed=False) for n in range(250)]
    lines += [trial("quiet-one"), errored("crash", error="at a frame\n" * 30 + "disk quota")]
    folder(project, "trialrun-results/one", lines)
    with viewing(project) as url, visit(browser, f"{url}/") as tab:
        for words, found in (
            ("quiet", "quiet-one"),
            ("quota", "crash"),
            ("it says so", "quiet-one"),
        ):
            tab.goto(f"{url}/")
            tab.get_by_label("Search rows").first.fill(words)
            tab.keyboard.press("Enter")
            expect(title(tab)).to_have_text("Trials")
            expect(tab.locator("tbody td:first-child")).to_contain_text([found])
            expect(tab.locator("tbody tr")).to_have_count(1)


def test_eval_view_opens_the_run_as_it_starts(browser, project):
    opened = project.path / "opened"
    script = project.write("open.py", f"import sys; open({str(opened)!r}, 'w').write(sys.argv[1])")
    env = {"BROWSER": f"{sys.executable} {script} %s"}
    with paced(project, "--view", "--output-dir", "elsewhere", env=env) as (run, allow):
        url = wait_for(lambda: opened.exists() and opened.read_text())
        with visit(browser, url, errors=["net::"]) as tab:
            allow(2)
            expect(tab.locator("header.top")).to_contain_text("running, 2 of 40")
            allow(40)
            expect(tab.locator("main")).to_contain_text("The run failed")
        assert run.wait() == 1 and "trialrun view --run" in run.stdout.read()
