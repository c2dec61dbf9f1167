"""Rules 22 to 29: pages, downloads, and their failures."""

import math
import re
import shutil
import sys

import pytest

from support.report_runs import (
    PATCH,
    Html,
    body_of,
    calculation,
    damage_usage,
    event,
    execute,
    page,
    trial,
    write_run,
)
from trialrun.commands.reports.html.nodes import NODES
from trialrun.reports import Site, export_site, page_text
from trialrun_core import TrialrunError
from trialrun_core.report import (
    Download,
    FactRequirement,
    Page,
    PageContent,
    Route,
    define_json_fact,
    define_report_download_path,
    run_provenance,
    usage,
    verdict,
)

HOSTILE = '"><script>alert(1)</script><img src=//example.invalid/x onerror=alert(1)>\x1b[2J\u202e'


@pytest.fixture
def folder(tmp_path):
    return write_run(tmp_path, [trial(), trial(index=1, passed=False)])


def drawn(folder, body):
    with execute(folder, page(lambda input: body), page(id="next")) as execution:
        answer = Site(execution).get("/")
    assert answer.status == 200
    return Html(answer.body)


def download(build, **more):
    return Download(id="file", path="downloads/a.bin", media_type="image/png", build=build, **more)


def every_node(text, route="/next"):
    """One node of each type, with `text` wherever a string can go."""
    axis, titled = {"label": text}, {"title": text, "description": text}
    datum = {"label": text, "low": 1, "high": 3, "route": route, "tone": "bad"}
    series = [{"name": text, "points": [{"x": x, "y": 2, **datum} for x in (text, "b")]}] * 2
    mark = {"tone": "good", "text": text, "route": route}
    cells = [{"value": text, "note": text, "route": route}, {"marks": [mark], "text": text}, text]
    events = [
        event("user_message", content=text),
        event("tool_call", toolName=text, toolCallId="1", arguments={text: text}),
        event("tool_result", toolCallId="1", result=text, success=False),
        event(text, name=text) | {"agentId": text},
    ]
    nodes = {
        "section": {**titled, "children": [text]},
        "grid": {"children": [{text: text}, [text]]},
        "tabs": {"tabs": [{"title": text, "children": [text]}]},
        "text": {"text": text},
        "callout": {"title": text, "text": text},
        "code": {
            "text": text,
            "title": text,
            "language": "html",
            "notes": [{"line": 1, "text": text}],
        },
        "link": {"text": text, "route": route},
        "stat": {"label": text, "value": text, "unit": text, "note": text},
        "table": {**titled, "rows": [{text: cell} for cell in cells], "columns": [text]},
        "bars": {**titled, "axis": axis, "items": [{"value": 2, "note": text, **datum}]},
        "line": {**titled, "x": axis, "y": axis, "series": series},
        "scatter": {**titled, "x": axis, "y": axis, "series": series},
        "conversation": {"events": events},
        "waterfall": {**titled, "items": [{"label": text, "start": 0, "duration": 5}]},
        "diff": {"patch": PATCH.replace("a * b", text).replace("calc", text)},
    }
    assert nodes.keys() == NODES.keys()
    return [{"type": kind, **fields} for kind, fields in nodes.items()]


def test_rule_22_what_a_page_can_read(folder):
    total = calculation(lambda input: 3, [])

    def render(input):
        slots = input.report.sample.included
        body = [
            [(read.state, read.value) for s in slots if (read := input.read_attempt(s, verdict))],
            input.read_run(slots[0].run_id, run_provenance).value["argv"],
            input.calculation(total).value,
            [input.route.pathname, input.route.parameters],
        ]
        return PageContent(title="T", body=body, text_alternative="")

    route, inputs = Route(pathname="/a", parameters={"k": "v"}), [verdict, run_provenance]
    shown = Page(id="p", route=route, title="T", inputs=inputs, calculations=[total], render=render)
    with execute(folder, shown, calculations=[total]) as execution:
        assert body_of(execution) == [
            [["read", "passed"], ["read", "failed"]],
            ["trialrun", "eval"],
            3,
            ["/a", {"k": "v"}],
        ]


