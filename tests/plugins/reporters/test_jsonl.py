import contextlib
import io
import json

import pytest

from support.staged_run import failing, passing
from trialrun_reporter_jsonl import JsonlReporter


@pytest.mark.parametrize(
    ("status", "last"), [("completed", ["run-summary"]), ("failed", []), ("cancelled", [])]
)
def test_only_a_completed_run_ends_with_a_summary(staged, capsysbinary, status, last):
    staged.add({"é": [passing(), failing()]}).play(JsonlReporter(), status=status)
    lines = capsysbinary.readouterr().out.splitlines(keepends=True)
    assert lines[:2] == [event.record for event in staged.events]
    assert [json.loads(line)["type"] for line in lines[2:]] == last


def test_a_text_only_stdout_works(staged):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        staged.add({"é": [passing()]}).play(JsonlReporter())
    assert json.loads(out.getvalue().splitlines()[0])["stimulus"] == "é"
