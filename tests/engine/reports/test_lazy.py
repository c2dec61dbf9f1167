"""Pages that are made when they are asked for."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.report_runs import Html, calculation, damage_usage, fact, page, trial, write_run
from trialrun.commands.reports.execution import open_report
from trialrun.reports import Site, execute_report, load_report
from trialrun_core import TrialrunError
from trialrun_core.report import Download, ReportPlan, define_json_fact, define_report, usage


@pytest.fixture
def folder(tmp_path):
    trials = [trial(index=n, passed=n > 0, facts={"com.example.a": fact(n)}) for n in range(3)]
    return write_run(tmp_path, trials)


def lazily(folder, **plan):
    return open_report(define_report("test", lambda scope: ReportPlan(**plan)), [folder])


def test_each_function_runs_when_it_is_needed_and_once_whatever_the_threads(folder):
    log = []
    own = define_json_fact("a", "attempt", "com.example.a", lambda _: log.append("parse"))
    total = calculation(lambda _: log.append("total") or 1, [own])
    pages = [
        page(lambda _: log.append("front")),
        page(lambda _: log.append("sum"), "sum", inputs=[own], calculations=[total]),
    ]
    file = Download(
        id="file",
        path="downloads/a.txt",
        media_type="text/plain",
        build=lambda _: log.append("file") or b"a",
    )
    with lazily(folder, pages=pages, calculations=[total], downloads=[file]) as execution:
        site = Site(execution)
        assert log == []
        assert (site.get("/").status, log) == (200, ["front"])
        with ThreadPoolExecutor(8) as threads:
            assert len({one.body for one in threads.map(site.get, ["/sum"] * 16)}) == 1
        assert log == ["front", "parse", "parse", "parse", "total", "sum"]
        assert [site.get("/downloads/a.txt").body for _ in "ab"] == [b"a", b"a"]
        assert log.count("file") == 1


def test_the_standard_pages_say_what_they_would_if_all_were_made(folder):
    report = load_report("standard", folder)
    with execute_report(report, [folder]) as whole, open_report(report, [folder]) as lazy:
        for one in reversed(whole.pages):
            assert lazy.data(lazy.make(lazy.routes[one.route])) == whole.data(one)


def test_damage_is_found_when_a_page_needs_the_fact(folder):
    damage_usage(folder)
    total = calculation(pytest.fail, [usage])
    file = Download(
        id="file",
        path="downloads/a.txt",
        media_type="text/plain",
        calculations=[total],
        build=pytest.fail,
    )
    pages = [page(), page(pytest.fail, "cost", inputs=[usage])]
    with lazily(folder, pages=pages, calculations=[total], downloads=[file]) as execution:
        site = Site(execution)
        assert "a.txt (input-invalid)" in Html(site.get("/").body).text
        assert [site.get(path).status for path in ("/cost", "/downloads/a.txt")] == [500, 500]


def test_a_stat_has_the_counts_of_a_calculation_that_its_page_does_not_declare(folder):
    total = calculation(lambda _: 1, [usage])
    shown = page(lambda _: {"type": "stat", "label": "A", "calculation": "total"})
    with lazily(folder, pages=[shown], calculations=[total]) as execution:
        assert "3 / 3 · complete" in Html(Site(execution).get("/").body).text


def test_every_page_can_be_reached_though_no_other_has_been_made(folder):
    link = {"type": "link", "text": "the first", "route": "/list/1"}
    others = [page(pytest.fail, f"n{n}", f"/{n}") for n in ("list/1", "list/2", "far/3")]
    with lazily(folder, pages=[page(), page(lambda _: link, "list"), *others]) as execution:
        front, listing = (Html(Site(execution).get(path).body) for path in ("/", "/list"))
    assert "More pages (1) nfar/3" in front.text
    assert "More pages (1) nlist/2" in listing.text


def test_the_sample_can_be_narrowed_to_trials(folder):
    report = define_report("test", lambda scope: ReportPlan())
    locator = open_report(report, [folder]).sample.included[1].locator
    slots = open_report(report, [folder], trials=[locator]).sample.slots
    assert [slot.state for slot in slots] == ["excluded", "included", "excluded"]
    with pytest.raises(TrialrunError, match='no trial "@nope"'):
        open_report(report, [folder], trials=["@nope"])
