import json
import shutil
from pathlib import Path

import pytest

from support.documents import agent, atif, outcomes, printed, user
from support.specs import grader, says, spec, stimulus

PATCH = "--- a/calc.py\n+++ b/calc.py\n@@ -1 +1 @@\n-a - b\n+a + b"
CALC = {"agent_environment": {"files": [{"src": "calc.py", "dest": "calc.py"}]}}
FIX = {**CALC, "golden_patch": {"inline": PATCH}}
FIXED = grader("file-contains", path="calc.py", value="a + b")
FAST = grader("custom-metrics", path="out/m.json", assertions=[{"metric": "speed", "min": 5}])
TALK = {"golden_trajectory": {"inline": atif(user(), agent("done", ("bash", {})))}}
METRICS = {"golden_custom_metrics": {"inline": {"speed": 9}}}


@pytest.fixture
def oracle(project):
    def run(*stimuli, flags="--output jsonl", **root):
        project.write("calc.py", "a - b\n")
        project.write("eval.yaml", spec(*stimuli, **root))
        return project.cli("oracle", "-e", "eval.yaml", *flags.split())

    return run


def test_each_golden_input_reaches_its_graders(project, oracle):
    project.write("hidden.txt", "")
    hidden = {"grading_environment": {"files": [{"src": "hidden.txt", "dest": "hidden.txt"}]}}
    both = [grader("diff-contains", value=text) for text in ("+a + b", "copy.py")]
    result = oracle(
        stimulus("patch", FIXED, grader("file-exists", path="hidden.txt"), **FIX, **hidden),
        stimulus("command", *both, **FIX, golden_command="grep + calc.py > copy.py"),
        stimulus(
            "talk", says("done") | {"turn": 0}, grader("tool-calls", required=["bash"]), **TALK
        ),
        stimulus("metrics", FAST, grader("diff-empty"), **METRICS),
        stimulus("no golden input", says("x")),
    )
    found = printed(result)
    assert [one["stimulus"] for one in found] == ["patch", "command", "talk", "metrics"]
    assert [outcomes(one) for one in found] == [["pass", "pass"]] * 4
    assert (result.exit_code, found[0]["trajectory"]) == (0, None)


def test_the_verdict_takes_the_threshold(oracle):
    half = stimulus("s", FIXED, grader("diff-empty"), **FIX)
    assert oracle(half, scoring={"threshold": 0.5}).exit_code == 0
    result = oracle(half, flags="")
    assert result.exit_code == 1
    assert "failed: diff-empty" in result.stdout


def test_what_cannot_be_checked_is_an_error_of_its_own(oracle):
    silent = {"golden_trajectory": {"inline": atif(agent("done"))}}
    cases = {
        "does not apply": stimulus("a", FIXED, golden_patch={"inline": PATCH}),
        "exited with 3: no": stimulus("b", FIXED, golden_command="echo no; exit 3"),
        "add a golden_trajectory": stimulus("c", grader("turn-count", max=1), **FIX),
        "no user step": stimulus("d", says("done") | {"turn": 0}, **silent),
        "split by turn": stimulus("e", grader("diff-empty") | {"turn": 0}, **TALK),
        "no graders": stimulus("f", **FIX),
        "outside": stimulus("g", FIXED, golden_patch={"path": "../fix.patch"}),
        "invalid ATIF": stimulus("h", FIXED, golden_trajectory={"inline": atif()}),
    }
    result = oracle(*cases.values(), stimulus("sound", FIXED, **FIX))
    *errors, sound = printed(result)
    for one, said in zip(errors, cases, strict=True):
        assert said in one["error"]
    assert (result.exit_code, sound["passed"]) == (1, True)


def test_the_negative_control(oracle):
    polite = grader("output-not-contains", substring="sorry")
    result = oracle(
        stimulus(
            "sound", FIXED, says("done"), FAST, polite | {"scope": "parent"}, **FIX, **METRICS
        ),
        stimulus("weak", FIXED, grader("file-not-exists", path="x"), **FIX),
        stimulus("errors", FAST),
        stimulus("turn", polite | {"turn": 0}),
        stimulus("scope", says("done") | {"scope": "parent"}),
        flags="--no-golden-input --output jsonl",
    )
    sound, weak, errors, *refused = printed(result)
    assert outcomes(sound) == ["fail", "fail", "fail", "pass"]
    assert sound["oracleBaseline"] == {"mode": "baseline", "ok": True}
    assert [one["gradeResult"]["passed"] for one in (sound, weak, errors)] == [True, False, False]
    assert [one["status"] for one in refused] == ["error"] * 2
    assert "passed: file-not-exists" in result.stderr
    assert result.exit_code == 1


def test_a_given_workspace_keeps_what_it_held(project, oracle):
    project.write("ws/mine.txt", "mine")
    flags = "--skip-grade --workspace ws --diff-output out/all.patch --output jsonl"
    [found] = printed(oracle(stimulus("s", FAST, **FIX, **METRICS), flags=flags))
    assert (found["gradeResult"], found["trajectory"]["output"]) == (None, PATCH)
    assert (project.path / "ws/mine.txt").read_text() == "mine"
    assert json.loads((project.path / "ws/out/m.json").read_text()) == {"speed": 9}
    patch = (project.path / "out/all.patch").read_text()
    assert "+a + b" in patch and "mine" not in patch


def test_keeping_a_workspace(oracle):
    [found] = printed(oracle(stimulus("s", FIXED, **FIX), flags="--keep-workspace --output jsonl"))
    assert Path(found["workspacePath"], "calc.py").read_text() == "a + b\n"
    shutil.rmtree(found["workspacePath"])


def test_atif_output(oracle):
    flags = "--skip-grade --output atif"
    assert printed(oracle(stimulus(**TALK), flags=flags)) == [TALK["golden_trajectory"]["inline"]]
    assert printed(oracle(stimulus(**FIX), flags=flags))[0]["steps"][0]["message"] == PATCH


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--stimulus plain", '"plain" has no golden'),
        ("--stimulus plan", 'did you mean "plain"'),
        ("--workspace ws", "takes one stimulus"),
        ("--output atif --stimulus a", "add --skip-grade"),
    ],
)
def test_refusals(oracle, flags, said):
    result = oracle(stimulus("a", **FIX), stimulus("b", **FIX), stimulus("plain"), flags=flags)
    assert result.exit_code == 1
    assert said in result.stderr
