"""Reopening a run parses only what is new, and always gives what a first reading would."""

import json
import os
import random
import shutil
import time

import pytest

from support.report_runs import edit_line, event, page, trial, write_run
from trialrun import open_run
from trialrun.commands.reports import cache as module
from trialrun.commands.reports.cache import RunCache
from trialrun.commands.reports.execution import open_report
from trialrun.record.writer import replace_file
from trialrun_core.report import (
    ReportPlan,
    assertions,
    conversation,
    define_report,
    outcome,
    result,
    usage,
)


@pytest.fixture
def parsed(monkeypatch):
    """The number of each line that gets parsed."""
    numbers, parse = [], module.parse_line
    monkeypatch.setattr(module, "parse_line", lambda *a: numbers.append(a[1]) or parse(*a))
    return numbers


@pytest.fixture
def later(monkeypatch):
    """Every file is old enough for its time of change to be trusted."""
    now = time.time_ns
    monkeypatch.setattr(module.time, "time_ns", lambda: now() + 10**10)


def long_trial(index, **more):
    line = trial(index=index, **more)
    line["trajectory"]["events"].append(event("assistant_message", content="long " * 2000))
    return line


def append(folder, text):
    with (folder / "results.jsonl").open("a") as file:
        file.write(text)


def shown(folder, cache, facts=(result, outcome, assertions, usage)):
    def body(input):
        slots = input.report.sample.included
        return [[input.read_attempt(slot, fact).value for fact in facts] for slot in slots]

    report = define_report("test", lambda scope: ReportPlan(pages=[page(body, inputs=facts)]))
    execution = open_report(report, [folder], cache=cache)
    made = execution.make(execution.pages[0])
    return execution.sample, made.issues or execution.content(made).body


def described(run):
    slots = [(s.item_id, s.result, s.place, s.problem, s.attempt_id) for s in run.slots]
    return slots, run.issues, run.damaged_lines, run.progress, [one.issues for one in run.evals]


def test_a_growing_run_is_read_from_where_it_ended(tmp_path, parsed, later, monkeypatch):
    trials = [long_trial(n) for n in range(8)]
    folder, cache = write_run(tmp_path, trials[:6], unrun=trials[6:], status="running"), RunCache()
    assert len(shown(folder, cache)[1]) == 6
    assert parsed == [1, 2, 3, 4, 5, 6]

    starts, lines = [], module.raw_lines
    monkeypatch.setattr(module, "raw_lines", lambda *a: starts.append(a[2]) or lines(*a))
    line = json.dumps(trials[6]) + "\n"
    append(folder, line[:500])
    assert cache.open(folder).slots[6].result == "damaged"
    append(folder, line[500:])
    assert len(shown(folder, cache)[1]) == len(shown(folder, cache)[1]) == 7
    assert (parsed[6:], starts) == ([7, 7], [4, 5])


def test_events_are_read_only_for_the_pages_that_show_them(tmp_path):
    folder, cache = write_run(tmp_path, [long_trial(0)]), RunCache()
    assert b"long long" not in next(iter(cache.read(folder).seen.values())).brief_line().raw
    [[events]] = shown(folder, cache, [conversation])[1]
    assert events == long_trial(0)["trajectory"]["events"]


def test_a_line_that_was_rewritten_since_the_plan_is_refused(tmp_path):
    folder = write_run(tmp_path, [trial()])
    plan = ReportPlan(pages=[page(pytest.fail, inputs=[conversation])])
    execution = open_report(define_report("test", lambda scope: plan), [folder])
    edit_line(folder, 0, lambda line: line.replace("fixed", "other"))
    assert "changed while it was being read" in execution.make(execution.pages[0]).issues[0]


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(tmp_path):
    folder, cache = write_run(tmp_path, [trial()]), RunCache()
    before = (folder / "results.jsonl").stat()
    assert shown(folder, cache, [result])[1] == [["passed"]]
    edit_line(folder, 0, lambda line: line.replace('"passed": true', '"passed":false'))
    os.utime(folder / "results.jsonl", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert shown(folder, cache, [result])[1] == [["failed"]]


def test_a_threshold_that_comes_last_changes_the_verdicts_before_it(tmp_path):
    line = trial(passed=False) | {"passed": None}
    line["gradeResult"]["score"] = 0.5
    folder, cache = write_run(tmp_path, [line]), RunCache()
    (folder / "run.json").unlink()
    assert shown(folder, cache, [result])[1] == [["failed"]]
    spec = {"name": "demo", "evalFilePath": "/specs/demo.yaml", "threshold": 0.5}
    append(folder, json.dumps({"type": "run-summary", "passed": True, "evals": [spec]}))
    assert shown(folder, cache, [result])[1] == [["passed"]]


def test_the_folders_used_longest_ago_are_forgotten(tmp_path, parsed, monkeypatch):
    monkeypatch.setattr(module, "_MOST_LINES", 2)
    monkeypatch.setattr(module, "_MOST_SPOOLED_BYTES", 1)
    a, b, c = (write_run(tmp_path, [trial()], name=name) for name in "abc")
    cache, counts = RunCache(), []
    for folder in (a, b, a, c, a, b):
        assert shown(folder, cache, [result])[1] == [["passed"]]
        counts.append(len(parsed))
    assert counts == [1, 2, 2, 3, 3, 4]


@pytest.mark.parametrize("seed", range(4))
def test_whatever_happens_to_a_folder_it_reads_as_if_for_the_first_time(tmp_path, seed):
    chance, cache = random.Random(seed), RunCache()
    planned = [trial(index=n) for n in range(6)]
    folder = write_run(tmp_path, planned[:3], unrun=planned[3:], status="running")
    results, manifest = folder / "results.jsonl", folder / "run.json"
    time.sleep(0.06)  # So that the manifest counts as unchanged.

    def new_line():
        make = chance.choice([trial, long_trial])
        return json.dumps(make(index=chance.randrange(6), passed=chance.random() < 0.5)) + "\n"

    def resume():
        kept = [one for one in results.read_text().splitlines(True) if chance.random() < 0.7]
        text = "".join([*kept, new_line(), new_line()])
        results.write_text(text) if chance.random() < 0.5 else replace_file(results, text.encode())

    def end():
        manifest.write_text(manifest.read_text().replace("running", "completed"))

    def swap():
        shutil.rmtree(folder)
        write_run(tmp_path, [trial("sub", passed=False)], status="running")

    changes = [lambda: append(folder, new_line()), lambda: append(folder, new_line()[:300]), resume]
    for change in [*chance.choices(changes, k=14), end, resume, swap]:
        change()
        assert described(cache.open(folder)) == described(open_run(folder))
        assert shown(folder, cache) == shown(folder, None)
