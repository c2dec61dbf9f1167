import csv
import functools
import io
import itertools
import json
import math
import operator
import random
from contextlib import ExitStack

import pytest

from support.report_runs import Html, damage_usage, edit_line, errored, event, trial, write_run
from trialrun.commands.reports import decoders
from trialrun.reports import Site, execute_report, page_text
from trialrun_core.report import Slot
from trialrun_report_standard import report
from trialrun_report_standard.rates import repeated
from trialrun_report_standard.trials import Trial


@pytest.fixture
def run(tmp_path):
    """Executes the report over trials, or over a folder."""
    with ExitStack() as stack:

        def start(trials, unrun=(), **options):
            folder = (
                write_run(tmp_path, trials, unrun=unrun) if isinstance(trials, list) else trials
            )
            return stack.enter_context(execute_report(report, [folder], **options))

        yield start


def text(execution, route="/"):
    answer = Site(execution).get(route)
    assert answer.status == 200, Html(answer.body).text
    return Html(answer.body).text


def trial_text(execution):
    return text(execution, execution.pages[-1].route)


MIXED = [
    *(trial("add", n, n < 3, model="a") for n in range(4)),
    *(trial("add", n, False, model="b") for n in range(2)),
    errored("add", 2, "timeout", model="b"),
    errored("add", 3, "setup", model="b"),
]


def test_errors_are_beside_the_pass_rate_and_told_by_blame(run):
    overview = text(run(MIXED, unrun=[trial("sub", model="b")]))
    assert "Pass rate so far 43% incomplete, 8 of 9 95% CI 16% to 75% 7 / 9 · partial" in overview
    assert "Passed 3 ✕ Failed 4 1 timed out ! Errored 1 1 setup – Not recorded 1" in overview
    assert "Cost $1.50 600 tokens 6 / 9 · partial" in overview
    assert "1 planned trial has no result" in overview


def test_the_matrix_has_a_mark_for_each_trial_that_leads_to_it(run):
    execution = run(MIXED)
    html = Html(Site(execution).get("/matrix").body)
    assert "Stimulus a b State add ✓ ✓ ✓ ✕ 3/4 ✕ ✕ ✕ ! 0/3" in html.text
    marks = {one["href"] for one in html.all("a") if "mark" in one.get("class", "")}
    assert marks == {f"trials/{slot.attempt_id}" for slot in execution.sample.included}


def test_failures_are_grouped_by_grader_and_flaky_stimuli_are_named(run):
    limited = trial("big", passed=False, model="a", failure="it passed max_turns", gradeResult=None)
    limited["trajectory"]["endReason"] = "max_turns"
    failures = text(run([*MIXED, limited]), "/failures")
    assert "says-fixed add the output lacks it 3" in failures
    assert "max_turns big it passed max_turns 1" in failures
    assert "Stimulus Experiment Trials add a ✓ ✓ ✓ ✕ 3/4 Every failed" in failures


def test_pass_at_k_is_unbiased_for_each_k(run):
    execution = run(MIXED)
    [own] = [page for page in execution.pages if page.id == "experiment:demo@a"]
    rows = [line.split()[:3] for line in page_text(execution, own).splitlines()]
    for row in (
        ["1", "75%", "75%"],
        ["2", "100%", "50%"],
        ["3", "100%", "25%"],
        ["4", "100%", "0%"],
    ):
        assert row in rows


def test_the_intervals_of_pass_at_k_cover_the_truth():
    chances, generator, covered = (0.2, 0.5, 0.9), random.Random(1), 0
    truth = sum(chance**3 for chance in chances) / 3
    for _ in range(200):
        trials = [
            Trial(
                Slot(id="", run_id="", stimulus=str(chance), trial_index=n, state="included"),
                None,
                "passed" if generator.random() < chance else "failed",
            )
            for chance in chances
            for n in range(9)
        ]
        estimate = repeated(trials)[2].all_pass
        covered += estimate.low <= truth <= estimate.high
    assert covered >= 190


def test_a_failed_trial_is_explained(run):
    page = trial_text(run([trial(passed=False)]))
    for part in (
        "Failed: says-fixed the output lacks it",
        "Wanted fixed Found gave up",
        "output-contains ✕ the output lacks it",
        "1 User at 0 ms Fix add 2 ✓ bash ls succeeded 2 s",
        "calc.py modified +1 −1",
        "Agent 500 ms 4 s bash ls 1.5 s 2 s Grading 4.5 s 500 ms",
        "setup make ✓ exit 0",
        "Agent 1 90 0 10 $0.25",
        'Fix prompt For a coding agent A trial of the stimulus "add"',
    ):
        assert part in page


def test_an_errored_trial_without_a_trajectory_says_what_is_missing(run):
    page = trial_text(run([errored(blame="setup")]))
    assert "Setup error it crashed" in page
    assert "Not available: it has no trajectory." in page
    assert "Tokens n/a Cost n/a" in page


