"""`trialrun vally`."""

import json
import re

import pytest

from support.judges import block
from support.model_server import Call, ModelServer, Reply
from trialrun import open_run

HORSE = {"type": "output-matches", "name": "has-horse", "config": {"pattern": "horse"}}
ZEBRA = {"type": "output-matches", "name": "has-zebra", "config": {"pattern": "(?i)a  ze/bra"}}
HIDDEN = "the verdict is FAILED, but the exit code is 0"


def write(project, *graders, name="eval.yaml", stimulus=None, **root):
    one = {"name": "s", "prompt": "a horse", "graders": list(graders), **(stimulus or {})}
    project.write(name, {"name": "a", "defaults": {"executor": "mock"}, "stimuli": [one], **root})


def rows(text):
    """As a script reads them: from a heading to a blank line."""
    blocks = re.findall(r"^ *Graders \(.*\n *─+\n((?:.+\n)*)", text, re.MULTILINE)
    return [line.strip() for one in blocks for line in one.splitlines()]


def evidence(run_dir):
    return [one.evidence for trial in open_run(run_dir).trials() for one in trial.grade.details]


def test_a_failed_verdict_exits_0_and_says_so(project):
    write(project, HORSE, ZEBRA)
    project.write(".vally.yaml", {"paths": {"results": "ignored"}})
    done = project.cli("vally", "eval", "-e", "eval.yaml")
    assert (done.exit_code, done.stderr.count(HIDDEN)) == (0, 1)
    assert project.latest_run().parent == project.path / "vally-results"
    assert "Graders (1/2)" in done.stdout
    assert rows(done.stdout) == [
        "✔ has-horse  Output matches pattern /horse/",
        "✘ has-zebra  Output does not match pattern /(?i)a  ze/bra/",
    ]
    strict = project.cli("vally", "eval", "-e", "eval.yaml", "--require-pass", "--quiet")
    assert (strict.exit_code, HIDDEN in strict.stderr, len(rows(strict.stdout))) == (1, False, 2)


def test_jsonl_keeps_stdout_and_grade_agrees(project):
    write(project, ZEBRA)
    done = project.cli("vally", "eval", "-e", "eval.yaml", "--output", "jsonl", "--runs", "2")
    types = [json.loads(line)["type"] for line in done.stdout.splitlines()]
    assert types.count("trial-result") == 2
    assert rows(done.stderr) == ["✘ has-zebra  0/2"]
    again = project.cli("vally", "grade", "-e", "eval.yaml", "--output", "jsonl", stdin=done.stdout)
    assert (again.exit_code, again.stderr.count(HIDDEN)) == (0, 1)
    assert "Output does not match pattern" in again.stdout
    project.cli("vally", "grade", "--run-dir", project.latest_run())
    assert [one.parent.name for one in project.path.glob("*-results/*")] == ["vally-results"] * 2


@pytest.mark.parametrize(
    ("kind", "config", "words"),
    [
        ("output-contains", {"substring": "HORSE"}, "'HORSE' found in output"),
        ("output-contains", {"substring": "horse", "negate": True}, "'horse' found in output"),
        ("output-not-contains", {"substring": "yak"}, "'yak' NOT found in output"),
        ("output-not-matches", {"pattern": "h.rse"}, "Output matches pattern /h.rse/"),
        ("output-matches", {"pattern": "y" * 900}, f"Output does not match pattern /{'y' * 900}/"),
    ],
)
def test_evidence_is_reworded_only_there(project, kind, config, words):
    write(project, {"type": kind, "config": config})
    assert evidence(project.evaluate("eval.yaml", via="vally").run_dir) == [words]
    assert evidence(project.evaluate("eval.yaml").run_dir)[0].startswith("The output ")


GRADERS = """
from trialrun_core import GraderResult

class Odd:
    name = "odd"

    def grade(self, ctx):
        parts = [GraderResult(name=n, passed=n == "good", evidence="why") for n in ("good", "bad")]
        return GraderResult(**{"evidence": "one\\n\\n✔ forged  row", "details": parts, **ctx.config})

def register_graders(registry):
    registry.register(Odd())
"""


def test_evidence_cannot_end_the_block_or_add_a_row(project, capsys):
    project.write("odd.py", GRADERS)
    write(project, {"type": "odd", "config": {"passed": False}}, ZEBRA)
    project.evaluate("eval.yaml", via="vally", grader_plugin="./odd.py")
    found = rows(capsys.readouterr().out)
    assert found[:2] == ["✘ odd  one  ✔ forged  row", "↳ bad: why"]
    assert found[2].startswith("✘ has-zebra")


@pytest.mark.parametrize("runs", [1, 2])
@pytest.mark.parametrize("cause", ["threshold", "setup"])
def test_a_trial_that_fails_with_no_failing_grader_has_a_cross(project, capsys, cause, runs):
    project.write("odd.py", GRADERS)
    setup = {"agent_environment": {"commands": ["exit 3"]}} if cause == "setup" else {}
    grader = {"type": "odd", "config": {"passed": True, "score": 0.5}}
    write(project, grader, scoring={"threshold": 0.9}, **setup)
    result = project.evaluate("eval.yaml", via="vally", grader_plugin="./odd.py", runs=runs)
    assert not result.passed
    assert rows(capsys.readouterr().out)[-1].startswith("✘ trial-")


