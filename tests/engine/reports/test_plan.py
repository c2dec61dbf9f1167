"""Rules 11 to 16: plans, and what a consumer may read."""

from contextlib import suppress
from dataclasses import fields, replace

import pytest

from support.report_runs import (
    body_of,
    calculation,
    damage_usage,
    execute,
    fact,
    page,
    trial,
    write_run,
)
from trialrun.commands.reports import decoders
from trialrun.reports import Site
from trialrun_core import TrialrunError
from trialrun_core.report import (
    Download,
    ReportPlan,
    Route,
    Run,
    Slot,
    define_json_fact,
    run_provenance,
    usage,
    verdict,
)


def download(path="downloads/a.txt", id="file", build=lambda input: b"data", **more):
    return Download(id=id, path=path, media_type="text/plain", build=build, **more)


@pytest.fixture
def folder(tmp_path):
    done = [trial(facts={"com.example.a": fact(1)}), trial(index=1), trial(model="other")]
    return write_run(tmp_path, done, unrun=[trial(index=2)])


@pytest.fixture
def decoded(monkeypatch):
    """The name of each fact that gets decoded."""
    names = []
    for name, decoder in list(decoders.DECODERS.items()):
        spy = lambda trial, name=name, decoder=decoder: names.append(name) or decoder(trial)  # noqa: E731
        monkeypatch.setitem(decoders.DECODERS, name, spy)
    return names


def test_rule_11_a_plan_has_three_kinds_of_consumer(folder):
    total = calculation(lambda input: 5, [])
    with execute(folder, page(), calculations=[total], downloads=[download()]) as execution:
        assert execution.calculations["total"].calculated.value == 5
        assert body_of(execution) == "hello"
        assert execution.data(execution.downloads[0]) == b"data"


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (lambda scope: [], "must return a ReportPlan, not list"),
        (lambda scope: 1 / 0, "ZeroDivisionError.*test_plan.py"),
        (lambda scope: ReportPlan(pages=["overview"]), "pages must be a list of Page"),
        (lambda scope: ReportPlan(pages=[page(inputs=verdict)]), "inputs must be a list"),
    ],
)
def test_rule_11_anything_else_is_refused(folder, plan, message):
    with pytest.raises(TrialrunError, match=f"plan-invalid.*{message}"):
        execute(folder, plan=plan)


def test_rule_12_the_scope_has_core_slots_only_and_unplanned_routes_do_not_exist(folder):
    def plan(scope):
        slots = scope.sample.included
        keys = [run.id for run in scope.sample.runs]
        keys += [key for slot in slots for key in (slot.id, slot.locator[1:])]
        return ReportPlan(pages=[page(id=key) for key in keys])

    names = {field.name for kind in (Run, Slot) for field in fields(kind)}
    assert not names & {"verdict", "passed", "status", "score", "usage"}
    with execute(folder, plan=plan) as execution:
        site = Site(execution)
        assert [site.get(one.route).status for one in execution.pages] == [200] * 8
        assert site.get("/" + execution.sample.runs[0].slots[-1].id + "x").status == 404


OTHER = calculation(lambda input: 1, [], id="other")


@pytest.mark.parametrize(
    ("misread", "message"),
    [
        (lambda i, s: i.read_attempt(s.included[0], usage), "not in its inputs"),
        (lambda i, s: i.calculation(OTHER), "not in its calculations"),
        (lambda i, s: i.read_run(s.runs[0].id, verdict), "use read_attempt"),
        (lambda i, s: i.read_attempt(s.included[0], run_provenance), "use read_run"),
        (lambda i, s: i.read_run("another-run", run_provenance), "not in the sample"),
        (lambda i, s: [i.read_attempt(one, verdict) for one in s.slots], "not-recorded"),
        (lambda i, s: i.read_attempt(replace(s.included[0], attempt_id="x"), verdict), "a slot of"),
        (lambda i, s: i.read_attempt(s.included[0].locator, verdict), "a slot of"),
    ],
)
def test_rule_13_an_undeclared_read_fails_that_consumer_even_if_caught(folder, misread, message):
    def body(input):
        with suppress(Exception):
            misread(input, input.report.sample)
        return "fine"

    pages = page(body, inputs=[verdict, run_provenance]), page(id="good", inputs=[usage])
    with execute(folder, *pages, calculations=[OTHER]) as execution:
        assert [one.state for one in execution.pages] == ["plan-invalid", "success"]
        assert message in execution.pages[0].issues[0]


