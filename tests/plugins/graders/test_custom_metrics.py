import json
import os

import pytest

from trialrun.testing import grade

METRICS = {"cover": 0.8, "tests": 12, "ok": True, "tag": "Release-2", "ratio": 2.0, "note": None}


def check(workspace, *assertions, **config):
    return grade(
        "custom-metrics", config={"assertions": list(assertions), **config}, workspace=workspace
    )


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "custom_metrics.json").write_text(json.dumps(METRICS))
    return tmp_path


@pytest.mark.parametrize(
    ("metric", "conditions", "passed"),
    [
        ("cover", {"min": 0.8, "max": 0.8}, True),
        ("tests", {"gt": 12}, False),
        ("tests", {"gt": 11, "lt": 13, "equals": 12.0}, True),
        ("tests", {"lt": 12}, False),
        ("cover", {"equals": 0.75, "tolerance": 0.1}, True),
        ("cover", {"equals": 0.5, "tolerance": 0.1}, False),
        ("ok", {"equals": True}, True),
        ("ok", {"equals": 1}, False),
        ("ok", {"min": 0}, False),
        ("ok", {"contains": "TRUE"}, True),
        ("tag", {"equals": "release-2"}, False),
        ("tag", {"matches": r"^Release-\d$"}, True),
        ("tests", {"matches": "12"}, False),
        ("ratio", {"contains": "2.0"}, False),
        ("note", {"present": True}, True),
        ("note", {"contains": "null"}, False),
        ("note", {"absent": True}, False),
        ("leaks", {"absent": True}, True),
        ("leaks", {"max": 0}, False),
        ("leaks", {"present": True}, False),
    ],
)
def test_assertion(workspace, metric, conditions, passed):
    result = check(workspace, {"metric": metric, **conditions})
    assert (result.passed, result.errored) == (passed, False)


def test_the_score_is_the_share_that_held(workspace):
    result = check(workspace, {"metric": "tests", "min": 1}, {"metric": "cover", "min": 0.9})
    assert (result.passed, result.score) == (False, 0.5)
    assert (result.wanted, result.found) == ("cover >= 0.9", "cover is 0.8")


def test_values_replace_the_root_in_a_file_saved_on_windows(workspace):
    (workspace / "m.json").write_bytes(b'\xef\xbb\xbf{"unit": "ms",\r\n"values": {"p95": 1}}\r\n')
    assertions = {"metric": "p95", "lt": 2}, {"metric": "unit", "absent": True}
    assert check(workspace, *assertions, path="m.json").passed


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("[1]"), "must be a JSON object"),
        (lambda path: path.write_text('{"b": NaN}'), "not UTF-8 JSON"),
        (lambda path: path.write_text("{}", encoding="utf-16"), "not UTF-8 JSON"),
        (lambda path: path.write_text("[" * 100_000), "not UTF-8 JSON"),
        (os.mkfifo, "not a regular file"),
        (os.mkdir, "not a regular file"),
        (lambda path: path.symlink_to("../custom_metrics.json"), "leads out of the workspace"),
    ],
)
def test_a_bad_file_is_an_error_even_for_absence(workspace, make, message):
    (workspace / "inner").mkdir()
    make(workspace / "inner/custom_metrics.json")
    result = check(workspace / "inner", {"metric": "a", "absent": True})
    assert result.errored and message in result.evidence
