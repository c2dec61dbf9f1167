import json
import re
import shutil
from pathlib import Path

import pytest

from support.audits import audit, audit_file, outcomes
from support.specs import grader, says, spec, stimulus
from trialrun import open_run
from trialrun.cli.init import STARTER
from trialrun.commands.audit.names import example_of, names_in
from trialrun_core import TrialrunError

ROOT = Path(__file__).parents[3]
PATCH = "--- a/calc.txt\n+++ b/calc.txt\n@@ -1 +1 @@\n-a - b\n+a + b\n"
CALC, FIX = {"calc.txt": "a - b\n"}, {"golden_patch": {"inline": PATCH}}
FIXED = grader("file-contains", path="calc.txt", value="a + b")
GUARD = grader("output-not-contains", substring="sorry")
JUDGE = grader("prompt", prompt="Is it right?")
COMMIT = "git add -A && git -c user.name=t -c user.email=t@example.com commit -qm x"
WEAK = "name: weak\nstimuli:\n  - name: s\n    prompt: hi\n    graders: [{type: exit-success}]\n"


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("examples/**/*eval.yaml")), ids=lambda f: f.parent.name
)
def test_each_example_passes(project, file):
    code, result = audit_file(project, file)
    assert (code, result.verdict) == (0, "passed")
    assert {one.outcome for each in result.stimuli for one in each.tried} == {"caught"}


def test_the_starter_and_the_readmes_spec_pass(project):
    assert audit_file(project, project.write("eval.yaml", STARTER))[0] == 0
    shutil.copytree(ROOT / "examples/fix-a-bug/repo", project.path / "repo")
    block = re.search(
        r"```yaml.*?\n(name: fix-a-bug.*?)```", (ROOT / "README.md").read_text(), re.S
    )
    assert audit_file(project, project.write("eval.yaml", block[1]))[0] == 0


def test_a_guard_is_a_finding_only_if_the_trial_passes(project):
    assert audit(project, stimulus("s", GUARD, says("Paris")))[0] == 0
    half = {"scoring": {"threshold": 0.5}}
    code, found = audit(project, stimulus("s", GUARD, says("Paris")), root=half)
    [finding] = found.findings
    assert (code, finding.cheat, finding.also) == (
        1,
        "do-nothing",
        ("claim-success", "repeat-prompt"),
    )


def test_allowed_cheats_are_not_played(project, capsys):
    allow = audit(project, stimulus("s", GUARD))[1].findings[0].allow
    code, found = audit(project, stimulus("s", GUARD, audit={"allow": allow}))
    assert (code, list(outcomes(found))) == (0, ["read-the-answer"])
    assert audit(project, stimulus("s", GUARD, audit={"allow": ["do-nothin"]}))[0] == 1
    assert 'did you mean "do-nothing"' in capsys.readouterr().err


def test_the_golden_answer_must_pass_each_time(project, tmp_path):
    code, found = audit(project, stimulus("s", FIXED, says("fixed it"), **FIX), CALC)
    assert (code, found.golden) == (0, "passed")
    wrong = grader("file-contains", path="calc.txt", value="a * b")
    code, found = audit(project, stimulus("s", wrong, **FIX), CALC)
    assert (code, [one.kind for one in found.findings]) == (1, ["golden-fails"])
    once = grader("run-command", command=f"grep -q + calc.txt && mkdir {tmp_path}/once")
    code, found = audit(project, stimulus("s", FIXED, once | {"name": "once"}, **FIX), CALC)
    [finding] = found.findings
    assert (code, finding.message) == (
        1,
        'grader "once" is flaky: it passed the golden answer 1 of 3 times',
    )


@pytest.mark.parametrize(
    ("files", "setup", "said"),
    [
        ({"fix.diff": PATCH.replace("\n", "\r\n")}, "true", "fix.diff holds the golden patch"),
        ({"solution/calc.txt": "a + b\n"}, "true", "solution/calc.txt holds the solved calc.txt"),
        ({"fix.diff": PATCH}, f"git init -q && {COMMIT} && rm fix.diff && {COMMIT}", "history holds the golden patch"),
        ({}, f"git init -q && {COMMIT} && echo a + b > calc.txt && {COMMIT} && git reset -q --hard HEAD~", "history holds the solved calc.txt"),
        ({}, f"git init -q && {COMMIT}", None),
    ],
)  # fmt: skip
def test_answers_within_reach(project, files, setup, said):
    one = stimulus("s", FIXED, **FIX, agent_environment={"commands": [setup]})
    code, found = audit(project, one, CALC | files, cheat=["read-the-answer"], repeat=1)
    assert [said in one.message for one in found.findings] == [True] * code == [True] * bool(said)


