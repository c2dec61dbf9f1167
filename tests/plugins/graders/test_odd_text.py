"""Text that looks equal and is not, and names that are not UTF-8."""

import os
import sys

import pytest

from support.specs import grader, only_trial, run, shell, spec, stimulus
from trialrun.testing import grade
from trialrun_core import AssistantMessage, SkillActivation, ToolCall, ToolResult
from trialrun_grading.lookalike import lookalike

COMPOSED, DECOMPOSED = "caf\xe9", "cafe\u0301"


@pytest.mark.parametrize(
    ("wanted", "text", "named"),
    [
        (COMPOSED, f"\xfc\n\xf1 {DECOMPOSED} \u4e2d", ["NFC", "U+0301", "U+00E9"]),
        (DECOMPOSED, COMPOSED, ["NFC", "U+00E9", "U+0301"]),
        ("\ud55c", "\u1112\u1161\u11ab", ["NFC", "U+1112", "U+D55C"]),
        ("a b", "x a\xa0b", ["U+00A0"]),
        ("secret", "sec\u200bret", ["U+200B"]),
        ("\ufeffword", "word", ["U+FEFF"]),
        ("a\nb", "x\r\na\r\nb", ["U+000D"]),
        ("2 passed", "2 \x1b[32mpassed", ["U+001B"]),
    ],
)
def test_the_code_points_that_differ_are_named_and_no_others(wanted, text, named):
    why = lookalike(wanted, text)
    assert all(one in why for one in named)
    assert not any(one in why for one in ("U+00FC", "U+00F1", "U+4E2D"))


def test_text_that_looks_different_gets_no_note():
    assert lookalike("cafe", DECOMPOSED) == lookalike("\u200b", "anything") == ""


@pytest.mark.parametrize(
    ("kind", "config", "passed"),
    [
        ("output-contains", {"substring": COMPOSED.upper()}, False),
        ("output-not-contains", {"substring": COMPOSED}, True),
        ("output-matches", {"pattern": r"^caf\u00e9$"}, False),
        ("output-not-matches", {"pattern": COMPOSED}, True),
        ("transcript-not-contains", {"substring": COMPOSED}, True),
        ("diff-not-contains", {"value": COMPOSED}, True),
        ("file-contains", {"path": "*.json", "value": COMPOSED}, False),
        ("file-not-matches", {"path": "*.json", "pattern": COMPOSED}, True),
        ("run-command", {"command": "cat *.json", "stdout_contains": COMPOSED}, False),
        ("tool-calls", {"disallowed": [{"name": "sh", "command": COMPOSED}]}, True),
        ("skill-invocation", {"required": [COMPOSED]}, False),
        ("skill-invocation", {"disallowed": [COMPOSED]}, True),
        ("assistant-contains-tool-output", {"tools": ["sh"], "pattern": ".+"}, False),
        ("custom-metrics", {"assertions": [{"metric": "a", "equals": COMPOSED}]}, False),
        ("file-exists", {"path": f"{COMPOSED}/*.txt"}, False),
        ("file-not-exists", {"path": f"{COMPOSED}/a.txt"}, True),
    ],
)
def test_every_grader_stays_exact_and_says_why(project, kind, config, passed):
    project.write("custom_metrics.json", {"a": DECOMPOSED})
    project.write(f"{DECOMPOSED}/a.txt", "")
    events = [
        ToolCall(tool_name="sh", arguments={"command": DECOMPOSED}),
        ToolResult(result=COMPOSED),
        SkillActivation(name=DECOMPOSED),
        AssistantMessage(content=DECOMPOSED),
    ]
    result = grade(kind, config=config, events=events, diff=DECOMPOSED, workspace=project.path)
    assert (result.passed, result.errored) == (passed, False)
    assert "NFC" in result.evidence and "U+0301" in result.evidence


def test_a_changed_path_that_only_looks_disallowed_is_pointed_out(project):
    guard = stimulus("s", grader("files-changed", disallowed=[f"{COMPOSED}*"]))
    trial = only_trial(run(project, spec(guard, executor=shell(f"touch {DECOMPOSED}"))))
    assert trial.passed and "U+0301" in trial.grade.details[0].evidence


@pytest.mark.skipif(sys.platform == "darwin", reason="its file system refuses such names")
def test_a_name_that_is_not_utf8_is_graded(project):
    graders = grader("file-contains", path="caf*", value="hi"), grader("file-exists", path="none")
    agent = shell(r"echo hi > $(printf 'caf\351')")
    found, missed = only_trial(
        run(project, spec(stimulus("s", *graders), executor=agent))
    ).grade.details
    assert found.passed and "caf\ufffd" in found.evidence
    assert not missed.errored and "caf\ufffd" in missed.found


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--output-dir", os.fsdecode(b"o\xff"), r"o\xff, is not UTF-8"),
        ("--param", os.fsdecode(b"A=\xff"), "A=…, is not UTF-8"),
        ("--workspace", "loop", "loop"),
    ],
)
def test_an_odd_argument_gets_one_line(project, flag, value, cause):
    project.write("eval.yaml", spec())
    (project.path / "loop").symlink_to("loop")
    done = project.cli("eval", "-e", "eval.yaml", flag, value)
    [line] = done.stderr.splitlines()
    assert done.exit_code == 1 and cause in line
