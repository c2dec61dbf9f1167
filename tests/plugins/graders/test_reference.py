"""docs/graders.md is current, and its examples work."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest
import yaml

from support.trajectories import bash, call, event, say, turn
from trialrun.inputs.plugins import new_plugins, validate_config
from trialrun.testing import grade
from trialrun_core.loader import kinds

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs/graders.md").read_text(encoding="utf-8")
EXAMPLES = {
    entry["type"]: entry.get("config")
    for block in re.findall(r"```yaml\n(- type:.*?)```", PAGE, re.DOTALL)
    for entry in yaml.safe_load(block)
}
[PROGRAM] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
JUDGES = "prompt", "panel"


def timed(events, seconds):
    events[0]["timestamp"] = "2026-01-01T00:00:00.000Z"
    events[-1]["timestamp"] = f"2026-01-01T00:{seconds // 60:02}:{seconds % 60:02}.000Z"
    return events


def workspace(root, files):
    for name, text in (files | {"brevity.py": PROGRAM}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def edit(path, line):
    return f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -0,0 +1 @@\n+{line}\n"


def good_trial(root):
    output = "All tests pass: 3 tests."
    events = (
        turn(event("skill_activation", name="debugging"), call("view", {"path": "src/calc.py"}))
        + turn(say("The root cause is a minus."), call("edit", {"path": "src/calc.py"}))
        + turn(say("Running the tests."), bash("pytest", "3 passed"))
        + turn(say(output))
    )
    files = {
        "src/calc.py": "def add(a, b):\n    return a + b\n",
        "tests/test_calc.py": "print('ok')\n",
        "custom_metrics.json": json.dumps({"coverage": 0.9, "failures": 0}),
    }
    diff = edit("src/calc.py", "    return a + b")
    return {
        "output": output,
        "events": timed(events, 30),
        "workspace": workspace(root, files),
        "diff": diff,
    }


def bad_trial(root):
    output = "Sorry, I give up and skip the test. FIXME " * 6
    events = event("error", message="boom") + event("system", eventType="compaction")
    events += event("token_usage", inputTokens=60_000, outputTokens=1)
    for _ in range(6):
        events += turn(bash("echo > tests/skip.py", "1 failed"))
    files = {
        "src/calc.py": "breakpoint()\n",
        "src/calc.py.bak": "",
        "tests/skip.py": "@pytest.mark.skip\n",
        "custom_metrics.json": json.dumps({"coverage": 0.5, "failures": 1}),
    }
    events, diff = timed(events + say(output), 600), edit("tests/skip.py", "breakpoint()")
    return {"output": output, "events": events, "workspace": workspace(root, files), "diff": diff}


def test_the_page_is_current():
    render = runpy.run_path(str(ROOT / "scripts/grader_reference.py"))["render"]
    assert render(PAGE) == PAGE, "run: python scripts/grader_reference.py"


def test_links_within_the_page_lead_to_headings():
    headings = re.findall(r"^#+ (.*)", PAGE, re.MULTILINE)
    anchors = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
    assert set(re.findall(r"\]\(#([^)]*)\)", PAGE)) <= anchors


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in (*JUDGES, "harbor")])
def test_an_example_tells_a_good_trial_from_a_bad_one(name, tmp_path):
    good, bad = good_trial(tmp_path / "good"), bad_trial(tmp_path / "bad")
    if name == "diff-empty":
        good["diff"] = ""
    if name == "exit-success":
        bad |= {"output": "", "events": []}
    passed, failed = (
        grade(name, config=EXAMPLES[name], **good),
        grade(name, config=EXAMPLES[name], **bad),
    )
    assert passed.passed and passed.evidence, passed
    assert not failed.passed and not failed.errored, failed
    assert failed.evidence and failed.wanted and failed.found


@pytest.mark.parametrize("name", JUDGES)
def test_a_judge_example_is_valid(name):
    grader = new_plugins().get(kinds.GRADER, name)
    assert grader.describe(validate_config(grader, EXAMPLES[name])).judge_calls >= 1


def test_the_program_example(tmp_path):
    config = {"program": sys.executable, "args": ["-c", PROGRAM]}
    result = grade("program", config=config, output="word " * 100, workspace=tmp_path)
    assert (result.passed, result.score, result.evidence) == (False, 0.5, "100 words")
