import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.specs import grader, only_trial, records, run, says, shell, spec, stimulus
from trialrun.record import RunReader
from trialrun.record.writer import new_run_dir
from trialrun_core import TrialrunError


def test_a_run_folder_holds_the_plan_the_results_and_each_trials_files(project):
    result = run(
        project,
        spec(stimulus("a task", says("hello")), defaults={"runs": 11}),
        run_id="mine",
        model="org/m",
    )
    manifest = json.loads((result.run_dir / "run.json").read_text())
    lines = records(result.run_dir)
    assert (manifest["formatVersion"], manifest["runId"], manifest["status"]) == (
        1,
        "mine",
        "completed",
    )
    assert sorted(line["itemId"] for line in lines) == [slot["id"] for slot in manifest["slots"]]
    assert manifest["slots"][2]["id"] == f"{project.path}/eval.yaml::main::org/m::a task::trial-02"
    assert list(manifest["inputs"]) == [f"{project.path}/eval.yaml"]

    folder = result.run_dir / "demo/a-task/org-m/2"
    assert sorted(path.name for path in folder.iterdir()) == ["metadata.json", "workspace.patch"]
    assert json.loads((folder / "metadata.json").read_text())["trialIndex"] == 2
    [summary] = records(result.run_dir, "run-summary")
    assert (summary["passed"], summary["evals"][0]["name"], summary["evals"][0]["stimuliRun"]) == (
        True,
        "demo",
        1,
    )


def test_results_are_written_as_trials_finish(project):
    agent = shell(f"cat {project.path}/trialrun-results/*/results.jsonl | wc -l")
    result = run(project, spec(executor=agent, defaults={"runs": 3}), workers=1)
    assert [int(trial.trajectory.output) for trial in result.trials()] == [0, 1, 2]


@pytest.mark.parametrize("eval_name", ["../..", "run.json", "SOURCES"])
def test_hostile_names_stay_distinct_and_inside(project, eval_name):
    names = [
        "a/b",
        "a b",
        "a-b",
        "A-B",
        "..",
        ".",
        "../../out",
        "é",
        "e\u0301",
        "x" * 300,
        "x" * 301,
        "日" * 300,
        "a\0b",
    ]
    result = run(project, spec(*map(stimulus, names), name=eval_name), workspace="kept")
    assert result.passed
    for root, paths in (
        (result.run_dir, [result.run_dir / trial.trial_dir for trial in result.trials()]),
        (project.path / "kept", [project.path / trial.workspace_path for trial in result.trials()]),
    ):
        assert len({str(path).casefold() for path in paths}) == len(names)
        assert all(path.is_dir() and path.resolve().is_relative_to(root) for path in paths)


def test_runs_started_together_get_a_folder_each(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(new_run_dir, [tmp_path] * 50))) == 50


def test_an_unwritable_output_folder_fails_before_any_trial(project):
    project.write("eval.yaml", spec(executor=shell(f"touch {project.path}/paid")))
    done = project.cli("eval", "-e", "eval.yaml", "--output-dir", "eval.yaml/results")
    assert (done.exit_code, (project.path / "paid").exists()) == (1, False)
    assert done.stderr == f"error: cannot write {project.path}/eval.yaml/results: Not a directory\n"


def test_jsonl_output_is_the_record_with_the_diff_inline(project):
    project.write(
        "eval.yaml",
        spec(stimulus("s", grader("diff-contains", value="+a")), executor=shell("echo a > f")),
    )
    done = project.cli("eval", "-e", "eval.yaml", "--output", "jsonl")
    assert done.stdout == (project.latest_run() / "results.jsonl").read_text()
    assert "+a" in json.loads(done.stdout.splitlines()[0])["trajectory"]["diff"]


def test_the_reader_takes_old_forms_and_names_bad_lines(project):
    grade = {"passed": False, "score": 0.6, "trajectoryId": "t__trial-3"}
    trajectory = {"stimulus": {"name": "s", "environment": "by-name"}, "output": "half \ud83d"}
    lines = [
        json.dumps({"status": "success", "grade": grade, "trajectory": trajectory}),
        "{torn",
        '{"status": 7}',
    ]
    path = project.write("results.jsonl", b"\xef\xbb\xbf" + "\r\n".join(lines).encode())
    old, torn, wrong = RunReader(path.parent).lines()
    trial = old.trial()
    assert (trial.stimulus, trial.trial_index, trial.trajectory.output) == ("s", 3, "half \ufffd")
    assert (trial.verdict(None), trial.verdict(0.5)) == (False, True)
    for line in (torn, wrong):
        with pytest.raises(TrialrunError, match=f"results.jsonl:{line.number}: "):
            line.trial()


def test_a_newer_format_and_a_path_that_leads_out_are_refused(project):
    result = run(project, spec())
    assert RunReader(result.run_dir).file(only_trial(result).trial_dir).is_dir()
    with pytest.raises(TrialrunError, match="leads outside"):
        RunReader(result.run_dir).file("../../eval.yaml")
    (result.run_dir / "run.json").write_text('{"formatVersion": 2}')
    with pytest.raises(TrialrunError, match="upgrade Trialrun"):
        _ = RunReader(result.run_dir).manifest


def test_a_name_that_the_locale_cannot_spell_still_gets_a_folder(project):
    project.write("eval.yaml", spec(stimulus("é"), stimulus("è"), name="café"))
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert project.cli("eval", "-e", "eval.yaml", env=ascii_only).exit_code == 0
    assert len({record["trialDir"] for record in records(project.latest_run())}) == 2
