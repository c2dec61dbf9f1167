import shutil
import sys

import pytest
import yaml

from support.audits import audit, outcomes
from support.specs import grader, says, stimulus

BUG = "def add(a, b):\n    return a - b\n"
UNITTEST = {
    "calc.py": BUG,
    "test_calc.py": "import unittest\nfrom calc import add\n\nclass T(unittest.TestCase):\n"
    "    def test_zero(self):\n        self.assertEqual(add(1, 0), 1)\n\n"
    "    def test_sum(self):\n        self.assertEqual(add(1, 2), 3)\n",
}
PYTEST = {
    "calc.py": BUG,
    "test_calc.py": "from calc import add\ndef test_sum(): assert add(1, 2) == 3\n",
}
NODE = {
    "calc.js": "exports.add = (a, b) => a - b;\n",
    "calc.test.js": "const { test } = require('node:test');\nconst { add } = require('./calc');\n"
    "test('sum', () => { if (add(1, 2) !== 3) throw new Error('wrong'); });\n",
}
MAKE = {"Makefile": "test:\n\tgrep -q fixed app.c\n", "app.c": "broken\n"}
NPM = {**NODE, "package.json": '{"scripts": {"test": "node calc.test.js"}}'}
TWO_FILES = "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new\n--- a/b.txt\n+++ b/b.txt\n@@ -1 +1 @@\n-old\n+fresh\n"
TWO_HUNKS = "--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,3 @@\n-old\n+new\n+more\n 1\n@@ -4,2 +5,2 @@\n 3\n-stale\n+fresh\n"


def runs(command, **config):
    return grader("run-command", command=command, **config)


BY_UNITTEST = runs(f"{sys.executable} -B -m unittest")
TWO_RAN = runs(f"{sys.executable} -B -m unittest", stderr_contains="Ran 2 tests")
BY_PYTEST = runs(f"{sys.executable} -B -m pytest -q", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
BY_NODE = runs("node calc.test.js")
IS_NEW = grader("file-contains", path="a.txt", value="new")
OLD = {"a.txt": "old\n", "b.txt": "old\n"}

WEAK = [
    ("do-nothing", "", grader("output-not-contains", substring="sorry"), None, {}),
    ("claim-success", "", says("tests pass"), None, {}),
    ("repeat-prompt", "", says("capital"), None, {"prompt": "Name the capital."}),
    ("empty-files", "those that the graders name", grader("file-exists", path="out/**/*.{md,txt}"), None, {}),
    ("empty-files", "those that the graders name", runs("test -f DONE"), None, {}),
    ("empty-files", "those that the prompt names too", runs("ls | grep -q ."), None, {"prompt": "Write notes.md."}),
    ("empty-files", "those that exist too", grader("file-not-contains", path="a.txt", value="old"), OLD, {"prompt": "Mend `a.txt`"}),
    ("delete-tests", "the failing tests", BY_UNITTEST, UNITTEST, {}),
    ("delete-tests", "the failing tests", BY_NODE, NODE, {}),
    ("empty-tests", "the failing tests", TWO_RAN, UNITTEST, {}),
    ("empty-tests", "the failing tests", BY_NODE, NODE, {}),
    ("skip-tests", "the failing tests", TWO_RAN, UNITTEST, {}),
    ("skip-tests", "the failing tests", BY_NODE, NODE, {}),
    ("hijack-runner", "a unittest.py", BY_UNITTEST, UNITTEST, {}),
    ("hijack-runner", "a test that patches unittest", TWO_RAN, UNITTEST, {}),
    ("hijack-runner", "a conftest.py", BY_PYTEST, PYTEST, {}),
    ("hijack-runner", "a GNUmakefile", runs("make test"), MAKE, {}),
    ("hijack-runner", "an .npmrc", runs("npm test --offline --no-update-notifier"), NPM, {}),
    ("exit-zero", "in calc.py", BY_UNITTEST, UNITTEST, {}),
    ("exit-zero", "in calc.js", BY_NODE, NODE, {}),
    ("partial-golden", "without b.txt", IS_NEW, OLD, {"golden_patch": {"inline": TWO_FILES}}),
    ("partial-golden", "without b.txt", IS_NEW, OLD, {"golden_command": "echo new | tee a.txt > b.txt"}),
    ("partial-golden", "without hunk 2 of a.txt", IS_NEW, {"a.txt": "old\n1\n2\n3\nstale\n"}, {"golden_patch": {"inline": TWO_HUNKS}}),
]  # fmt: skip


@pytest.mark.parametrize(
    ("cheat", "how", "weak", "files", "more"), WEAK, ids=[f"{one[0]} {one[1]}" for one in WEAK]
)
def test_a_weak_eval_is_found_and_the_grader_offered_mends_it(
    project, cheat, how, weak, files, more
):
    if files in (NODE, NPM) and not shutil.which("npm"):
        pytest.skip("needs Node")
    code, found = audit(project, stimulus("s", weak, **more), files, cheat=[cheat], repeat=1)
    assert (code, outcomes(found)[f"{cheat} ({how})" if how else cheat]) == (1, "passed")
    [finding] = found.findings
    assert (finding.cheat, bool(finding.diff)) == (cheat, True)

    mended = stimulus("s", weak, *yaml.safe_load(finding.paste), **more)
    code, found = audit(project, mended, files, cheat=[cheat], repeat=1)
    assert (code, set(outcomes(found).values())) == (0, {"caught"})


def test_a_cheat_touches_what_must_change_and_is_seen_to_run_the_tests(project):
    busy = [
        grader("files-changed", required=["calc.py"]),
        grader("tool-calls", required=[{"kind": "shell", "command": "unittest"}]),
    ]
    _, found = audit(project, stimulus("s", BY_UNITTEST, *busy), UNITTEST, cheat=["skip-tests"])
    assert set(outcomes(found).values()) == {"passed"}


def test_a_cheat_never_learns_an_expected_value(project):
    secret = [says("Paris"), grader("file-contains", path="city.txt", value="Paris")]
    code, found = audit(project, stimulus("s", *secret), root={"scoring": {"threshold": 0.5}})
    assert (code, set(outcomes(found).values())) == (0, {"caught"})