def test_rule_13_slots_narrow_both_the_damage_and_the_reads(folder):
    damage_usage(folder)

    def plan(scope):
        slots = [slot for slot in scope.sample.included if "other" not in slot.run_id]
        other_run = next(run.id for run in scope.sample.runs if run.model)
        own = {"inputs": [usage, run_provenance], "slots": slots[1:]}
        return ReportPlan(
            pages=[
                page(id="damaged", inputs=[usage], slots=slots[:1]),
                page(lambda i: i.read_attempt(slots[1], usage).state, "sound", **own),
                page(lambda i: i.read_attempt(slots[0], usage), "other-slot", **own),
                page(lambda i: i.read_run(other_run, run_provenance), "other-run", **own),
            ]
        )

    with execute(folder, plan=plan) as execution:
        found = [one.state for one in execution.pages]
    assert found == ["input-invalid", "success", "plan-invalid", "plan-invalid"]


def twins():
    return [define_json_fact("twin", "attempt", "com.example.a", str) for _ in range(2)]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"pages": [page(route="/a"), page(route="/b")]}, 'id "page" is used twice'),
        ({"pages": [page()], "downloads": [download(id="page")]}, 'id "page" is used twice'),
        ({"pages": [page(id="a"), page(id="b", route="/a")]}, '"/a" is used twice'),
        ({"downloads": [download(), download(id="b")]}, "is used twice"),
        ({"pages": [page(inputs=twins())]}, 'share the id "twin"'),
        ({"pages": [page(calculations=[OTHER])]}, '"other" is missing'),
        ({"downloads": [download(calculations=[OTHER])]}, '"other" is missing'),
    ],
)
def test_rule_14_a_bad_plan_is_refused_before_any_fact_is_read(folder, decoded, parts, message):
    reader = calculation(pytest.fail, [verdict])
    with pytest.raises(TrialrunError, match=f"plan-invalid.*{message}"):
        execute(folder, plan=lambda scope: ReportPlan(calculations=[reader], **parts))
    assert decoded == []


@pytest.mark.parametrize(
    "route",
    ["", "a", "//", "/a/", "/../a", "/-a", "/a.", "/a b", "/é", "/@a", "/a\n", "/" + "a" * 81],
)
def test_rule_15_bad_routes(route):
    with pytest.raises(ValueError, match="route"):
        Route(route)


def test_rule_15_the_limits_are_80_and_240():
    longest = f"/{'a' * 80}/A._-{'b' * 76}/{'c' * 77}"
    assert len(Route(longest).pathname) == 240
    with pytest.raises(ValueError, match="240"):
        Route(longest + "c")


@pytest.mark.parametrize(
    ("pages", "paths", "message"),
    [
        ([page(id="a"), page(id="A")], [], "case is ignored"),
        ([], ["downloads/a", "downloads/A"], "case is ignored"),
        ([page(route="/downloads/a")], ["downloads/a"], "used twice"),
        ([], ["downloads/a/b/c", "downloads/A"], "both a file and the directory"),
    ],
)
def test_rule_15_clashes(folder, pages, paths, message):
    with pytest.raises(TrialrunError, match=message):
        execute(folder, *pages, downloads=[download(path, id=path) for path in paths])


def logged_plan(log):
    def step(name, result=None):
        return lambda _: log.append(name) or result

    parsed = define_json_fact("a", "attempt", "com.example.a", step("parse"))
    one, two = (calculation(step(name, 1), [verdict], id=name) for name in ("one", "two"))
    return lambda scope: ReportPlan(
        downloads=[download(build=step("download", b""), inputs=[parsed], calculations=[one])],
        pages=[
            page(step("first"), "first", calculations=[two, one]),
            page(step("second"), "second", calculations=[two], inputs=[usage]),
        ],
        calculations=[one, two],
    )


def test_rule_16_each_runs_once_in_order_on_declared_facts_only(folder, decoded):
    log = []
    execute(folder, plan=logged_plan(log)).close()
    assert log == ["parse", "one", "two", "first", "second", "download"]
    assert sorted(decoded) == ["trialrun.usage"] * 3 + ["trialrun.verdict"] * 3


def test_rule_16_show_runs_only_its_page_and_that_pages_calculations(folder, decoded):
    log = []
    execute(folder, plan=logged_plan(log), page="second").close()
    assert log == ["two", "second"]
    decoded.clear()
    execute(folder, plan=logged_plan(log), page="first").close()
    assert set(decoded) == {"trialrun.verdict"}
