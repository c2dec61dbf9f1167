"""Folders that Vally wrote: no manifest, no stored verdict, and no folder named in a line."""

import json

import pytest

from support.report_runs import FOLDER, PATCH, edit_line, execute, reads, trial
from trialrun.reports import execute_report, load_report
from trialrun_core.report import diff, sources, timing, verdict


def vally_trial(index=0, score=1.0, **more):
    line = trial(index=index, passed=score == 1, totalTrials=3, **more)
    line["gradeResult"]["score"] = score
    line["trajectory"]["metrics"]["wallTimeMs"] = 4
    del line["trajectory"]["diffPath"]
    return {k: v for k, v in line.items() if k not in ("passed", "trialDir", "timings", "commands")}


def write(file, *lines):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return file.parent


def summary(**fields):
    one = {"name": "demo", "evalFilePath": "/specs/demo.yaml", "variant": "main", "passed": True}
    return {"type": "run-summary", "passed": True, "evals": [one | fields]}


def standard(folder):
    with execute_report(load_report("standard", folder), [folder]) as execution:
        assert execution.failures == []
        return execution.sample, execution.content(execution.pages[0]).text_alternative


@pytest.fixture
def results(tmp_path):
    return tmp_path / FOLDER / "results.jsonl"


def test_the_threshold_and_the_score_come_from_the_summary(results):
    lines = vally_trial(0, 0.6), vally_trial(1, 0.4), vally_trial(2)
    folder = write(results, *lines, summary(threshold=0.5, overallScore=0.67))
    assert [read.value for read in reads(folder, verdict)] == ["passed", "failed", "passed"]
    assert reads(folder, timing)[0].value["phases"] == {"agent": 4}
    assert reads(folder, sources)[0].state == "unavailable"
    assert "demo: the run passed\nLast run 2 Jan 2026, 03:04 UTC" in standard(folder)[1]


def test_a_grader_error_is_no_pass_whatever_the_threshold(results):
    line = vally_trial()
    line["gradeResult"]["details"][0]["status"] = "error"
    assert reads(write(results, line, summary(threshold=0)), verdict)[0].value == "errored"


def test_an_eval_that_could_not_be_planned_is_shown(results):
    _, text = standard(write(results, summary(passed=False, error="no such grader")))
    assert "the run failed" in text
    assert "it could not run: no such grader" in text


def test_an_interrupted_run(results):
    folder = write(results, vally_trial(0), vally_trial(2))
    edit_line(folder, 1, lambda line: line[:350])
    sample, text = standard(folder)
    assert [slot.state for slot in sample.slots] == ["included", "not-recorded", "invalid"]
    assert "no summary line" in text


def test_a_line_that_names_nothing_still_counts(results):
    folder = write(results, *map(vally_trial, range(3)), "garbage", summary())
    assert sorted(slot.state for slot in standard(folder)[0].slots) == ["included"] * 3 + [
        "invalid"
    ]


def test_the_patch_is_found_through_the_trials_metadata(results):
    line = vally_trial()
    folder = write(results, line, summary())
    for name, started, patch in (("0", "1", "stale"), ("0__attempt-1", "2", PATCH)):
        home = folder / "demo/add/default-model" / name
        write(home / "metadata.json", {"trialId": line["itemId"], "startedAt": started})
        (home / "workspace.patch").write_text(patch)
    assert reads(folder, diff)[0].value["patch"] == PATCH


def test_an_experiment_takes_its_slots_and_thresholds_from_the_snapshot(tmp_path):
    plan = {"evalName": "demo", "evalFile": "demo.yaml", "runs": 3, "threshold": 0.5}
    evals = [plan | {"variant": name, "plannedStimulusNames": ["add", "sub"]} for name in "ab"]
    write(tmp_path / "plan-snapshot.json", {"evals": evals})
    write(tmp_path / "a/results.jsonl", vally_trial(0, 0.6, variant="a"))
    write(tmp_path / "b/results.jsonl", vally_trial(0, 0.4, variant="b"))
    sample, _ = standard(tmp_path)
    assert [(run.experiment, len(run.slots)) for run in sample.runs] == [
        ("demo:a", 6),
        ("demo:b", 6),
    ]
    assert [read.value for read in reads(tmp_path, verdict)] == ["passed", "failed"]
    assert [read.value for read in reads(tmp_path / "a", verdict)] == ["passed"]


def test_regraded_outcomes_have_no_identity_but_each_is_a_trial(tmp_path):
    keys = ("status", "trajectory", "gradeResult")
    write(tmp_path / "graded.jsonl", *[{key: vally_trial()[key] for key in keys}] * 2)
    with execute(tmp_path / "graded.jsonl") as execution:
        slots = execution.sample.included
    assert [(slot.stimulus, slot.trial_index) for slot in slots] == [("add", 0), ("add", 1)]
    assert slots[0].locator != slots[1].locator