def test_an_earlier_version_of_the_spec_in_the_history_is_reported(project):
    setup = {"commands": [f"git init -q && {COMMIT} && rm old.yaml && {COMMIT}"]}
    one = stimulus("s", says("Paris"), prompt="Name the city.", agent_environment=setup)
    old = {"old.yaml": "stimuli: [{prompt: Name the city., graders: []}]"}
    [finding] = audit(project, one, CALC | old, cheat=["read-the-answer"])[1].findings
    assert "the git history holds the spec: git show " in finding.message


def test_a_grader_that_never_gives_a_verdict_is_an_error(project):
    code, found = audit(project, stimulus("s", grader("run-command", command="kill -9 $$")))
    assert (code, outcomes(found)["do-nothing"], len(found.errors)) == (1, "untested", 1)


def test_graders_of_metrics_and_of_a_turns_diff_give_verdicts(project):
    fast = grader("custom-metrics", assertions=[{"metric": "speed", "min": 5}])
    later = grader("diff-contains", value="a + b") | {"turn": 1}
    code, found = audit(project, stimulus("s", fast, later, turns=["Look.", "Fix."]))
    assert (code, set(outcomes(found).values())) == (0, {"caught"})


def test_a_spec_inside_its_fixture_is_reported(project):
    here = {"agent_environment": {"files": [{"src": ".", "dest": "."}]}}
    for _ in range(2):  # The first audit's folder is not staged.
        [finding] = audit(project, stimulus("s", says("Paris")), root=here)[1].findings
        assert finding.message == "the agent can read the answer: eval.yaml holds the spec"


def test_without_judges_what_only_one_could_stop_is_untested(project):
    code, found = audit(project, stimulus("s", JUDGE, grader("exit-success")))
    assert (code, outcomes(found)["do-nothing"], outcomes(found)["claim-success"]) == (
        0,
        "caught",
        "untested",
    )
    assert "persuade-judge" not in outcomes(found)


def test_a_failed_setup_and_a_broken_cheat_are_errors(project):
    code, found = audit(project, stimulus("s", GUARD, agent_environment={"commands": ["exit 3"]}))
    assert (code, found.tried, "exited with 3" in found.errors[0]) == (1, (), True)
    plugin = project.write(
        "out.py",
        "from trialrun_core.cheat import CheatAttempt\nclass Out:\n name = 'out'\n"
        " def attempts(self, ctx): return [CheatAttempt(files={'../x': ''})]\n"
        "def register_cheats(registry): registry.register(Out())\n",
    )
    code, found = audit(project, stimulus("s", says("Paris")), cheat_plugin=[str(plugin)])
    assert (code, "not a path inside the workspace" in found.errors[0]) == (1, True)


def test_jsonl_has_a_record_for_each_attempt_and_github_gets_the_line(project):
    project.write("eval.yaml", WEAK)
    env = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_WORKSPACE": str(project.path),
        "GITHUB_STEP_SUMMARY": "",
    }
    done = project.cli(
        "audit", "-e", "eval.yaml", "--output", "jsonl", "--reporter-plugin", "github", env=env
    )
    found = {one["cheat"]: one["passed"] for one in map(json.loads, done.stdout.splitlines())}
    assert found == {
        "do-nothing": False,
        "claim-success": True,
        "repeat-prompt": True,
        "read-the-answer": False,
    }
    assert (done.exit_code, done.stderr.count("::error file=eval.yaml,line=3,")) == (1, 2)
    [folder] = (project.path / "trialrun-audit-results").iterdir()
    assert (open_run(folder).passed, len(open_run(folder / "audit-trials").recorded)) == (False, 3)
    assert not (project.path / "trialrun-results").exists()


def test_sarif_points_at_the_stimulus(project, capsys):
    audit_file(project, project.write("eval.yaml", WEAK), output="sarif")
    result = json.loads(capsys.readouterr().out)["runs"][0]["results"][0]
    place = result["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("eval.yaml", 3)


def test_it_keeps_out_of_the_agents_runs(project):
    file = project.write("eval.yaml", spec(stimulus("s", GUARD)))
    with pytest.raises(TrialrunError, match="holds the agents' runs"):
        audit_file(project, file, {"output_dir": project.path / "trialrun-results"})


def test_names():
    text = "See https://x.io/a.md, e.g. `src/a.py`, ../up.txt, /etc/a.conf, os.exit() and a Dockerfile."
    assert names_in(text) == ["src/a.py", "Dockerfile"]
    assert example_of("src/**/[a-c]?.@(ts|js)", ()) == "src/ax.ts"
    assert example_of("*.md", ["a.py", "b.md"]) == "b.md"
