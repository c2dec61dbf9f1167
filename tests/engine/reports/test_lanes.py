"""A report is the same, however many cores read and draw it."""

import os

import pytest

from support.report_runs import damage_usage, edit_line, errored, trial, write_run
from trialrun.base import forks, ownership, posix
from trialrun.commands.reports import cache, export, inputs
from trialrun.commands.reports.execution import open_report
from trialrun.reports import execute_report, export_site, load_report
from trialrun_core import TrialrunError


@pytest.fixture
def cores(monkeypatch):
    """A function that sets how many there are. Even a small run is then shared among them."""
    monkeypatch.setattr(ownership, "process_is_ours", True)
    monkeypatch.setattr(forks.threading, "active_count", lambda: 1)
    monkeypatch.setattr(cache, "_BYTES_FOR_A_LANE", 1)
    monkeypatch.setattr(inputs, "_OWNERS_FOR_A_LANE", 1)
    monkeypatch.setattr(export, "_SHARE", 2)
    return lambda count: monkeypatch.setattr(posix, "cores_for_forks", lambda: count)


@pytest.fixture
def folder(tmp_path):
    lines = [trial(f"task-{n % 4}", n // 4, passed=n % 3 > 0) for n in range(20)]
    return write_run(tmp_path, [*lines, errored("crash")], unrun=[trial("late")])


def exported(folder, site):
    with open_report(load_report("standard", folder), [folder]) as execution:
        export_site(execution, site)
    return {one.relative_to(site): one.read_bytes() for one in site.rglob("*") if one.is_file()}


def test_an_export_is_the_same_on_one_core_and_on_three(cores, folder, tmp_path):
    edit_line(folder, 5, lambda line: line[:200])
    cores(1)
    alone = exported(folder, tmp_path / "one")
    cores(3)
    assert exported(folder, tmp_path / "three") == alone and len(alone) > 60


def test_damage_that_a_copy_meets_fails_the_same_pages_and_exports_nothing(cores, folder, tmp_path):
    damage_usage(folder, 1)
    failures = []
    for count in (1, 3):
        cores(count)
        with execute_report(load_report("standard", folder), [folder]) as execution:
            failures.append([one.describe() for one in execution.failures])
    assert failures[0] == failures[1] != []
    before = set(tmp_path.iterdir())
    with pytest.raises(TrialrunError, match="nothing was exported"):
        exported(folder, tmp_path / "site")
    assert set(tmp_path.iterdir()) == before


def test_the_share_of_a_copy_that_dies_is_done_again(cores):
    cores(3)
    parent = os.getpid()

    def work(share):
        if share == 2 and os.getpid() != parent:
            os._exit(9)
        return share, os.getpid() == parent

    assert forks.side_by_side(work, range(3)) == [(0, True), (1, False), (2, True)]
    with forks.Crew(work) as crew:
        crew.give(1)
        crew.give(2)
        assert sorted(crew.results()) == [(1, False), (2, True)]
