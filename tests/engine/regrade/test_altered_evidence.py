"""Evidence that was redacted, cut or left out never gives a false pass."""

import pytest

from support.documents import jsonl, outcomes, printed, record
from support.specs import emit, grader, run, says, shell, spec, stimulus

SECRET = "s3cret-value-123"


@pytest.fixture
def trial(project):
    """Runs an agent once. Its `again` grades the folder with other graders."""

    class Trial:
        def run(self, command, *graders, **keys):
            self.keys = keys
            document = spec(stimulus("s", *graders, **keys), executor=shell(command))
            self.folder = run(project, document).run_dir

        def again(self, *graders, env=None, flags=(), **keys):
            project.write("eval.yaml", spec(stimulus("s", *graders, **self.keys | keys)))
            arguments = "--run-dir", self.folder, "--output", "jsonl", *flags
            result = project.cli("grade", *arguments, env=env)
            assert SECRET not in result.output
            [found] = printed(result)
            assert (result.exit_code == 0) == found["passed"]
            return outcomes(found)

    return Trial()


def leak_checks(pattern):
    return [
        grader("output-not-matches", pattern=pattern),
        grader("tool-calls", disallowed=[{"name": "bash", "command": pattern}]),
        grader("diff-not-contains", value=pattern),
        grader("file-not-matches", path="leak.txt", pattern=pattern),
    ]


@pytest.fixture
def leaked(trial, monkeypatch):
    call = emit("tool_call", toolName="bash", toolCallId="1", arguments={"command": SECRET})
    with monkeypatch.context() as patch:
        patch.setenv("API_KEY", SECRET)
        trial.run(call + 'echo "$API_KEY" | tee leak.txt', *leak_checks("cret-va"))
    return trial


def test_a_secret_that_is_still_set_is_put_back(leaked):
    assert leaked.again(*leak_checks("et-value"), env={"API_KEY": SECRET}) == ["fail"] * 4


@pytest.mark.parametrize("env", [{}, {"API_KEY": "r0tated-value-456"}])
def test_without_it_only_unchanged_graders_have_a_result(leaked, env):
    graders = *leak_checks("cret-va"), *leak_checks("et-value"), grader("turn-count", max=1)
    assert leaked.again(*graders, env=env) == ["fail kept"] * 4 + ["error"] * 4 + ["pass"]


def test_a_stored_result_follows_its_grader_through_regrades(project, leaked):
    same, changed = leak_checks("cret-va")[0], leak_checks("et-value")[0]
    assert leaked.again(changed, same | {"name": "renamed"}) == ["error", "fail kept"]
    leaked.folder = project.latest_run()
    assert leaked.again(same, changed) == ["fail kept", "error"]
    assert leaked.again(changed, env={"API_KEY": SECRET}) == ["fail"]


def test_the_rules_hold_on_stdin_and_through_atif(project, leaked):
    project.write("eval.yaml", spec(stimulus("s", leak_checks("et-value")[0])))
    lines = (leaked.folder / "results.jsonl").read_text()
    exported = project.cli("grade", "-e", "eval.yaml", "--output", "atif", stdin=lines).stdout
    result = project.cli("grade", "-e", "eval.yaml", "--output", "jsonl", stdin=lines + exported)
    assert [outcomes(one) for one in printed(result)] == [["error"]] * 2


def test_a_secret_in_a_binary_file_spoils_the_workspace(trial, monkeypatch):
    monkeypatch.setenv("API_KEY", SECRET)
    trial.run('printf "\\0$API_KEY" > key.bin', says(""))
    absent = grader("file-not-exists", path="*.bin"), grader("diff-not-contains", value="cret-va")
    assert trial.again(*absent) == ["error", "error"]


def test_cut_evidence_proves_presence_but_not_absence(project):
    graders = says("hello"), says("lost"), grader("output-not-contains", substring="lost")
    project.write("eval.yaml", spec(stimulus("s", *graders, grader("turn-count", max=1))))
    line = jsonl(record(trajectory={"alterations": {"cut": ["output"]}}))
    [found] = printed(project.cli("grade", "-e", "eval.yaml", "--output", "jsonl", stdin=line))
    assert outcomes(found) == ["pass", "fail", "error", "pass"]


def test_ignored_files_are_not_taken_for_absent(project, trial):
    project.write("rules", "build/\n*.log\n")
    environment = {"files": [{"src": "rules", "dest": ".gitignore"}]}
    no_log = grader("file-not-exists", path="*.log")
    no_build = grader("run-command", command="test ! -e build")
    agent = "mkdir build src; touch build/out a.log src/kept.py"
    trial.run(agent, no_log, no_build, agent_environment=environment)
    expected = [
        (no_log, "fail kept"),
        (no_build, "fail kept"),
        (grader("file-not-exists", path="a.log"), "error"),
        (grader("file-not-exists", path="**/out"), "error"),
        (grader("run-command", command="test ! -e a.log"), "error"),
        (grader("file-exists", path="src/kept.py"), "pass"),
        (grader("file-not-exists", path="src/*.js"), "pass"),
    ]
    assert trial.again(*(one for one, _ in expected)) == [outcome for _, outcome in expected]


@pytest.mark.parametrize(
    ("agent", "check"),
    [
        ("mkdir empty", "test ! -e empty"),
        ("chmod +x a.txt", "test ! -x a.txt"),
        ("git init -q .", "test ! -e .git"),
    ],
)
def test_what_no_patch_can_hold_is_not_taken_for_absent(project, trial, agent, check):
    project.write("a.txt", "")
    trial.run(agent, says(""), agent_environment={"files": [{"src": "a.txt", "dest": "a.txt"}]})
    assert trial.again(grader("run-command", command=check)) == ["error"]


def test_a_changed_fixture_is_not_credited_to_the_agent(project, trial):
    project.write("a.txt", "broken")
    fixed = grader("file-contains", path="a.txt", value="fixed")
    trial.run("true", fixed, agent_environment={"files": [{"src": "a.txt", "dest": "a.txt"}]})
    project.write("a.txt", "fixed")
    reworded = grader("file-matches", path="a.txt", pattern="fixed")
    assert trial.again(fixed, reworded) == ["fail kept", "error"]
    trial.folder = project.latest_run()
    assert trial.again(fixed, reworded) == ["fail kept", "error"]
    assert trial.again(reworded, flags=("--workspace", ".")) == ["pass"]


def test_a_new_setup_command_is_not_credited_to_the_agent(trial):
    trial.run("true", says(""))
    made = grader("file-exists", path="made")
    assert trial.again(made, agent_environment={"commands": ["touch made"]}) == ["error"]


@pytest.mark.parametrize("patch", [None, "--- a/no\n+++ b/no\n@@ -1 +1 @@\n-a\n+b\n"])
def test_a_lost_or_unfit_patch_is_an_error(trial, patch):
    trial.run("touch made", says(""))
    [file] = trial.folder.rglob("workspace.patch")
    file.write_text(patch) if patch else file.unlink()
    assert trial.again(grader("file-not-exists", path="made")) == ["error"]


def test_turn_diffs_are_carried_over(project, trial):
    in_turn = [grader("diff-contains", value="+one") | {"turn": turn} for turn in (0, 1)]
    trial.run("cat >> said; echo >> said", *in_turn, turns=["one", "two"])
    for _ in range(2):
        assert trial.again(*in_turn) == ["pass", "fail"]
        trial.folder = project.latest_run()