def test_events_of_any_shape_break_no_page(run):
    line = trial()
    odd = ("tool_call", "tool_result", "user_message", "error", "system", "hologram")
    shapes = (None, [1], {"content": 1, "type": 2, "message": [], "eventType": {}})
    line["trajectory"]["events"] += [
        {"type": kind, "data": data, "timestamp": "soon"} for kind in odd for data in shapes
    ]
    line["trajectory"]["events"] += [event("error", message="rate limit", code=429)]
    page = trial_text(run([line]))
    assert "Incomplete: events of an unknown kind or shape" in page
    assert "error rate limit" in page


def paths_in(value, *above):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [path for key in keys for path in [(*above, key), *paths_in(value[key], *above, key)]]


def test_whatever_field_is_damaged_no_report_code_raises_and_no_trial_is_lost(run, tmp_path):
    junk = (None, "", -1, [[]], {"a": 1}, math.nan, 10**400)
    changes = list(itertools.product(paths_in(trial(passed=False)), junk))
    lines = [trial(index=n, passed=False) for n in range(len(changes))]
    folder = write_run(tmp_path, lines)
    for line, ((*parents, key), value) in zip(lines, changes, strict=True):
        functools.reduce(operator.getitem, parents, line)[key] = value
    (folder / "results.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    execution = run(folder)
    assert {one.issues for one in execution.failures if one.state != "input-invalid"} == set()
    assert "not-recorded" not in {slot.state for slot in execution.sample.slots}
    site = Site(execution)
    for page in execution.pages:
        assert b"Shown as data" not in site.get(page.route).body


def test_cost_includes_judges_and_an_unpriced_one_makes_it_partial(run):
    priced = {"totalTokens": 50, "callCount": 1, "costUsd": 1}
    trials = [trial(judgeUsage=priced), trial(index=1, judgeUsage={"totalTokens": 50})]
    assert "Cost $1.50 300 tokens 1 / 2 · partial" in text(run(trials))


def test_with_usage_damaged_only_the_pages_that_need_it_fail(run, tmp_path):
    folder = write_run(tmp_path, [trial(model="a"), trial(index=1, model="a"), trial(model="b")])
    damage_usage(folder)
    execution = run(folder)
    assert {one.id for one in execution.failures} == {
        *("cost", "overview", "trials", "experiment:demo@a", "trials-csv", "trials-json"),
        "stimulus:add",
        execution.sample.included[0].locator,
    }
    assert all("trialrun.usage" in one.issues[0] for one in execution.failures)
    assert run(folder, experiments=["demo@b"]).failures == []


def test_each_spec_of_several_has_its_page(run):
    execution = run([trial(spec="one"), trial(spec="two", passed=False)])
    assert "Pass rate 0%" in text(execution, "/specs/2")
    assert "specs/2" in Html(Site(execution).get("/").body).addresses


def test_an_ungraded_run_is_never_called_a_pass(run, tmp_path):
    folder = write_run(tmp_path, [trial(gradeResult=None) | {"passed": None}])
    evals = [{"name": "demo", "evalFilePath": "/specs/demo.yaml", "passed": True}]
    summary = json.dumps({"type": "run-summary", "passed": True, "evals": evals})
    edit_line(folder, 0, lambda line: f"{line}\n{summary}")
    overview = text(run(folder))
    assert "The run passed" not in overview
    assert "Pass rate n/a" in overview
    assert "Ungraded 1" in overview


def test_downloads_have_every_slot_and_no_formula(run):
    formulas = ["=1+1", "+cmd", "-2", "@SUM(A1)", " \t=1", "a,\n=b"]
    trials = [trial(name, trialDir=f"t{n}") for n, name in enumerate(formulas)]
    site = Site(run(trials, unrun=[trial("later")]))
    rows = list(csv.DictReader(io.StringIO(site.get("/downloads/trials.csv").body.decode())))
    cells = {row["stimulus"] for row in rows}
    assert cells == {"'=1+1", "'+cmd", "'-2", "'@SUM(A1)", "'  =1", "a, =b", "later"}
    [later] = [row for row in rows if row["stimulus"] == "later"]
    assert (later["result"], later["costUsd"]) == ("not recorded", "n/a")
    data = json.loads(site.get("/downloads/trials.json").body)
    assert {row["stimulus"] for row in data["trials"]} == {*formulas, "later"}


def test_the_overview_reads_no_conversation_and_does_not_grow_with_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(decoders.Trial, "events", property(pytest.fail))
    sizes = []
    for size in (300, 900):
        trials = [trial(f"s{n // 3}", n % 3, n % 2 == 0) for n in range(size)]
        with execute_report(report, [write_run(tmp_path, trials, name=f"r{size}")], page=0) as one:
            sizes.append(len(Site(one).get("/").body))
    assert sizes[1] < sizes[0] * 1.05
