"""`trialrun calibrate`."""

import contextlib
import csv
import io
import itertools
import json
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest

import trialrun
from support.judges import SECRET, block, grade_answer, submit
from support.model_server import Fail, ModelServer
from trialrun.record import find_runs
from trialrun.testing.project import CliResult
from trialrun_core import TrialrunError

DEVAI = Path(__file__).parents[4] / "shared/judge-labels/devai.csv"


@pytest.fixture
def calibrate(project, capsys):
    def run(*arguments, run_dir="run", labels="labels.csv"):
        given = ["--run-dir", run_dir, *(["--labels", labels] if labels else []), *arguments]
        capsys.readouterr()
        with contextlib.chdir(project.path):
            code = trialrun.run_command(["calibrate", *map(str, given)])
        return CliResult(code, *capsys.readouterr())

    return run


def judge(passed, **more):
    return {"name": "prompt", "kind": "llm", "passed": passed, "evidence": "its reason", **more}


def store(project, trials, output="done"):
    """`trials` maps ids to a judge's verdict, or to graders' results."""
    lines = []
    for name, given in trials.items():
        details = given if isinstance(given, list) else [judge(given)]
        grade = {"passed": all(one["passed"] for one in details), "details": details}
        trajectory = {"stimulus": {"name": name, "prompt": "Do it"}, "events": [], "output": output}
        line = {"type": "trial-result", "itemId": name, "evalName": "e", "stimulus": name}
        lines.append(line | {"status": "success", "gradeResult": grade, "trajectory": trajectory})
    project.write("run/results.jsonl", "".join(json.dumps(one) + "\n" for one in lines))


def label(project, labels):
    rows = (f"{name},{'pass' if value else 'fail'}\n" for name, value in labels.items())
    project.write("labels.csv", "trial,label\n" + "".join(rows))


def figures(done):
    found = json.loads(done.stdout)
    return tuple(found[key] for key in ("agreement", "kappa", "falsePasses", "falseFails"))


def sheet(project, name="labels.csv"):
    return list(csv.DictReader(io.StringIO((project.path / name).read_text("utf-8-sig"))))


@pytest.fixture
def five(project):
    store(project, {"a": True, "b": True, "c": True, "d": False, "e": False})
    label(project, {"a": True, "b": True, "c": False, "d": False, "e": False})
    return pytest.approx((0.8, 8 / 13, 1, 0))


if DEVAI.is_file():  # The data is not ours to ship.

    def test_it_reproduces_the_published_figures_of_devai(project, calibrate):
        with DEVAI.open(newline="") as file:
            rows = {"{agent}-{task}-{requirement}".format(**r): r for r in csv.DictReader(file)}
        store(project, {name: row["judge"] == "pass" for name, row in rows.items()})
        label(project, {name: row["human"] == "pass" for name, row in rows.items()})
        agreement, kappa, *wrong = figures(calibrate("--json"))
        assert (len(rows), round(agreement, 4), round(kappa, 2), wrong) == (
            1098,
            0.8962,
            0.78,
            [64, 50],
        )


def test_it_shows_the_figures_and_the_reasons(five, calibrate):
    assert figures(calibrate("--json")) == five
    done = calibrate()
    assert (done.exit_code, done.stderr) == (0, "")
    assert "False passes, with the judge's reasons:\n  c\n    its reason\n" in done.stdout
    assert "Agreement     80.00% (95% interval" in done.stdout
    assert "Kappa         0.62 (95% interval" in done.stdout


def test_min_kappa_gates(five, project, calibrate):
    assert calibrate("--min-kappa", "0.6").exit_code == 0
    done = calibrate("--min-kappa", "0.62")
    assert (done.exit_code, "kappa is 0.6154" in done.stderr) == (1, True)
    assert calibrate("--min-kappa", "nan").exit_code == 2
    label(project, {"a": True, "b": True})
    done = calibrate("--min-kappa", "0", "--json")
    assert (done.exit_code, figures(done)) == (1, (1, None, 0, 0))
    assert "no trial that the judge failed is labelled" in done.stderr


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffTrial;Label\r\na;PASS\r\n\r\nb;Yes.\r\n;\r\nc;ＦＡＬＳＥ\r\nd;0\r\ne;no\r\n",
        'sep=,\nMy labels\n"note, if any", LABEL , trial\n"x\ny",1.0,a\n,true, b\n,Fail,c\n,0,d\n,N,e',
        "trial\tlabel\ra\t1\ra\tpass\rb\t1\rtrial\tlabel\rc\t0\rd\t0\re\t0\r",
        "trial,label,note\na,1,café\nb,1\nc,0\nd,0\ne,0\n".encode("cp1252"),
    ],
)
def test_labels_are_read_as_spreadsheets_save_them(five, project, calibrate, content):
    project.write("labels.csv", content)
    done = calibrate("--json")
    assert (figures(done), done.stderr) == (five, "")


