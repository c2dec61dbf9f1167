"""The standard report of a real run, in Chromium."""

import json
import shutil
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from support.browser import visit
from support.report_runs import damage_usage, execute, page
from trialrun.reports import ReportServer, execute_report, export_site, load_report
from trialrun.testing import Project

pytestmark = pytest.mark.real

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"
AGENT = f"""
import json, os, sys

def emit(type, **data):
    with open(os.environ["TRIALRUN_EVENTS"], "a") as events:
        print(json.dumps(dict(type=type, data=data)), file=events)

emit("token_usage", inputTokens=900, outputTokens=100, costUsd=0.02)
emit("tool_call", toolName="edit", toolCallId="1", arguments=dict(path="calc.py"))
emit("tool_result", toolName="edit", toolCallId="1", result="saved {HOSTILE}")
open("calc.py", "w").write("def add(a, b):\\n    return a * b  # {HOSTILE}\\n")
print(sys.stdin.read(), "{HOSTILE}")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.write("agent.py", AGENT)
    project.write("calc.py", "def add(a, b):\n    return a - b\n")
    executor = {"name": "command", "config": {"command": [sys.executable, "./agent.py"]}}
    grader = {"type": "output-contains", "name": "says-fixed", "config": {"substring": "fixed"}}
    spec = {
        "name": "calc",
        "defaults": {"executor": executor, "runs": 14},
        "environment": {"files": [{"src": "calc.py", "dest": "calc.py"}]},
        "graders": [grader],
        "stimuli": [{"name": "easy", "prompt": "fixed"}, {"name": "hard", "prompt": "gave up"}],
    }
    project.write("eval.yaml", spec)
    assert project.cli("eval", "-e", "eval.yaml").exit_code == 1
    return project.latest_run()


@pytest.fixture(scope="module")
def execution(folder):
    with execute_report(load_report("standard", folder), [folder]) as found:
        yield found


@pytest.fixture(scope="module")
def site(execution, tmp_path_factory):
    out = tmp_path_factory.mktemp("www") / "team/site"
    export_site(execution, out)
    return out


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/"
        finally:
            server.shutdown()


@pytest.fixture(params=["served", "file", "sub-path"])
def url(request, execution, site):
    if request.param == "file":
        yield (site / "index.html").as_uri()
    elif request.param == "served":
        with running(ReportServer(execution)) as address:
            yield address
    else:
        handler = partial(SimpleHTTPRequestHandler, directory=site.parent.parent)
        with running(ThreadingHTTPServer(("127.0.0.1", 0), handler)) as address:
            yield f"{address}team/site/"


def open_failed_trial(tab):
    tab.get_by_role("link", name="hard · trial 1 of calc: failed").first.click()
    expect(tab.get_by_role("heading", level=1)).to_have_text("hard · trial 1")


def test_from_the_overview_to_a_failed_trials_diff(browser, url):
    with visit(browser, url) as tab:
        expect(tab.locator(".stat").first).to_contain_text("50%")
        open_failed_trial(tab)
        expect(tab.locator("figure", has_text="Wanted").first).to_contain_text("fixed")
        expect(tab.locator("figure", has_text="Found").first).to_contain_text("gave up")

        result = tab.get_by_text(f"saved {HOSTILE}")
        expect(result).to_be_hidden()
        tab.locator(".tool-step summary").click()
        expect(result).to_be_visible()

        added = tab.locator(".diff .add")
        expect(added).to_contain_text(f"return a * b  # {HOSTILE}")
        expect(added.locator(".k")).to_have_text("return")
        expect(added).not_to_have_css("background-color", "rgba(0, 0, 0, 0)")
        expect(tab.locator(".waterfall")).to_contain_text("edit calc.py")

        tab.get_by_role("link", name="Overview").click()
        expect(tab.get_by_role("heading", level=1)).to_have_text("calc")


def test_search_filter_sort_and_download(browser, execution):
    with running(ReportServer(execution)) as address, visit(browser, f"{address}trials") as tab:
        rows = tab.locator("tbody tr")
        expect(rows).to_have_count(25)
        tab.get_by_role("button", name="Show more").click()
        expect(rows).to_have_count(28)
        tab.get_by_label("Filter by Result").select_option("failed")
        expect(rows).to_have_count(14)
        for first in ("1", "14"):
            tab.get_by_role("button", name="Trial").click()
            expect(rows.first.locator("td").nth(1)).to_have_text(first)
        tab.get_by_label("Search rows").fill("EASY")
        expect(tab.get_by_role("status")).to_have_text("0 of 28 rows")
        with tab.expect_download() as download:
            tab.get_by_role("link", name="trials.json").click()
        assert len(json.loads(download.value.path().read_text())["trials"]) == 28


def test_by_keyboard_to_the_fix_prompt(browser, execution):
    options = {"permissions": ["clipboard-read", "clipboard-write"]}
    with running(ReportServer(execution)) as address, visit(browser, address, **options) as tab:
        for _ in range(20):
            tab.keyboard.press("Tab")
            if tab.locator(".mark.bad:focus").count():
                break
        tab.keyboard.press("Enter")
        copy = tab.locator("figure", has_text="For a coding agent").get_by_role("button")
        copy.press("Enter")
        expect(copy).to_have_text("Copied")
        assert 'the stimulus "hard"' in tab.evaluate("navigator.clipboard.readText()")


def test_without_javascript(browser, site):
    with visit(browser, (site / "index.html").as_uri(), java_script_enabled=False) as tab:
        expect(tab.locator("tr.more").last).to_be_visible()
        open_failed_trial(tab)
        expect(tab.locator(".diff .del")).to_be_visible()


def test_on_a_dark_phone_nothing_is_wider_than_the_screen(browser, site):
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    with visit(browser, (site / "index.html").as_uri(), **phone) as tab:
        expect(tab.locator("body")).to_have_css("background-color", "rgb(15, 17, 23)")
        for index in (0, 1, 2, 3, 4, 32):
            tab.goto((site / f"pages/{index}.html").as_uri())
            assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_tabs(browser, folder):
    tabs = [{"title": name, "children": [f"inside {name}"]} for name in ("one", "two")]
    with (
        execute(folder, page(lambda input: {"type": "tabs", "tabs": tabs})) as execution,
        running(ReportServer(execution)) as address,
        visit(browser, address) as tab,
    ):
        expect(tab.get_by_text("inside two")).to_be_hidden()
        tab.get_by_role("tab", name="one").press("ArrowRight")
        expect(tab.get_by_role("tabpanel", name="two")).to_have_text("inside two")


def test_with_usage_damaged_the_matrix_still_leads_to_the_other_trials(browser, folder, tmp_path):
    damaged = shutil.copytree(folder, tmp_path / "run")
    lines = (damaged / "results.jsonl").read_text().splitlines()
    damage_usage(damaged, next(n for n, line in enumerate(lines) if '"stimulus":"easy"' in line))
    with (
        execute_report(load_report("standard", folder), [damaged]) as execution,
        running(ReportServer(execution)) as address,
        visit(browser, address, errors=["status of 500"]) as tab,
    ):
        expect(tab.get_by_role("alert")).to_contain_text("trialrun.usage")
        tab.get_by_role("link", name="Matrix").click()
        open_failed_trial(tab)
        expect(tab.locator(".diff .add")).to_be_visible()
