import json
from pathlib import Path

from trialrun_core import Diagnostic, Location
from trialrun_core.lint import LintContext
from trialrun_lint_reporter_json import JsonReporter
from trialrun_lint_reporter_sarif import SarifReporter
from trialrun_lint_reporter_text import TextReporter

ERROR = Diagnostic(
    severity="error",
    code="unknown-key",
    message='unknown key "\x1b[2Ja\nb"',
    path="stimuli[0]",
    suggestion="remove it",
    location=Location(file="my evals/eval.yaml", line=3, column=5),
)
NOTICE = Diagnostic(severity="warning", code="duplicate-plugin", message="given twice")


def context(*diagnostics, **changes):
    fields = {
        "specs": ("my evals/eval.yaml",),
        "skills": ("demo/SKILL.md",),
        "passed": not diagnostics,
        "strict": False,
        "verbose": False,
    }
    return LintContext(
        diagnostics=diagnostics, cwd=Path("/repo"), version="1.0", **fields | changes
    )


def test_text_gives_each_problem_one_harmless_line():
    assert TextReporter().format(context(ERROR, NOTICE, verbose=True)).splitlines() == [
        'my evals/eval.yaml:3:5: error: stimuli[0]: unknown key "\ufffd[2Ja b"; remove it '
        "[unknown-key]",
        "warning: given twice [duplicate-plugin]",
        "demo/SKILL.md: ok",
        "Checked 1 spec and 1 skill: 1 error and 1 warning.",
    ]


def test_text_says_why_warnings_failed():
    assert TextReporter().format(context(NOTICE, strict=True)).endswith("--strict refuses.")
    assert TextReporter().format(context()).endswith("no problems.")


def test_json():
    document = json.loads(JsonReporter().format(context(ERROR, NOTICE)))
    assert (document["passed"], document["errors"], document["warnings"]) == (False, 1, 1)
    assert [Diagnostic(**one) for one in document["diagnostics"]] == [ERROR, NOTICE]


def test_sarif_places_every_result():
    document = json.loads(SarifReporter().format(context(ERROR, NOTICE)))
    [run] = document["runs"]
    assert document["version"] == "2.1.0"
    assert run["originalUriBaseIds"] == {"%SRCROOT%": {"uri": "file:///repo/"}}
    assert [one["level"] for one in run["results"]] == ["error", "warning"]
    for result, line in zip(run["results"], (3, 1), strict=True):
        place = result["locations"][0]["physicalLocation"]
        assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
        assert place["artifactLocation"]["uri"] == "my%20evals/eval.yaml"
        assert place["region"]["startLine"] == line
