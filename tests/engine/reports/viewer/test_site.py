"""The viewer's answers, without a browser."""

import re

import httpx
import pytest

from support.comparisons import folder
from support.report_runs import Html, trial
from support.viewer import viewing

REPORT = """
from trialrun_core.report import Page, PageContent, ReportPlan, Route, define_report

def render(input):
    return PageContent("Mine", f"WORD {len(input.report.sample.slots)}", "")

page = Page(id="p", route=Route("/"), title="Mine", render=render)
report = define_report(id="mine", plan=lambda scope: ReportPlan(pages=[page]))
"""


@pytest.fixture
def get():
    with httpx.Client(trust_env=False, timeout=60, follow_redirects=True) as client:
        yield client.get


def test_an_export_with_no_runs_fails_where_the_viewer_waits(project, get):
    assert project.cli("view", "--out", "site").exit_code == 1
    with viewing(project) as url:
        assert "Waiting for a run" in get(url).text
        folder(project, "trialrun-results/one", [trial()])
        assert "100%" in get(url).text


def test_a_page_is_sent_again_only_when_its_run_has_changed(project, get):
    run = folder(project, "trialrun-results/one", [trial(), trial(index=1)])
    with viewing(project) as url:
        known = {
            "If-None-Match": '"{}"'.format(re.search('data-version="(.*?)"', get(url).text)[1])
        }
        assert get(url, headers=known).status_code == 304
        results = run / "results.jsonl"
        results.write_text(results.read_text().splitlines(keepends=True)[0])
        assert "incomplete, 1 of 2" in get(url, headers=known).text


def test_a_custom_report_follows_its_file_and_outlives_a_broken_edit(project, get):
    folder(project, "trialrun-results/one", [trial()])
    project.write("mine.py", REPORT.replace("WORD", "first"))
    with viewing(project, "--report", "mine.py") as url:
        assert "first 1" in get(url).text
        project.write("mine.py", REPORT.replace("WORD", "the second"))
        assert "the second 1" in get(url).text
        project.write("mine.py", "def")
        page = Html(get(url).content).text
        assert "the second 1" in page and "before its last edit" in page


def test_a_folder_that_cannot_be_read_hides_no_other(project, get):
    folder(project, "trialrun-results/good", [trial()])
    project.write("trialrun-results/bad/results.jsonl", "text".encode("utf-16"))
    with viewing(project, "--run", "good") as url:
        assert "cannot be read" in get(f"{url}/_runs").text
        assert "bad is left out" in get(f"{url}/_history/").text


def test_a_trial_keeps_the_address_that_the_first_release_gave_it(project, get):
    folder(project, "trialrun-results/2026-01-01T00-00-00-000Z", [trial("older")])
    with viewing(project) as url:
        address = re.search(r"trials/\w{16}", get(url).text)[0]
        folder(project, "trialrun-results/2026-01-02T00-00-00-000Z", [trial("newer")])
        assert "older · trial 1" in get(f"{url}/{address}").text