@pytest.mark.parametrize("node", every_node("needle"), ids=lambda node: node["type"])
def test_rule_23_every_node_reads_without_javascript(folder, node):
    html = drawn(folder, node)
    assert "needle" in html.text
    assert "Shown as data" not in html.text
    assert not any("hidden" in attributes for _, attributes in html.tags)


def test_rule_24_strings_stay_text_and_nothing_leads_outside(folder):
    harmless = drawn(folder, every_node("x"))
    for route in ("/next", "javascript:alert(1)", "//example.invalid/"):
        html = drawn(folder, every_node(HOSTILE, route))
        assert {tag for tag, _ in html.tags} <= {tag for tag, _ in harmless.tags}
        assert len(html.all("script")) == len(html.all("img")) == 1
        names = {name for _, attributes in html.tags for name in attributes}
        assert not [name for name in names if name.startswith("on") or name == "style"]
        assert all(re.fullmatch(r"\./|next|#[\w-]+|_runtime/.*", one) for one in html.addresses)
        assert "<script>alert(1)</script>" in html.text
        assert r"\x1b[2J\u202e" in html.text
    [policy] = [one["content"] for one in html.all("meta") if "http-equiv" in one]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_rule_24_a_terminal_gets_no_escape_sequence(folder):
    content = PageContent("t", None, "a\x1b]0;title\x07\x9b2J\rb\tc\r\nd")
    shown = Page(id="p", route=Route("/"), title="t", render=lambda input: content)
    with execute(folder, shown) as execution:
        text = page_text(execution, execution.pages[0])
    assert text == "a\\x1b]0;title\\x07\\x9b2J\\rb\tc\nd"


