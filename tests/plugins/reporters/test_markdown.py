import gc
import tracemalloc
import xml.etree.ElementTree as ET

import pytest
from markdown_it import MarkdownIt

from support.staged_run import HOSTILE, StagedRun, errored, failing, passing
from trialrun_core import Diagnostic
from trialrun_reporter_junit import JunitReporter
from trialrun_reporter_markdown import MarkdownReporter


@pytest.fixture
def play(staged):
    def play(**options):
        staged.play(MarkdownReporter(), **options)
        source = (staged.run_dir / "eval-results.md").read_text()
        html = MarkdownIt().enable(["table", "strikethrough"]).render(source)
        return ET.fromstring(f"<page>{html.replace('<br>', '<br/>')}</page>")

    return play


def text(element):
    return "".join(element.itertext())


def table(page):
    header, *rows = ([text(cell) for cell in row] for row in page.iter("tr"))
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_the_table_gives_rates_with_errors_beside_them(staged, play):
    staged.add({"a": [passing()] * 3 + [failing(), errored("setup")], "b": [passing()] * 5})
    first, _, total = table(play())
    assert first == {
        "Stimulus": "a",
        "Graders": "❌ check 3/4",
        "Pass rate": "3/4 (75%)",
        "95% interval": "30–95%",
        "Errors": "1 setup error",
        "pass@3": "100%",
        "pass^3": "25%",
        "Duration": "1.2s",
        "Verdict": "⚠️ error",
    }
    assert (total["Pass rate"], total["pass^3"]) == ("8/9 (89%)", "62%")


def test_failures_are_grouped_and_bounded(staged, play):
    staged.add({"a": [failing("same", wanted="x", found="y")] * 4 + [failing(c) for c in "abcd"]})
    page = play()
    assert text(page.find("pre")) == "check\nwhy:    same\nwanted: x\nfound:  y\n"
    assert "a #1, and 3 other trials alike" in text(page)
    assert "Not shown: 2 failed or errored trials." in text(page)


@pytest.mark.parametrize(
    "name", ["a|b", "a\\|b", "**a** _b_ ~~c~~", "[a](b) ![c](d)", "<b>&amp;", "1. a", "- a", "# a"]
)
def test_names_stay_text(staged, play, name):
    staged.add({name: [failing(name=name)]}, skipped=[name], model=name)
    page = play()
    assert table(page)[0]["Stimulus"] == name
    assert page.find("h3").text == f"❌ demo [{name}]"
    assert page.findall("ul")[1].find("li").text == f"{name}: unsupported"


def test_agent_text_adds_no_markup(staged, play):
    staged.add({HOSTILE: [failing(HOSTILE, name=HOSTILE), errored(error="````\n# x")]})
    staged.add({}, name="bad", error=HOSTILE)
    page = play(diagnostics=[Diagnostic(severity="warning", code="x", message=HOSTILE)])
    assert not {element.tag for element in page.iter()} & {"img", "h1", "a"}
    assert len(page.findall("pre")) == 3 and len(table(page)) == 1


def test_an_aborted_run_is_marked_and_shows_no_pass(staged, play):
    staged.add({"a": [passing(), None]})
    page = play(status="cancelled")
    assert text(page.find("h2")) == "Eval results (partial)"
    assert "the run was cancelled; 1 trial not run" in text(page)
    assert table(page)[0]["Verdict"] == "⏹️ unfinished" and "✅" not in text(page.find("h3"))


@pytest.mark.parametrize("reporter", [MarkdownReporter, JunitReporter])
def test_evidence_is_not_kept_in_memory(staged, reporter):
    names, reporter = [f"s{n}" for n in range(100)], reporter()
    staged.add({name: [failing()] for name in names}).start(reporter)
    tracemalloc.start()
    try:
        for name in names:
            trial = {
                **failing(name * 20_000, found=name * 20_000),
                "trajectory": {"output": name * 20_000},
            }
            reporter.on_trial_result(StagedRun(staged.folder).add({name: [trial]}).events[0])
        del trial
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    staged.finish(reporter)
    assert held < 100 * 3000