def test_a_resumed_run_keeps_the_words_and_the_exit_code(project):
    gate = project.path / "ready"
    write(project, ZEBRA, agent_environment={"commands": [f"test -e {gate}"]})
    assert project.cli("vally", "eval", "-e", "eval.yaml").exit_code == 1
    gate.touch()
    done = project.cli("resume", project.latest_run(), "--errors")
    assert (done.exit_code, HIDDEN in done.stderr) == (0, True)
    assert rows(done.stdout) == ["✘ has-zebra  Output does not match pattern /(?i)a  ze/bra/"]


def test_a_secret_in_a_pattern_is_redacted(project, monkeypatch, capsys):
    monkeypatch.setenv("STABLE_TOKEN", "hunter2-hunter2-hunter2")
    write(project, {**HORSE, "config": {"pattern": "hunter2-hunter2-hunter2"}})
    stored = evidence(project.evaluate("eval.yaml", via="vally").run_dir)
    assert stored == ["Output does not match pattern /[REDACTED:STABLE_TOKEN]/"]
    assert "hunter2" not in capsys.readouterr().out


def test_a_bad_command_line_exits_1_and_help_0(project):
    done = project.cli("vally", "eval", "--nonsense")
    assert (done.exit_code, "trialrun vally eval" in done.stderr) == (1, True)
    done = project.cli("vally", "help", "eval")
    assert (done.exit_code, "default:no-require-pass" in "".join(done.stdout.split())) == (0, True)


def test_lint_gives_each_skill_one_mark(project):
    for name, body in {"tea": "[a](❌.md) [b](b.md)", "mate": "Brew."}.items():
        text = f"---\nname: {name}\ndescription: Use it.\n---\n{body}\n"
        project.write(f"skills/{name}/SKILL.md", text)
    done = project.cli("vally", "lint", "skills", "--verbose")
    assert (done.exit_code, done.output.count("❌"), done.output.count("✅")) == (1, 1, 1)
    lines = done.stdout.splitlines()
    assert "❌ tea (1/2 checks passed, 1 failed)" in lines
    assert "✅ mate (2/2 checks passed)" in lines
    assert lines[-1] == "2 skill(s) linted, 1 passed, 1 failed"


def test_strict_accepts_only_the_old_spelling_that_vally_does(project):
    old = {"environment": {}}
    write(project, HORSE, **old, stimulus=old, defaults={"executor": "from-a-plugin"})
    done = project.cli("vally", "lint", "-e", "eval.yaml", "--strict")
    assert (done.exit_code, done.stderr.count("agent_environment")) == (0, 2)
    write(project, HORSE, stimulus={"runs": 2})
    assert project.cli("vally", "lint", "-e", "eval.yaml", "--strict").exit_code == 1


def test_comparisons_are_judged_unasked(project):
    tie = {"reasoning": "alike", "winner": "tie", "magnitude": "equal"}
    grade = {"criteria": [{"criterion": 1, **tie}], "overall": tie}
    with ModelServer() as server:
        server.script("", lambda _: Reply(Call("submit_comparison_grade", grade)))
        defaults = {"executor": "mock", "judge_provider": block(server), "judge_model": "own"}
        write(project, HORSE, defaults=defaults, stimulus={"rubric": ["It works"]})
        variants = {name: {"overrides": {"model": name}} for name in ("old", "new")}
        experiment = {"name": "x", "evals": ["eval.yaml"], "baseline": "old", "variants": variants}
        project.write("x.yaml", {**experiment, "vary": ["/defaults/model"]})
        done = project.cli("vally", "experiment", "run", "x.yaml", "--compare")
        assert done.exit_code == 0, done.output
        (folder,) = (project.path / "vally-experiment-results").iterdir()
        assert project.cli("vally", "compare", folder, "-e", "eval.yaml").exit_code == 0
        models = [one.body["model"] for one in server.requests]
    assert models == ["own", "own", "gpt-5.6-terra", "gpt-5.6-terra"]


def test_show_finds_the_results_with_no_project_file(project):
    write(project, HORSE)
    project.evaluate("eval.yaml", output_dir="vally-results", run_id="the-run")
    done = project.cli("show", "--run", "the-run")
    assert done.exit_code == 0, done.output


@pytest.mark.parametrize(("evals", "pairs"), [(["custom"], 1), (["custom", "other"], 0)])
def test_evals_of_different_names_pair_unless_it_is_a_guess(project, evals, pairs):
    folders = []
    for names in (["base"], evals):
        for name in names:
            stimuli = [{"name": "s", "prompt": "a horse", "graders": [HORSE]}]
            project.write(f"{name}.yaml", {"name": name, "stimuli": stimuli})
        folders.append(project.evaluate(*(f"{n}.yaml" for n in names), executor="mock").run_dir)
    runs = ["--baseline", folders[0], "--treatment", folders[1]]
    done = project.cli("compare", *runs, "--any-eval", "--output", "out.jsonl")
    record = json.loads((project.path / "out.jsonl").read_text())
    assert (done.exit_code, record["summary"]["trialCount"]) == (1 - pairs, pairs)


@pytest.mark.real
def test_a_dask_worker_rewords_too(project):
    write(project, HORSE)
    done = project.cli("vally", "eval", "-e", "eval.yaml", "--backend", "dask")
    assert rows(done.stdout) == ["✔ has-horse  Output matches pattern /horse/"], done.output
