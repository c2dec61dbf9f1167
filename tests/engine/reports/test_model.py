"""Rules 1 to 4: the order of work, the sample, and its states."""

import json
import shutil
from dataclasses import fields
from pathlib import Path

import pytest

from support.report_runs import (
    FOLDER,
    body_of,
    calculation,
    damage_usage,
    edit_line,
    execute,
    fact,
    page,
    reads,
    trial,
    write_run,
)
from trialrun.reports import Site, execute_report, export_site, load_report, page_text
from trialrun_core import TrialrunError
from trialrun_core.report import (
    ReportPlan,
    Route,
    Run,
    Sample,
    Slot,
    conversation,
    define_json_fact,
    diff,
    run_provenance,
    verdict,
)


def sample_of(folders, **options):
    with execute(folders, **options) as execution:
        return execution.sample


def states(sample):
    return [(slot.stimulus, slot.trial_index, slot.state) for slot in sample.slots]


def test_rule_01_one_execution_feeds_show_view_and_export(tmp_path):
    calls = []

    def plan(scope):
        calls.append(f"plan over {len(scope.sample.slots)}")
        return ReportPlan(pages=[page(lambda input: calls.append("render") or "the body")])

    with execute(write_run(tmp_path, [trial()]), plan=plan) as execution:
        assert page_text(execution, execution.pages[0]) == "text of page"
        assert b"the body" in Site(execution).get("/").body
        export_site(execution, tmp_path / "site")
    assert "the body" in (tmp_path / "site/pages/0.html").read_text()
    assert calls == ["plan over 1", "render"]


def test_rule_02_report_code_gets_no_path_and_runs_without_the_record(tmp_path):
    folder = write_run(tmp_path, [trial(facts={"com.example.a": fact(1)})])
    # The parser is the first report code to run after the plan.
    remover = define_json_fact("a", "attempt", "com.example.a", lambda _: shutil.rmtree(folder))

    def body(input):
        [slot] = input.report.sample.included
        found = [input.read_attempt(slot, one).value for one in (diff, conversation)]
        return [repr(input.report), *found, input.read_run(slot.run_id, run_provenance).value]

    inputs = [remover, diff, conversation, run_provenance]
    with execute(folder, page(body, inputs=inputs)) as execution:
        found = body_of(execution)
    assert not folder.exists()
    assert "return a * b" in found[1]["patch"]
    assert str(tmp_path) not in json.dumps(found)
    assert not any(field.type is Path for kind in (Sample, Run, Slot) for field in fields(kind))


def test_rule_03_a_run_is_one_experiment_and_lists_its_slots_up_front(tmp_path):
    done = [trial(model="a"), trial(model="b"), trial(model="b", variant="skill")]
    sample = sample_of(write_run(tmp_path, done, unrun=[trial(index=1, model="a")]))
    assert {run.experiment: len(run.slots) for run in sample.runs} == {
        "demo@a": 2,
        "demo@b": 1,
        "demo:skill@b": 1,
    }
    assert [slot.locator for slot in sample.included] == [
        f"@{slot.attempt_id}" for slot in sample.included
    ]
    assert len({slot.attempt_id for slot in sample.included}) == 3


def test_rule_03_an_attempt_may_fill_a_slot_in_several_runs(tmp_path):
    first = write_run(tmp_path, [trial()])
    copy = shutil.copytree(first, tmp_path / "elsewhere" / FOLDER)
    other = write_run(tmp_path, [trial(runId="run-2")], name="other")
    sample = sample_of([first, copy, other, first])
    assert sample.folders == (FOLDER, f"{FOLDER}-2", "other")
    assert len({slot.id for slot in sample.slots}) == 3
    assert len({slot.locator for slot in sample.slots}) == 2


def test_rule_04_every_slot_is_kept_in_order_with_its_state(tmp_path):
    done = [trial("sub"), trial("add", 10), trial("add", 2), trial("mul")]
    folder = write_run(tmp_path, done, unrun=[trial("add", 1)])
    edit_line(folder, 0, lambda line: line[:400])
    sample = sample_of(folder, stimuli=["add", "sub"])
    assert states(sample) == [
        ("add", 1, "not-recorded"),
        ("add", 2, "included"),
        ("add", 10, "included"),
        ("mul", 0, "excluded"),
        ("sub", 0, "invalid"),
    ]
    assert list(sample.slots) == sorted(sample.slots, key=lambda slot: (slot.run_id, slot.id))
    assert "results.jsonl:1: not JSON" in sample.slots[-1].issues[0]


