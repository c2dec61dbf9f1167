"""`trialrun.open_run`: the typed model of a stored run."""

import json
from pathlib import Path

import pytest

import trialrun
from support.report_runs import FOLDER, damage_usage, edit_line, errored, trial, write_run
from trialrun_core import TrialrunError
from trialrun_stats import Tally, wilson_interval


def as_vally_wrote(root, lines, threshold=None):
    """No `run.json`, no verdict and no blame; the threshold comes in the last line."""
    folder = root / FOLDER
    folder.mkdir()
    ours = ("passed", "blame", "runId")
    lines = [{key: value for key, value in one.items() if key not in ours} for one in lines]
    evals = [{"name": "demo", "evalFilePath": "/specs/demo.yaml", "threshold": threshold}]
    lines.append({"type": "run-summary", "passed": False, "evals": evals})
    (folder / "results.jsonl").write_text("".join(json.dumps(one) + "\n" for one in lines))
    return folder


def graded(index, score, *details):
    return trial(index=index, gradeResult={"passed": False, "score": score, "details": details})


def test_a_run_gives_its_evals_stimuli_and_trials(tmp_path):
    lines = [trial("sub", model="b"), trial(index=1, passed=False), errored("sub"), trial()]
    folder = write_run(tmp_path, lines, unrun=[trial("sub", 1)], status="cancelled")
    run = trialrun.open_run(str(folder))

    assert (run.run_id, run.status, run.passed) == (f"id-of-{FOLDER}", "cancelled", None)
    assert run.issues == ("the run is unfinished: it was cancelled",)
    assert run.tally == Tally(passed=2, failed=1, errors=1, unrun=1)
    assert (run.tally.pass_rate, run.tally.interval) == (2 / 3, wilson_interval(2, 3))
    assert [(one.name, one.model) for one in run.evals] == [("demo", "b"), ("demo", None)]
    add, sub = run.evals[1].stimuli
    assert (add.name, [one.result for one in add.slots]) == ("add", ["passed", "failed"])
    assert (sub.tally.pass_rate, sub.tally.interval, sub.tally.total) == (None, None, 2)
    assert [one.item_id for one in run.trials()] == [one["itemId"] for one in lines]
    assert add.slots[1].trial().trajectory.output == "gave up"
    with pytest.raises(TrialrunError, match="trial 1 of sub has no record"):
        sub.slots[1].trial()


def test_vallys_trials_get_the_verdict_that_ours_do(tmp_path):
    required = {"passed": False, "required": True}
    lines = [
        graded(0, (0.7 + 0.7 + 0.7) / 3),
        graded(1, 0.69),
        graded(2, 0.9, required),
        graded(3, 0.9, {"passed": False, "status": "error"}),
        errored(index=4, error="Timeout after 1000ms waiting for session.idle"),
        errored(index=5, error="setup failed: curl: Timeout after 5 s"),
    ]
    run = trialrun.open_run(as_vally_wrote(tmp_path, lines, threshold=0.7))
    results = ["passed", "failed", "failed", "errored", "timed out", "errored"]
    assert [one.result for one in run.slots] == [one.result for one in run.trials()] == results
    assert [one.line().trial().verdict(0.7) for one in run.slots] == [True] + [False] * 5
    assert (run.status, run.started_at) == ("completed", "2026-01-02T03:04:05.678Z")


def test_damaged_lines_are_counted_and_named(tmp_path):
    folder = write_run(tmp_path, [trial(index=0), trial(index=1, status="odd"), trial(index=2)])
    edit_line(folder, 0, lambda line: line[:400])
    run = trialrun.open_run(folder)
    assert run.tally == Tally(passed=1, damaged=2)
    assert run.slots[1].problem.startswith("results.jsonl:2: status")
    assert [one.trial_index for one in run.trials()] == [2]

    damage_usage(folder, 2)
    with pytest.raises(TrialrunError, match="changed while it was being read"):
        list(run.trials())
    with pytest.raises(TrialrunError, match=r"results\.jsonl:3: trajectory\.metrics"):
        list(trialrun.open_run(folder).trials())


def test_a_trial_with_two_lines_counts_once(tmp_path):
    folder = write_run(tmp_path, [errored()])
    with (folder / "results.jsonl").open("a") as file:
        file.write(json.dumps(trial()) + "\n")
    run = trialrun.open_run(folder)
    assert (run.tally, [one.passed for one in run.trials()]) == (Tally(passed=1), [True])


def test_another_folder_is_refused(tmp_path):
    with pytest.raises(TrialrunError, match="is not a run folder"):
        trialrun.open_run(tmp_path)


def test_a_folder_of_format_1_opens_whole():
    run = trialrun.open_run(Path(__file__).with_name("format-1") / "run")
    assert (run.tally, run.issues, run.passed) == (Tally(passed=2, failed=2, errors=2), (), False)
    assert [one.name for one in run.evals[0].stimuli] == ["edits", "fails", "errors"]
    assert sum(1 for _ in run.trials()) == 6
