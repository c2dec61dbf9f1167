"""run-command and program."""

import json
import sys

import pytest

from support.trajectories import bash
from trialrun.testing import grade


@pytest.fixture
def run(tmp_path):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/inner.txt").write_text("x")
    return lambda command, **config: grade(
        "run-command", config={"command": command, **config}, workspace=tmp_path
    )


@pytest.fixture
def python(tmp_path):
    def program(code, config=(), **trial):
        config = {"program": sys.executable, "args": ["-c", code], **dict(config)}
        return grade("program", config=config, workspace=tmp_path, **trial)

    return program


@pytest.mark.parametrize(
    ("command", "config", "score"),
    [
        ("test -d pkg", {}, 1),
        ("exit 3", {}, 0),
        ("exit 3", {"expected_exit_code": 3}, 1),
        ("no-such-command", {}, 0),
        ("test -f inner.txt", {"sub_path": "pkg/../pkg"}, 1),
        ("echo $MODE", {"env": {"MODE": "ci"}, "stdout_contains": "ci"}, 1),
        ("echo", {"args": ["$HOME;"], "stdout_contains": "$HOME;"}, 1),
        ("echo a b", {"stdout_contains": ["a", "b", "B"]}, 0.75),
        ("echo a >&2", {"stdout_contains": "a", "stderr_contains": "a"}, 2 / 3),
        ("echo ok", {"stdout_matches": "^ok$"}, 0.5),
        (r"printf 'a\r\nb'", {"stdout_matches": [r"^a\nb$"], "stdout_not_matches": r"\r"}, 1),
        ("echo hi; exit 1", {"stdout_not_matches": "hi"}, 0),
        ("cat", {}, 1),
    ],
)
def test_the_score_is_the_share_of_checks(run, command, config, score):
    result = run(command, **config)
    assert (result.passed, result.score, result.errored) == (score == 1, score, False)


def test_details_are_named_by_key_and_index(run):
    result = run("echo a", stdout_contains=["a"], stdout_not_matches="b")
    names = ["exit-code", "stdout-contains[0]", "stdout-not-matches"]
    assert [detail.name for detail in result.details] == names


def test_a_failure_shows_the_exit_code_and_the_end_of_the_output(run):
    result = run("echo WARN; seq 50000; echo broken >&2; exit 2", stdout_not_matches="WARN")
    assert "It exited with 2, not 0. Its stdout matches /WARN/." in result.evidence
    assert result.wanted == "exit code 0; no match for /WARN/ in stdout"
    assert result.found.startswith("matched: WARN")
    assert result.found.endswith("49999\n50000\nstderr:\nbroken")
    assert len(result.to_json()) < 5000


@pytest.mark.parametrize(
    ("command", "config", "message"),
    [
        ("sleep 60", {"timeout": "200ms"}, "timed out after 200ms"),
        ("yes", {}, "limit of 1 MiB"),
        ("kill -9 $$", {"expected_exit_code": -9}, "ended by signal 9"),
        ("no-such-command", {"args": []}, "cannot start `no-such-command`"),
        ("true", {"sub_path": "none"}, "not a folder"),
        ("true", {"sub_path": ".."}, "outside the workspace"),
        ("true", {"sub_path": "/"}, "outside the workspace"),
    ],
)
def test_a_command_that_does_not_reach_its_end_is_an_error(run, command, config, message):
    result = run(command, **config)
    assert result.errored and not result.passed and message in result.evidence


def test_sub_path_may_not_be_a_link_out(run, tmp_path):
    (tmp_path / "up").symlink_to(tmp_path.parent)
    assert "leads out of the workspace" in run("true", sub_path="up").evidence


RESULT = {"name": "own", "kind": "code", "passed": True, "score": 0.75, "evidence": "fine"}


def printing(document):
    return f"print({json.dumps(document)!r})"


def test_program_answers_by_exit_code(python):
    assert python("import sys; sys.stdin.read(); print(); print('log', file=sys.stderr)").passed
    result = python(printing(RESULT) + "; raise SystemExit('why')")
    assert (result.passed, result.score, result.errored) == (False, 0, False)
    assert result.found.startswith("exit code 1") and result.found.endswith("stderr:\nwhy")


def test_a_program_result_is_used_but_cannot_set_what_the_spec_does(python):
    result = python(printing(RESULT | {"label": "x", "metadata": {"a": 1}, "required": True}))
    assert (result.passed, result.score, result.evidence) == (True, 0.75, "fine")
    assert (result.label, result.metadata, result.required) == ("x", {"a": 1}, None)
    assert result.name.startswith("program ")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print('fine')", "not JSON"),
        (printing(RESULT) + ";" + printing(RESULT), "not JSON"),
        (printing([RESULT]), "not a JSON object"),
        (printing({"passed": True, "score": 1}), "lacks name, kind, evidence"),
        (printing(RESULT | {"score": 1.5}), "score:"),
        (printing(RESULT | {"passed": "false"}), "passed:"),
        (printing(RESULT | {"kind": "guess"}), "kind:"),
        (printing(RESULT | {"status": "error"}), "fine"),
        ("print('x' * 2_000_000)", "1 MiB"),
    ],
)
def test_a_program_without_a_verdict_is_an_error(python, code, message):
    result = python(code)
    assert result.errored and not result.passed and message in result.evidence


def test_program_input_and_environment(python, tmp_path, monkeypatch):
    monkeypatch.setenv("EVALUATE_ASSETS", "inherited")
    (tmp_path / "pkg").mkdir()
    code = """
import json, os
given = json.load(open(os.environ["EVALUATE_GRADER_INPUT"]))
given["env"], given["cwd"] = dict(os.environ), os.getcwd()
json.dump(given, open("seen.json", "w"))
"""
    result = python(
        code,
        {"sub_path": "pkg", "env": {"LEVEL": "level-three"}},
        output="answer",
        events=bash("ls"),
        diff="+new\n",
        stimulus={"name": "task", "golden_patch": {"inline": "+gold\n"}},
    )
    seen = json.loads((tmp_path / "pkg/seen.json").read_text())
    trajectory, env = seen["trajectory"], seen["env"]
    assert (trajectory["output"], trajectory["diff"]) == ("answer", "+new\n")
    assert trajectory["events"][0]["data"]["toolName"] == "bash"
    assert trajectory["metrics"]["toolCallCount"] == 1
    assert (seen["stimulus"]["name"], seen["goldenPatch"]) == ("task", "+gold\n")
    assert seen["config"].keys() == {"program", "args", "sub_path", "env"}
    assert (env["EVALUATE_WORKSPACE"], env["LEVEL"]) == (str(tmp_path), "level-three")
    assert "EVALUATE_ASSETS" not in env
    assert not env["EVALUATE_GRADER_INPUT"].startswith(str(tmp_path))
    assert result.passed and "level-three" not in str(result.metadata)


def test_program_with_a_shell(tmp_path):
    config = {"program": "true &&", "args": ["exit", "3"]}
    assert grade("program", config=config, workspace=tmp_path).errored
    result = grade("program", config=config | {"shell": True}, workspace=tmp_path)
    assert (result.errored, result.metadata["exit_code"]) == (False, 3)
