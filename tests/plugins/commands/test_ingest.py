"""`trialrun ingest` and the index that it keeps."""

import codecs
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from support.comparisons import as_vallys, cli, folder, serving, trials, vally_folder
from support.report_runs import Html, edit_line, errored, trial
from support.specs import emit, says, shell, spec, stimulus

VERSION_1 = Path(__file__).with_name("index-v1.sql")
"""As the first release wrote it. Never change it: add a dump for each later version."""
VERSION_2 = Path(__file__).with_name("index-v2.sql")


def sql(project, query, name="eval-history.db"):
    with closing(sqlite3.connect(project.path / name)) as db, db:
        return db.execute(query).fetchall()


def verdicts(project):
    return [row[0] for row in sql(project, "SELECT verdict FROM outcomes ORDER BY run_id, line")]


def ingest(project, *arguments):
    done = cli(project, "ingest", *arguments)
    assert done.exit_code == 0, done.output
    return done


def test_ingesting_again_changes_nothing(project):
    for name in "ab":
        folder(project, f"trialrun-results/{name}", [trial(), trial(index=1, passed=False)])
    assert "2 added, 0 updated, 0 unchanged" in ingest(project).stdout
    before = (project.path / "eval-history.db").read_bytes()
    for place in ("trialrun-results", "trialrun-results/a", "trialrun-results/b/results.jsonl"):
        assert "0 added, 0 updated" in ingest(project, place).stdout
    assert (project.path / "eval-history.db").read_bytes() == before
    assert sql(project, "SELECT id FROM outcomes ORDER BY id") == [
        ("a:0",),
        ("a:1",),
        ("b:0",),
        ("b:1",),
    ]
    assert sql(project, "PRAGMA user_version") == [(2,)]


def test_a_reused_trial_is_marked_and_its_cost_counts_once(project):
    agent = shell(emit("token_usage", inputTokens=90, outputTokens=10, model="m"))
    project.write(".trialrun.yaml", {"prices": {"m": {"input": 1000, "output": 1000}}})
    project.write("eval.yaml", spec(executor=agent, depends_on=[]))
    for _ in range(2):
        project.evaluate("eval.yaml", reuse="trialrun-results", quiet=True)
    ingest(project)
    saved = "json_extract(item, '$.reusedFrom.savedUsd')"
    rows = sql(project, f"SELECT cost_usd, {saved} FROM outcomes ORDER BY cost_usd")
    assert rows == [(None, pytest.approx(0.1)), (pytest.approx(0.1), None)]


def test_a_run_that_grows_is_updated(project):
    run = folder(project, "run", trials({"a": 1}, 3), status="running")
    whole = (run / "results.jsonl").read_text()
    (run / "results.jsonl").write_text(whole[:-100])
    assert "results.jsonl:3: not JSON" in ingest(project, run).stderr
    assert verdicts(project) == ["passed", "failed"]
    (run / "results.jsonl").write_text(whole)
    assert "updated run: 3 trials" in ingest(project, run).stdout
    for table in ("outcomes", "grader_results", "tool_calls"):
        assert sql(project, f"SELECT count(*) FROM {table}") == [(3,)]


def test_a_resumed_run_replaces_its_errors(project):
    agent = shell(f'test "$TRIALRUN_PROMPT" = easy -o -e {project.path}/mended && echo ok')
    stimuli = [stimulus(name, says("ok"), prompt=name) for name in ("easy", "hard")]
    project.write("eval.yaml", spec(*stimuli, executor=agent))
    project.cli("eval", "-e", "eval.yaml")
    ingest(project)
    assert sorted(verdicts(project)) == ["errored", "passed"]
    project.write("mended", "")
    assert project.cli("resume", project.latest_run(), "--errors").exit_code == 0
    assert "0 added, 1 updated" in ingest(project).stdout
    assert verdicts(project) == ["passed", "passed"]
    assert sql(project, "SELECT id, status FROM runs") == [(project.latest_run().name, "completed")]


def test_a_copy_or_a_move_is_the_same_run_but_a_namesake_is_another(project):
    run = folder(project, "here/run", [trial()])
    ingest(project, run)
    shutil.copytree(run, project.path / "there/run")
    assert "1 unchanged" in ingest(project, "there").stdout
    shutil.rmtree(run)
    assert "1 updated" in ingest(project, "there").stdout
    folder(project, "other/run", [trial(runId="run-2")])
    ingest(project, "other")
    sources = sql(project, "SELECT id, source FROM runs ORDER BY id")
    assert sources == [("run", f"{project.path}/there/run"), ("run-2", f"{project.path}/other/run")]