def nested(depth):
    return {"deeper": nested(depth - 1)} if depth else "bottom"


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (
            {"rows": [{"trial": "@a", "ok": True}, {"more": [1, 2]}]},
            "ok more @a yes n/a n/a n/a 1 2",
        ),
        (None, "n/a"),
        (0.123456789, "0.123456789"),
        ([[], {}, "x"], "[] {} x"),
        ({"type": "sunburst", "size": 3}, "type sunburst size 3"),
        ({"type": ["table"]}, "type table"),
        ({"type": "bars", "items": "none"}, 'no valid "bars": items: Input should be a valid list'),
        ({"type": "text", "text": "a", "extra": "kept"}, "extra kept"),
        ({"type": "link", "text": "away", "route": "/gone"}, "away (not part of this report)"),
        (
            {"type": "conversation", "events": [1, {"type": "tool_result", "data": 2}]},
            "no call was",
        ),
        ({"type": "diff", "patch": "not a diff"}, "not a diff"),
        ({"type": "bars", "items": []}, "Value"),
        ({"type": "bars", "items": [{"label": "tiny", "value": -1e-300}]}, "tiny"),
        ({"type": "line", "x": {"label": "Day"}, "y": {"label": "y"}, "series": []}, "Day"),
        (nested(300), "bottom"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_rule_25_any_json_is_a_body(folder, body, text):
    assert text in drawn(folder, body).text


@pytest.mark.parametrize("kind", ["bars", "line", "scatter", "waterfall"])
def test_rule_25_a_chart_comes_with_a_table(folder, kind):
    html = drawn(folder, [node for node in every_node("x") if node["type"] == kind])
    assert html.all("svg")
    assert html.all("table")
    assert kind == "waterfall" or ("1 to 3" in html.text and "✕" in html.text)


def test_a_page_that_nothing_links_to_is_listed_on_the_first(folder):
    link = {"type": "link", "text": "see", "route": "/a/linked"}
    pages = page(lambda input: link), page(id="a/linked"), page(id="a/orphan")
    with execute(folder, *pages) as execution:
        text = Html(Site(execution).get("/").body).text
    assert "More pages (1) a/orphan" in text


@pytest.mark.parametrize(
    "path", ["a.txt", "/downloads/a", "downloads/", "downloads/../a", "downloads/a b"]
)
def test_rule_26_a_bad_download_path_raises_at_once(path):
    with pytest.raises(ValueError, match="download path"):
        define_report_download_path(path)


def test_rule_26_a_download_is_built_once_and_served_whole(folder):
    built = []
    with execute(folder, downloads=[download(lambda i: built.append(1) or b"\0\xff")]) as execution:
        answers = [Site(execution).get("/downloads/a.bin") for _ in range(2)]
    assert built == [1]
    assert [answer.body for answer in answers] == [b"\0\xff"] * 2
    assert answers[0].headers["Content-Type"] == "image/png"
    assert answers[0].headers["Content-Disposition"] == 'attachment; filename="a.bin"'
    with pytest.raises(ValueError, match="media type"):
        Download(id="a", path="downloads/a", media_type="text/plain\r\nX: y", build=bytes)


def test_rule_27_damage_fails_only_its_consumers_which_are_not_called(folder):
    damage_usage(folder)
    pages = page(pytest.fail, inputs=[usage, verdict]), page(id="verdicts", inputs=[verdict])
    with execute(folder, *pages) as execution:
        damaged, sound = execution.pages
        locator = execution.sample.included[0].locator
        shutil.rmtree(folder)
        assert Site(execution).get("/verdicts").status == 200
    assert (damaged.state, sound.state) == ("input-invalid", "success")
    where = "results.jsonl:1: trajectory.metrics.tokenUsage.inputTokens"
    assert damaged.issues[0].startswith(f"trialrun.usage of {locator}: {where}")


def test_rule_27_unavailable_and_unsupported_reads_are_delivered(folder):
    absent = define_json_fact("absent", "attempt", "com.example.absent", pytest.fail)
    future = FactRequirement(id="future", owner="attempt", name="trialrun.future")

    def body(input):
        slot = input.report.sample.included[0]
        return [input.read_attempt(slot, one).state for one in (absent, future)]

    with execute(folder, page(body, inputs=[absent, future])) as execution:
        assert body_of(execution) == ["unavailable", "unsupported"]


async def later(input):
    return b""


@pytest.mark.parametrize(
    "code",
    [
        lambda input: 1 / 0,
        lambda input: sys.exit(0),
        later,
        lambda input: object(),
        lambda input: math.inf,
        lambda input: PageContent("t", {"n": math.nan}, ""),
        lambda input: PageContent("t", [], None),
    ],
)
def test_rule_28_a_raise_or_a_malformed_return_is_execution_failed(folder, code):
    shown = Page(id="p", route=Route("/"), title="t", inputs=[usage], render=code)
    parts = {"calculations": [calculation(code, [usage])], "downloads": [download(code)]}
    with execute(folder, shown, **parts) as execution:
        assert [one.state for one in execution.failures] == ["execution-failed"] * 3


@pytest.mark.parametrize(
    ("total", "state"),
    [
        (calculation(lambda input: 1 / 0, []), "execution-failed"),
        (calculation(len, [usage]), "input-invalid"),
        (calculation(lambda input: input.read_run("", verdict), []), "plan-invalid"),
    ],
)
def test_rule_28_dependants_inherit_a_calculations_failure(folder, total, state):
    damage_usage(folder)
    uses = {"calculations": [total]}
    downloads = [download(pytest.fail, **uses)]
    with execute(folder, page(pytest.fail, **uses), downloads=downloads, **uses) as execution:
        assert [one.state for one in execution.failures] == [state] * 3


def test_rule_29_view_has_error_pages_and_export_publishes_nothing(folder, tmp_path):
    pages = page(), page(lambda input: 1 / 0, "broken")
    with execute(folder, *pages, downloads=[download(lambda input: "text")]) as execution:
        site = Site(execution)
        assert site.get("/").status == 200
        for path, why in (("/broken", "ZeroDivisionError"), ("/downloads/a.bin", "return bytes")):
            assert site.get(path).status == 500
            text = Html(site.get(path).body).text
            assert "execution-failed" in text
            assert why in text
        with pytest.raises(TrialrunError, match=r'nothing was exported(?s:.*)page "broken"'):
            export_site(execution, tmp_path / "site")
    assert list(tmp_path.iterdir()) == [folder]
