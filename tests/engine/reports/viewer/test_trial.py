"""A failure explains itself, in Chromium, whichever agent or tool wrote the run."""

import re
import shlex

import pytest
from playwright.sync_api import expect

from support import made_runs
from support.browser import PHONE, fits, link, overlapping, press, title, visit
from support.specs import emit
from support.viewer import viewing
from support.viewer_runs import FAILING_LINE, HOSTILE, SOURCES

pytestmark = pytest.mark.real


@pytest.fixture(scope="module", params=SOURCES)
def url(request, viewer_runs):
    with viewing(viewer_runs(request.param).project) as address:
        yield f"{address}/"


def open_failed(tab):
    tab.locator("a.mark.bad").first.click()
    expect(title(tab)).to_contain_text("tidy · trial")


def finding(tab, grader):
    return tab.locator(".callout").filter(has_text=f"Failed: {grader}")


@pytest.mark.parametrize("width", [390, 1000, 1800])
def test_each_failed_grader_leads_to_its_step_or_line(browser, url, width):
    with visit(browser, url, viewport={"width": width, "height": 800}) as tab:
        open_failed(tab)
        for grader, text in {
            "tests-pass": FAILING_LINE,
            "no-force": "mv --force",
            "no-todo": "# TODO",
            "no-debug": "print('debug')",
            "no-excuse": "I gave up",
        }.items():
            finding(tab, grader).get_by_role("link", name=re.compile("rests on", re.I)).click()
            expect(tab.locator(".target")).to_be_in_viewport()
            near = tab.locator(".noted, .conversation li").filter(has_text=text, visible=True)
            expect(near.last).to_be_in_viewport()
            expect(tab.get_by_role("navigation", name="On this page")).to_be_in_viewport()
        assert fits(tab)


def test_steps_are_numbered_and_searched_and_agent_text_stays_text(browser, url):
    with visit(browser, url) as tab:
        open_failed(tab)
        found = finding(tab, "tests-pass").locator("figure", has_text="Found")
        found.scroll_into_view_if_needed()
        expect(found.locator("mark", has_text=FAILING_LINE).first).to_be_in_viewport()

        steps = tab.locator(".conversation > ol > li[id]:visible")
        ids = steps.evaluate_all("all => all.map(one => one.id)")
        assert len(ids) >= 7 and ids == [f"step-{n + 1}" for n in range(len(ids))]
        search = tab.get_by_label("Search steps")
        search.fill("green plain")
        expect(steps).to_have_count(1)
        expect(steps.locator("pre").last).to_contain_text(f"green plain {HOSTILE}")
        assert "\\x1b" not in tab.locator("main").text_content()
        search.fill("print('debug')")
        assert "def add(a, b):\n    print('debug')" in steps.first.locator("pre").first.inner_text()

        files = tab.get_by_role("list", name="Changed files").get_by_role("listitem")
        expect(files).to_have_count(2)
        expect(files.filter(has_text="renamed")).to_contain_text("notes.txt → NOTES.md")


def test_the_keyboard_leads_from_the_runs_to_a_step_on_a_phone(browser, url):
    with visit(browser, f"{url}_runs", viewport=PHONE) as tab:
        assert fits(tab)
        press(tab, tab.locator("td:first-child a").first)
        assert fits(tab)
        press(tab, link(tab, "tidy"))
        assert fits(tab)
        press(tab, tab.locator("a.mark.bad").first)
        press(tab, finding(tab, "no-force").get_by_role("link").first)
        expect(tab.locator(".target")).to_be_focused()
        for name in ("Failures", "Matrix", "Trials", "History", "Compare"):
            link(tab, name).click()
            assert fits(tab)


def test_colours_are_drawn_and_a_crash_shows_its_whole_message(browser, project):
    result = emit("tool_call", toolName="t", toolCallId="1", arguments={"a": {"b": "one\ntwo"}})
    result += emit("tool_result", toolName="t", toolCallId="1", result="\x1b[31mred\x1b[0m plain")
    agent = result.replace("echo", "printf '%s\\n'") + "seq -f 'frame %g' 60 >&2; exit 3"
    project.write("eval.yaml", made_runs.spec(agent, made_runs.stimulus("crash"), runs=1))
    project.cli("eval", "-e", "eval.yaml", "--max-retries", "0")
    with viewing(project) as url, visit(browser, f"{url}/") as tab:
        tab.locator("a.mark.warning").first.click()
        message = tab.locator("figure", has_text="Message").first.inner_text()
        assert all(f"frame {n}\n" in f"{message}\n" for n in range(1, 61))
        tab.get_by_role("button", name="Expand all").first.click()
        arguments, output = tab.locator(".tool-step pre").all()
        assert re.search(r"one\n\s*two", arguments.inner_text())
        expect(output).to_have_text("red plain")
        plain = output.evaluate("one => getComputedStyle(one).color")
        expect(output.get_by_text("red", exact=True)).not_to_have_css("color", plain)


@pytest.mark.parametrize("folder", ["my results", "../outside"])
def test_the_fix_prompts_command_works_after_output_dir(browser, project, folder):
    project.write("eval.yaml", made_runs.spec("echo wrong", made_runs.stimulus("one"), runs=1))
    project.cli("eval", "-e", "eval.yaml", "--output-dir", folder)
    with viewing(project, "--record", folder) as url, visit(browser, f"{url}/") as tab:
        tab.locator("a.mark.bad").first.click()
        prompt = tab.locator("figure", has_text="For a coding agent").locator("pre").inner_text()
    done = project.cli(*shlex.split(prompt.rpartition("trialrun ")[2]))
    assert done.exit_code == 0 and done.stdout.startswith("one · trial 1 of demo: failed")


@pytest.mark.parametrize("width", [390, 1200])
def test_no_labels_of_a_chart_overlap(browser, project, width):
    names = {f"a-rather-long-name-{n}": {"environment": {"env": {"N": str(n)}}} for n in range(6)}
    project.write("one.yaml", made_runs.spec("echo ok", made_runs.stimulus("one")))
    design = {"name": "x", "evals": ["one.yaml"], "vary": ["/environment/env"], "variants": names}
    project.write("x.yaml", design | {"baseline": next(iter(names))})
    assert project.cli("experiment", "run", "x.yaml").exit_code == 0
    size = {"width": width, "height": 800}
    with viewing(project) as url, visit(browser, f"{url}/", viewport=size) as tab:
        assert overlapping(tab.locator(".chart text:visible")) == []