def test_vallys_folders_are_held_to_their_threshold(project):
    lines = [as_vallys(trial(index=n), score) for n, score in enumerate((0.6, 0.4))]
    ingest(
        project, vally_folder(project, "run", [*lines, as_vallys(errored(index=2))], threshold=0.5)
    )
    assert verdicts(project) == ["passed", "failed", "errored"]


def test_each_variant_of_vallys_experiment_is_a_run(project):
    for name in "ab":
        line = trial(variant=name, experiment={"name": "e", "runId": "r", "variant": name})
        vally_folder(project, f"all/when/{name}", [as_vallys(line, 0.6)], summary=False)
    plans = [{"evalName": "demo", "variant": name, "threshold": 0.5} for name in "ab"]
    project.write("all/when/plan-snapshot.json", {"evals": plans})
    ingest(project, "all")
    assert sql(project, "SELECT id, verdict FROM outcomes ORDER BY id") == [
        ("r::a:0", "passed"),
        ("r::b:0", "passed"),
    ]
    assert "0 added, 0 updated, 1 unchanged" in ingest(project, "all/when/a").stdout


def test_a_bad_line_or_folder_is_named_and_stops_no_other(project):
    run = folder(project, "all/a", trials({"a": 3}, 3))
    edit_line(run, 0, lambda line: line.replace('"success"', '"odd"'))
    edit_line(run, 1, lambda line: line.replace('"inputTokens": 90', f'"inputTokens": {10**30}'))
    project.write("all/b/results.jsonl", json.dumps(trial()).encode("utf-16"))
    project.write("all/c/results.jsonl", "not,json\n")
    project.write("all/d/results.jsonl", codecs.BOM_UTF8 + json.dumps(trial()).encode() + b"\r\n")
    done = cli(project, "ingest", "all")
    for words in (
        "a/results.jsonl:1: status",
        "a/results.jsonl:2: inputTokens",
        "UTF-16",
        "c/results.jsonl:1",
    ):
        assert words in done.stderr
    assert (done.exit_code, sql(project, "SELECT id FROM outcomes ORDER BY id")) == (
        1,
        [("a:2",), ("d:0",)],
    )


def test_no_runs_only_warns_and_no_folder_is_an_error(project):
    assert "there are no runs" in ingest(project, ".").stderr
    done = cli(project, "ingest", "lost")
    assert (done.exit_code, "lost is not a folder" in done.stderr) == (1, True)


@pytest.mark.parametrize("command", ["ingest", "serve"])
@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("newer", "has version 3; upgrade"),
        ("foreign", "is not a Trialrun index"),
        ("text", "not a database"),
    ],
)
def test_an_index_that_it_cannot_read_is_refused_and_left_alone(project, command, kind, words):
    run, file = folder(project, "run", [trial()]), project.path / "x.db"
    if kind == "newer":
        ingest(project, ".", "--store", file)
        sql(project, "PRAGMA user_version = 3", "x.db")
    elif kind == "foreign":
        sql(project, "CREATE TABLE schema_info (version)", "x.db")
    else:
        file.write_text("notes " * 100)
    before = file.read_bytes()
    done = cli(project, command, run, "--store", file, *["--port", "0"] * (command == "serve"))
    assert (done.exit_code, words in done.stderr, file.read_bytes()) == (1, True, before)


def test_an_index_of_version_1_still_opens(project):
    with closing(sqlite3.connect(project.path / "eval-history.db")) as db:
        db.executescript(VERSION_1.read_text())
    ingest(project, folder(project, "2020-new", [trial()]))
    with (
        serving(project, "--store", "eval-history.db") as url,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        old = client.get("/api/runs/first").json()
        assert (old["outcomeCount"], old["passRate"], old["stimuli"]) == (4, 0.25, ["add", "sub"])
        assert client.get("/api/runs").json()["page"]["total"] == 2
        assert client.get("/api/outcomes/first:1").json()["graderResults"][0]["found"] == "gave up"
        assert client.get("/api/outcomes/first:0/trajectory").json()["output"] == "fixed"
        assert client.get("/api/runs/first/tools").json()["tools"][0]["callCount"] == 2
        assert "50% (1/2)" in Html(client.get("/_history/").content).text


def test_an_index_of_version_2_still_opens(project):
    with closing(sqlite3.connect(project.path / "eval-history.db")) as db:
        db.executescript(VERSION_2.read_text())
    with (
        serving(project, "--store", "eval-history.db") as url,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        assert client.get("/api/runs/first").json()["outcomeCount"] == 3
        page = Html(client.get("/").content).text
        assert "incomplete, 3 of 4" in page and "50%" in page