def test_rule_04_fact_damage_changes_no_slot(tmp_path):
    folder = write_run(tmp_path, [trial(), trial(index=1)])
    before = sample_of(folder)
    damage_usage(folder)
    assert sample_of(folder) == before
    assert [read.value for read in reads(folder, verdict)] == ["passed", "passed"]


@pytest.mark.parametrize(
    "change",
    [
        lambda line: "garbage",
        lambda line: "[1]",
        lambda line: line[:30],
        lambda line: line.replace('"trialIndex": 1', '"trialIndex": "one"'),
    ],
)
def test_broken_core_data_makes_its_own_slot_invalid(tmp_path, change):
    folder = write_run(tmp_path, [trial(index=n) for n in range(3)])
    edit_line(folder, 1, change)
    assert [slot.state for slot in sample_of(folder).slots] == ["included", "invalid", "included"]


def test_a_stray_line_in_a_full_run_is_an_issue_and_no_slot(tmp_path):
    folder = write_run(tmp_path, [trial()])
    edit_line(folder, 0, lambda line: f"{line}\ngarbage")
    sample = sample_of(folder)
    assert states(sample) == [("add", 0, "included")]
    assert "results.jsonl:2: not JSON" in sample.issues[0]


def test_an_unfinished_run_says_so_even_before_its_first_result(tmp_path):
    folder = write_run(tmp_path, [], unrun=[trial()], status="running")
    (folder / "results.jsonl").unlink()
    sample = sample_of(folder)
    assert states(sample) == [("add", 0, "not-recorded")]
    assert "incomplete, 0 of 1" in sample.issues[0]


def test_with_a_damaged_manifest_the_trials_are_read_but_never_called_complete(tmp_path):
    folder = write_run(tmp_path, [trial()])
    (folder / "run.json").write_text("{")
    total = calculation(lambda input: 1, [verdict], "require_complete")
    with execute(folder, calculations=[total]) as execution:
        assert states(execution.sample) == [("add", 0, "included")]
        assert "run.json is damaged" in execution.calculations["total"].calculated.reasons[0]


def test_an_experiment_is_read_whole_or_one_variant_at_a_time(tmp_path):
    folder = write_run(tmp_path, [trial(variant="a"), trial(variant="b")])
    for variant, line in zip(
        "ab", (folder / "results.jsonl").read_text().splitlines(), strict=True
    ):
        (folder / variant).mkdir()
        (folder / variant / "results.jsonl").write_text(line)
    (folder / "results.jsonl").unlink()
    assert [run.experiment for run in sample_of(folder).runs] == ["demo:a", "demo:b"]
    assert [run.experiment for run in sample_of(folder / "b").runs] == ["demo:b"]
    assert [read.state for read in reads(folder / "b", diff)] == ["read"]


def test_any_name_gives_ids_that_are_distinct_routes(tmp_path):
    names = ["a/b", "A/b", "..", "日本語", "x" * 300, "x" * 301]
    folder = write_run(
        tmp_path, [trial(name, trialDir=f"t{n}", spec="<é>") for n, name in enumerate(names)]
    )
    slots = sample_of(folder).slots
    routes = {Route(f"/{s.run_id}/{s.id}/{s.attempt_id}").pathname.lower() for s in slots}
    assert len(routes) == len({slot.id.lower() for slot in slots}) == len(names)


def test_a_filter_that_matches_nothing_lists_what_there_is(tmp_path):
    folder = write_run(tmp_path, [trial(model="a"), trial("sub", model="b")])
    with pytest.raises(TrialrunError, match='no "demo"; they have demo@a, demo@b'):
        sample_of(folder, experiments=["demo"])
    with pytest.raises(TrialrunError, match="no trial matches both"):
        sample_of(folder, experiments=["demo@a"], stimuli=["sub"])


def test_a_regraded_trial_keeps_its_own_verdict_beside_the_original(project):
    def spec(wanted):
        grader = {"type": "output-contains", "config": {"substring": wanted}}
        stimulus = {"name": "a", "prompt": "hello", "graders": [grader]}
        project.write(
            "eval.yaml", {"name": "e", "defaults": {"executor": "mock"}, "stimuli": [stimulus]}
        )

    spec("hello")
    first = project.evaluate("eval.yaml").run_dir
    spec("goodbye")
    done = project.cli("grade", "-e", "eval.yaml", "--run-dir", first)
    both = [first, project.latest_run()]
    assert [read.value for read in reads(both, verdict)] == ["passed", "failed"], done.output
    with execute_report(load_report("standard", first), both) as execution:
        assert execution.failures == []
