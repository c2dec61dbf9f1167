"""output-*, transcript-*, diff-*, completed and assistant-contains-tool-output."""

import pytest

from support.trajectories import bash, call, event, say, turn
from trialrun.testing import grade

OUTPUT = "Deployed to westus.\nCost: $4.20 at the Café"
DIFF = (
    "diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n import os\n-OLD\n+NEW\n"
    "diff --git a/b.py b/b.py\n--- a/b.py\n+++ b/b.py\n@@ -0,0 +1 @@\n+print(1)  # TODO\n"
)


@pytest.mark.parametrize(
    ("grader", "config", "passed"),
    [
        ("output-contains", {"substring": "CAFÉ"}, True),
        ("output-contains", {"substring": "CAFÉ", "case_sensitive": True}, False),
        ("output-contains", {"substring": "west.s"}, False),
        ("output-contains", {"substring": "nowhere", "value": "$4.20"}, True),
        ("output-contains", {"substring": "westus", "negate": True}, False),
        ("output-not-contains", {"substring": "WESTUS"}, False),
        ("output-not-contains", {"substring": "eastus"}, True),
        ("output-not-contains", {"substring": "westus", "negate": False}, True),
        ("output-matches", {"pattern": "^Cost"}, False),
        ("output-matches", {"pattern": "(?im)^cost"}, True),
        ("output-not-matches", {"pattern": r"\$\d"}, False),
        ("output-not-matches", {"pattern": "deployed"}, True),
    ],
)
def test_output(grader, config, passed):
    result = grade(grader, config=config, output=OUTPUT)
    assert (result.passed, result.score) == (passed, float(passed))
    assert result.label == ("correct" if passed else "incorrect")


def test_a_miss_shows_the_nearest_text_of_a_long_output():
    output = "filler line\n" * 500 + "It was deployed to eastus.\n" + "more filler\n" * 500
    for grader, config in [
        ("output-contains", {"substring": "deployed to westus"}),
        ("output-matches", {"pattern": r"Deployed to \w+"}),
    ]:
        result = grade(grader, config=config, output=output)
        assert result.found.startswith("It was deployed to eastus.")
        assert len(result.found) < 300


def test_an_unwanted_hit_is_shown_in_its_line():
    result = grade(
        "output-not-matches", config={"pattern": "sorry"}, output="é\n" * 999 + "I am sorry."
    )
    assert result.evidence == "The output matches /sorry/."
    assert (result.wanted, result.found) == ("no match for /sorry/ in the output", "I am sorry.")


def test_empty_output_passes_only_the_negative_forms():
    assert grade("output-not-contains", config={"substring": "a"}).passed
    assert grade("output-contains", config={"substring": "a"}).found == "(empty)"


CHAT = (
    event("user_message", content="please")
    + event("reasoning", content="pondering")
    + say("Let me look.")
    + bash("ls", "from-tool")
    + say("Three files.", agent="explore")
    + say("All fixed.")
)


@pytest.mark.parametrize(
    ("grader", "config", "passed"),
    [
        ("transcript-contains", {"substring": "let me LOOK"}, True),
        ("transcript-contains", {"substring": "three files"}, True),
        ("transcript-matches", {"pattern": "please|pondering|from-tool"}, False),
        ("transcript-matches", {"pattern": r"^All fixed\.$"}, True),
        ("transcript-matches", {"pattern": "(?s)look.*fixed"}, False),
        ("transcript-not-contains", {"substring": "look"}, False),
        ("transcript-not-matches", {"pattern": "LOOK"}, True),
    ],
)
def test_transcript(grader, config, passed):
    assert grade(grader, config=config, events=CHAT).passed is passed


def test_transcript_names_the_closest_message():
    result = grade("transcript-contains", config={"substring": "let me see"}, events=CHAT)
    assert result.found == "message 1: Let me look."


def test_a_negative_transcript_check_needs_a_message():
    result = grade("transcript-not-contains", config={"substring": "x"}, events=bash("ls"))
    assert (result.passed, result.errored, result.found) == (False, False, "no assistant messages")


@pytest.mark.parametrize(
    ("grader", "config", "passed"),
    [
        ("diff-contains", {"value": "import os"}, True),
        ("diff-contains", {"value": "-OLD"}, True),
        ("diff-contains", {"value": "new"}, False),
        ("diff-contains", {"pattern": r"(?m)^\+NEW$"}, True),
        ("diff-contains", {"value": "NEW", "negate": True}, False),
        ("diff-not-contains", {"value": "b/c.py"}, True),
        ("diff-not-contains", {"value": "NEW", "negate": False}, False),
        ("diff-empty", {}, False),
    ],
)
def test_diff(grader, config, passed):
    assert grade(grader, config=config, diff=DIFF).passed is passed


def test_diff_failures_name_the_files():
    assert grade("diff-empty", diff=DIFF).found == "2 files changed: a.py, b.py"
    assert grade("diff-empty", diff=" \n").passed
    assert grade("diff-contains", config={"value": "x"}, diff="").found == "nothing changed"
    result = grade("diff-not-contains", config={"value": "TODO"}, diff=DIFF)
    assert result.found == "b.py: +print(1)  # TODO"


def test_a_regex_on_a_huge_diff_is_an_error_and_a_value_is_not():
    diff = "+é\n" * (3 << 20)
    result = grade("diff-not-contains", config={"pattern": "x"}, diff=diff)
    assert result.errored and "10 MiB" in result.evidence
    assert grade("diff-not-contains", config={"value": "x"}, diff=diff).passed


@pytest.mark.parametrize(
    ("output", "events", "failed"),
    [
        ("done", turn(bash("false", success=False)), []),
        ("", turn(), ["has-output"]),
        ("done", turn(event("error", message="boom")), ["no-errors"]),
        ("done", say("done"), ["turn-completed"]),
    ],
)
def test_completed(output, events, failed):
    result = grade("completed", output=output, events=events)
    assert [detail.name for detail in result.details if not detail.passed] == failed
    assert result.score == (0 if failed else 1)
    assert grade("exit-success", output=output, events=events).passed is bool(output)


def test_completed_quotes_the_errors():
    result = grade("completed", output="x", events=turn(event("error", message="boom")))
    assert (result.wanted, result.found) == ("no errors", "1 error: boom")


ECHO = (
    say("Now patching.")
    + call("cloud.list", result={"groups": ["rg-7f"], "cost": 2.0})
    + call("edit", result="patching done")
    + bash("test", "1 failed")
    + bash("test", "12 passed")
    + say("In rg-7f, 12 passed.")
)


@pytest.mark.parametrize(
    ("tool", "pattern", "passed"),
    [
        ("cloud", r'\["(rg-\w+)"\],"cost":2}', True),
        ("clou", "rg-7f", False),
        ("ba.h", "passed", False),
        ("bash", r"\d+ \w+", True),
        ("bash", r"\d+ failed", False),
        ("bash", "(x)?passed", False),
        ("edit", "patching", False),
    ],
)
def test_tool_output_must_be_repeated_later(tool, pattern, passed):
    config = {"tools": [tool], "pattern": pattern}
    result = grade("assistant-contains-tool-output", config=config, events=ECHO)
    assert (result.passed, result.errored) == (passed, False)


def test_a_nameless_result_belongs_to_its_call():
    events = event("tool_call", toolName="bash", toolCallId="1")
    events += event("tool_result", toolCallId="1", result="id=42") + say("It is 42.")
    config = {"tools": ["bash"], "pattern": r"id=(\d+)"}
    assert grade("assistant-contains-tool-output", config=config, events=events).passed