def test_rows_that_cannot_count_are_named(project, calibrate):
    store(project, dict.fromkeys("abcd", True) | {"e": [judge(False, status="error")], "f": False})
    project.write("labels.csv", "trial,label\na,1\nb,1\nzz,1\nb,0\nc,maybe\nd,\ne,0\nf,0\n")
    done = calibrate("--json")
    assert (json.loads(done.stdout)["trials"], figures(done)) == (2, (1, 1, 0, 0))
    for words in (
        'labels.csv:4: the run has no trial "zz"',
        "labels.csv:3: the labels of b conflict (lines 3, 5)",
        'labels.csv:6: the label "maybe" of c',
        "1 row has no label yet",
        "e has no verdict",
    ):
        assert words in done.stderr


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no header"),
        ("trial,label\na,1\n".encode("utf-16"), "UTF-8"),
        ("trial,label,label\na,1,0\n", "one column each"),
        ('trial,label\na,1\n"b,1\nc,0\n', "labels.csv:3: "),
        ("trial,label\na,\n", "labels no trial"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused(five, project, calibrate, content, words):
    project.write("labels.csv", content)
    with pytest.raises(TrialrunError, match=words):
        calibrate()


def test_the_judge_is_measured_and_not_the_trial(project, calibrate):
    code = {"name": "tests", "passed": False}
    store(project, {"a": [code, judge(True)], "b": [code, judge(False)]})
    label(project, {"a": True, "b": False})
    assert figures(calibrate("--json")) == (1, 1, 0, 0)
    store(project, {n: [judge(n == "a"), judge(True, configuredName="kind")] for n in "ab"})
    with pytest.raises(TrialrunError, match=r"several judges.*: kind, prompt"):
        calibrate()
    with pytest.raises(TrialrunError, match='no grader "knd"'):
        calibrate("--grader", "knd")
    assert figures(calibrate("--json", "--grader", "kind")) == (0.5, 0, 1, 0)


def test_a_sample_is_seeded_mixed_and_blind(project, calibrate):
    store(project, {f"t{n}": n >= 10 for n in range(100)})
    calibrate("--sample", 10)
    rows = sheet(project)
    names = [row["trial"] for row in rows]
    assert sum(int(name[1:]) < 10 for name in names) == 5
    assert {row["label"] for row in rows} == {""}
    page = Path(url2pathname(urlparse(rows[0]["link"]).path)).read_text()
    assert "Do it" in page and "done" in page
    assert not any(word in page + str(rows[0].keys()) for word in ("its reason", "pass", "fail"))
    for seed, same in ((0, True), (1, False)):
        printed = calibrate("--sample", 10, "--seed", seed, labels=None).stdout
        assert ([row["trial"] for row in csv.DictReader(io.StringIO(printed))] == names) == same
    with pytest.raises(TrialrunError, match="may hold labels"):
        calibrate("--sample", 10)
    assert sheet(project) == rows


@pytest.mark.parametrize(("passes", "marked"), [(90, True), (90, False), (60, True)])
def test_a_stratified_sample_is_weighted(project, calibrate, passes, marked):
    store(project, {f"t{n}": n < passes for n in range(100)})
    calibrate("--sample", 20)
    rows = "".join(f"{r['trial']},pass,{r['sample'] * marked}\n" for r in sheet(project))
    project.write("labels.csv", "trial,label,sample\n" + rows)
    assert figures(calibrate("--json")) == pytest.approx((passes / 100, 0, 0, 10))
    assert "weighted" in calibrate().stdout


def test_text_stays_text_in_a_spreadsheet(project, calibrate):
    store(project, {"=1+1": True, "007": False}, output='@SUM(A1);=cmd();"+1')
    calibrate("--sample", 5)
    rows = sheet(project)
    assert {row["trial"] for row in rows} == {"'=1+1", "'007"}
    assert rows[0]["output"] == "'@SUM(A1);'=cmd();'\"+1"
    label(project, {"'=1+1": True, "007": False})
    assert figures(calibrate("--json")) == (1, 1, 0, 0)


@pytest.fixture
def judged(project, monkeypatch):
    """A real run of four trials whose judge passes them all, with three of them labelled."""
    monkeypatch.setenv("MY_TOKEN", SECRET)
    with ModelServer() as server:

        def answer(request):
            model = request.body["model"]
            if model == "flaky" and "Task-wrong-too" in request.text:
                return Fail(400)
            strict = "Be strict" in request.text or model in ("strict", "flaky")
            passed = next(coin) if model == "coin" else not strict or "Task-right" in request.text
            return submit(**grade_answer(5 if passed else 1, {"Works": 3}))

        def write(name, config=None, others=()):
            graders = [*others, {"type": "prompt", "name": "quality", "config": config or {}}]
            stimuli = [
                {
                    "name": one,
                    "prompt": f"Task-{one} {SECRET}",
                    "rubric": ["Works"],
                    "graders": graders,
                }
                for one in ("right", "wrong", "wrong-too", "unlabelled")
            ]
            defaults = {"executor": "mock", "judge_model": "lax", "judge_provider": block(server)}
            project.write(name, {"name": "e", "defaults": defaults, "stimuli": stimuli})

        coin = itertools.chain([True] * 3, itertools.repeat(False))
        server.script("Task-", answer)
        write("eval.yaml", others=[{"type": "output-contains", "config": {"substring": "zebra"}}])
        server.run = project.evaluate("eval.yaml", quiet=True).run_dir
        slots = [one for one in trialrun.open_run(server.run).slots if one.stimulus != "unlabelled"]
        label(project, {one.item_id: one.stimulus == "right" for one in slots})
        server.requests.clear()
        server.write = write
        yield server


def test_another_model_judges_only_the_labelled_trials(judged, project, calibrate):
    before = (judged.run / "results.jsonl").read_bytes()
    done = calibrate("--judge-model", "strict", "--json", "--min-kappa", 1, run_dir=judged.run)
    found = json.loads(done.stdout)
    assert (done.exit_code, figures(done)) == (0, (1, 1, 0, 0))
    assert (found["models"], found["before"]["falsePasses"]) == (["strict"], 2)
    assert (len(judged.requests), found["spend"]["totalTokens"]) == (3, 330)
    assert not any(SECRET in one.text for one in judged.requests)
    assert len(trialrun.open_run(found["runDirs"][0]).recorded) == 3
    assert find_runs(project.path) == [judged.run]
    assert (judged.run / "results.jsonl").read_bytes() == before


def test_another_spec_asks_only_the_chosen_judge(judged, calibrate):
    judged.write("tuned.yaml", {"prompt": "Be strict"}, [{"type": "prompt", "name": "tone"}])
    with pytest.raises(TrialrunError, match=r"several graders that fit \(tone, quality\)"):
        calibrate("-e", "tuned.yaml", run_dir=judged.run)
    done = calibrate("-e", "tuned.yaml", "--grader", "quality", run_dir=judged.run)
    assert "Agreement     100.00%" in done.stdout
    assert "In the run    agreement 33.33%" in done.stdout
    assert len(judged.requests) == 3


def test_a_judge_that_names_its_model_refuses_another(judged, calibrate):
    judged.write("own.yaml", {"model": "lax"})
    with pytest.raises(TrialrunError, match="names its own model"):
        calibrate("-e", "own.yaml", "--judge-model", "strict", run_dir=judged.run)
    assert not judged.requests


def test_repeat_shows_how_often_the_judge_disagrees_with_itself(judged, calibrate):
    done = calibrate("--judge-model", "coin", "--repeat", 3, "--json", run_dir=judged.run)
    found = json.loads(done.stdout)["repeats"]
    assert (found["rounds"], len(found["unstable"]), len(judged.requests)) == (3, 3, 9)
    assert found["selfDisagreement"] == pytest.approx(2 / 3)


def test_all_rounds_share_one_budget(judged, calibrate):
    done = calibrate("--repeat", 5, "--max-total-tokens", 400, "--workers", 1, run_dir=judged.run)
    assert (done.exit_code, len(judged.requests)) == (1, 4)
    assert "reached its budget" in done.stderr
    assert "against 3 labels" in done.stdout


def test_a_judge_that_fails_cannot_pass_the_gate(judged, calibrate):
    done = calibrate("--judge-model", "flaky", "--min-kappa", 0.5, run_dir=judged.run)
    assert (done.exit_code, "against 2 labels" in done.stdout) == (1, True)
    assert "wrong-too::trial-0 has no verdict" in done.stderr


def test_a_variants_diff_is_judged_again_and_shown(judged, project, calibrate):
    judged.write("eval.yaml", {"evidence": ["diff"]})
    spec = json.loads((project.path / "eval.yaml").read_text())
    spec["defaults"]["executor"] = {"name": "command", "config": {"command": "echo mended > f"}}
    project.write("eval.yaml", spec | {"stimuli": spec["stimuli"][:1]})
    variants = {"a": {}, "b": {"overrides": {"model": "other"}}}
    experiment = {"name": "x", "evals": ["eval.yaml"], "baseline": "a", "variants": variants}
    project.write("x.yaml", experiment | {"vary": ["/defaults/model"]})
    ran = project.cli("experiment", "run", "x.yaml", "--output-dir", "out")
    assert ran.exit_code == 0, ran.output
    (run,) = find_runs(project.path / "out")
    calibrate("--sample", 2, run_dir=run, labels="new.csv")
    pages = [one.read_text() for one in (project.path / "new-trials").iterdir()]
    assert [("+mended" in one, SECRET in one) for one in pages] == [(True, False)] * 2
    label(project, {row["trial"]: True for row in sheet(project, "new.csv")})
    judged.requests.clear()
    done = project.cli("calibrate", "--run-dir", run, "--labels", "labels.csv", "--repeat", "2")
    assert (done.exit_code, "against 2 labels" in done.stdout) == (0, True), done.output
    assert ["+mended" in one.text for one in judged.requests] == [True] * 4
