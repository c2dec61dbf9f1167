"""`--reuse`, from the outside: what is paid for, and what the new folder holds."""

import re
import shutil
import subprocess

import pytest

import trialrun
from support.judges import block, grade_answer, submit
from support.model_server import ModelServer
from support.specs import emit, grader, records, run, says, shell, spec, stimulus
from trialrun_core import TrialrunError

DOLLAR = emit("token_usage", inputTokens=100, outputTokens=0, costUsd=1)
SECRET = "made-up-secret-5f3a9c"


class Suite:
    """An agent that costs a dollar, and counts its calls."""

    def __init__(self, project):
        self.project, self._paid = project, project.write("paid", "")
        self.results = project.path / "results"

    def spec(self, *stimuli, then="cat", **root):
        agent = shell(f"echo x >> {self._paid}; {DOLLAR}{then}")
        stimuli = stimuli or [stimulus("s", says("hello"))]
        return spec(*stimuli, executor=agent, **{"depends_on": [], **root})

    def run(self, document, **options):
        """Also returns the number of calls."""
        self._paid.write_text("")
        options = {"reuse": self.results, "output_dir": self.results, **options}
        return run(self.project, document, **options), self.calls

    @property
    def calls(self):
        return len(self._paid.read_text().split())


@pytest.fixture
def suite(project):
    return Suite(project)


def origins(folder):
    return [
        one.reused_from.work_id for one in trialrun.open_run(folder).trials() if one.reused_from
    ]


def test_passes_and_failures_are_reused_and_shown_as_saved(suite):
    document = suite.spec(stimulus("good", says("hello")), stimulus("bad", says("bye")))
    first, _ = suite.run(document)
    shown = suite.project.cli("eval", "-e", "eval.yaml", "--reuse", first.run_dir)
    assert (shown.exit_code, suite.calls) == (1, 2)
    assert "saved     2 trials reused, 200 tokens, $2.00" in shown.stdout
    folder = suite.project.latest_run()
    assert "- Saved: 2 trials reused, 200 tokens" in (folder / "eval-results.md").read_text()
    assert {one["stimulus"]: one["passed"] for one in records(folder)} == {"good": 1, "bad": 0}
    assert "($2.00 saved by reuse)" in suite.project.cli("show", "--run", folder).stdout
    assert {one["reusedFrom"]["runId"] for one in records(folder)} == {first.run_id}
    assert records(folder, "run-summary")[0]["spend"]["totalTokens"] == 0


def test_the_new_folder_stands_alone(suite):
    def document(wanted):
        check = grader("file-contains", path="made.txt", value=wanted)
        task = stimulus("s", check, artifacts={"include": ["made.txt"]})
        return suite.spec(task, then="echo one two > made.txt")

    previous, _ = suite.run(document("one"))
    for wanted, regraded in [("one", False), ("two", True), ("two", False), ("three", True)]:
        result, calls = suite.run(document(wanted))
        shutil.rmtree(previous.run_dir)
        [trial], previous = result.trials(), result
        assert (calls, trial.passed) == (0, wanted != "three")
        assert trial.reused_from.regraded == regraded
        assert "+one two" in (result.run_dir / trial.trajectory.diff_path).read_text()
        assert (result.run_dir / trial.trial_dir / "artifacts/made.txt").read_text() == "one two\n"


def test_only_missing_runs_are_made_and_each_trial_counts_once(suite):
    first, _ = suite.run(suite.spec(), runs=2)
    shutil.copytree(first.run_dir, suite.results / "copy")
    assert suite.run(suite.spec(), runs=3)[1] == 1
    result, calls = suite.run(suite.spec(), runs=5)
    assert (calls, len(set(origins(result.run_dir)))) == (2, 3)


def test_a_timeout_is_reused_and_an_error_is_not(suite):
    slow = stimulus("slow", says("x"), prompt="sleep 600", constraints={"max_duration": "300ms"})
    broken = stimulus("broken", says("x"), prompt="exit 3")
    suite.run(suite.spec(slow, broken, then="sh"))
    slow["graders"] = [says("y")]
    result, calls = suite.run(suite.spec(slow, broken, then="sh"))
    found = {one.stimulus: (one.result, bool(one.reused_from)) for one in result.trials()}
    assert (calls, found) == (1, {"slow": ("timed out", True), "broken": ("errored", False)})


def test_reuse_never_renews_the_age(suite):
    first, _ = suite.run(suite.spec())
    file = first.run_dir / "results.jsonl"
    file.write_text(re.sub(r'(?<="startedAt":")\d{4}', "2020", file.read_text()))
    assert suite.run(suite.spec(stimulus("s", says("hel"))), reuse_max_age="99999d")[1] == 0
    shutil.rmtree(first.run_dir)
    assert suite.run(suite.spec())[1] == 1


LOCAL = """
class Local:
    name = "local"
    async def execute(self, ctx):
        return [prompt async for prompt in ctx.prompts()][-1]
def register_executors(registry):
    registry.register(Local())
"""
SERVER = {"mcpServers": {"docs": {"type": "http", "url": "http://127.0.0.1:1"}}}


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"executor": shell("cat")}, 'the "command" agent'),
        ({"executor": "local"}, 'local executor plugin "local"'),
        ({"environment": {"commands": ["true"]}}, "a setup command"),
        ({"environment": SERVER}, 'MCP server "docs"'),
    ],
)
def test_what_cannot_be_seen_needs_depends_on(suite, settings, named):
    plugin = {"executor_plugin": suite.project.write("local.py", LOCAL)}
    for more, reused in [({}, 0), ({"depends_on": ["typo.txt"]}, 0), ({"depends_on": []}, 1)]:
        suite.run(spec(**settings, **more), **plugin)
        result, _ = suite.run(spec(**settings, **more), **plugin)
        assert len(origins(result.run_dir)) == reused
        report = (result.run_dir / "eval-results.md").read_text().replace("\\", "")
        assert (named in report.replace("&quot;", '"')) == (not more)


def test_a_program_grader_runs_again_without_depends_on(suite):
    flag = suite.project.write("flag", "")
    check = grader("run-command", command=f"cd {flag.parent} && test -e flag")
    document = spec(stimulus("s", check))
    assert suite.run(document)[0].passed
    flag.unlink()
    [trial] = suite.run(document)[0].trials()
    assert (trial.passed, trial.reused_from.regraded) == (False, True)


def test_graders_that_share_the_workspace_run_again_together(suite):
    build, built = grader("run-command", command="touch out"), grader("file-exists", path="out")
    assert suite.run(suite.spec(stimulus("s", build, built)))[0].passed
    result, calls = suite.run(suite.spec(stimulus("s", built)))
    assert (result.passed, calls) == (False, 0)


def test_an_unchanged_judge_is_not_asked_again(suite):
    with ModelServer() as server:
        server.script("Good.", submit(**grade_answer(5, {"Good.": 5})))

        def document(*more):
            task = stimulus("s", grader("prompt"), *more, rubric=["Good."])
            return suite.spec(task, defaults={"judge_provider": block(server)})

        assert suite.run(document())[0].passed
        result, calls = suite.run(document(says("bye")))
        assert (calls, len(server.requests)) == (0, 1)
        assert [one.passed for one in next(result.trials()).grade.details] == [True, False]


@pytest.mark.parametrize(
    "check",
    [grader("file-not-exists", path="build/x"), {**grader("diff-empty"), "turn": 0}],
    ids=["an ignored file", "a turn's diff"],
)
def test_the_agent_runs_where_the_evidence_is_not_enough(suite, check):
    suite.project.write("ignore", "build/\n")
    own = {"environment": {"files": [{"src": "ignore", "dest": ".gitignore"}]}}
    own["then"] = "mkdir -p build; touch build/x y"
    suite.run(suite.spec(stimulus("s", says("x"), turns=["a", "b"]), **own))
    result, calls = suite.run(suite.spec(stimulus("s", check, turns=["a", "b"]), **own))
    [trial] = result.trials()
    assert (calls, trial.result, trial.reused_from) == (2, "failed", None)


@pytest.mark.parametrize("damage", ["patch", "line", "fingerprint", "manifest"])
def test_a_damaged_or_older_record_is_run_again(suite, damage):
    first, _ = suite.run(suite.spec())
    file = first.run_dir / "results.jsonl"
    if damage == "patch":
        next(first.run_dir.rglob("workspace.patch")).unlink()
    elif damage == "manifest":
        (first.run_dir / "run.json").write_text("{")
    else:
        old, new = ('"events":[', '"events":[3,') if damage == "line" else ('"fingerprint"', '"x"')
        file.write_text(file.read_text().replace(old, new))
    result, calls = suite.run(suite.spec())
    assert (result.passed, calls) == (True, 1)


def test_a_run_whose_inputs_changed_under_it_is_not_reused(suite):
    file = suite.project.write("lib.txt", "old")
    document = suite.spec(then=f"echo new > {file}; cat", depends_on=["lib.txt"])
    suite.run(document)
    file.write_text("old")
    assert suite.run(document)[1] == 1


def test_a_secret_that_is_known_only_now_is_redacted(suite, monkeypatch):
    source = suite.project.write("source", SECRET)
    task = stimulus("s", grader("completed"), artifacts={"include": ["copy"]})
    document = suite.spec(task, then=f"tee copy < {source}")
    suite.run(document)
    monkeypatch.setenv("NEW_TOKEN", SECRET)
    result, calls = suite.run(document)
    files = [file for file in result.run_dir.rglob("*") if file.is_file()]
    assert (calls, [file for file in files if SECRET in file.read_text()]) == (0, [])
    assert "output" in next(result.trials()).trajectory.alterations.redacted


def test_a_budget_and_a_resume_count_only_what_was_spent(suite):
    suite.run(suite.spec(), runs=2)
    stopped, calls = suite.run(suite.spec(), runs=5, max_cost=1, workers=1)
    assert (calls, len(stopped.summary.unrun)) == (1, 2)
    suite.run(suite.spec(), runs=4)  # It has the stopped run's work too, and one trial more.
    result = trialrun.resume(stopped.run_dir, max_cost=9)
    assert (result.passed, suite.calls, result.summary.spend.cost_usd) == (True, 2, 2)
    assert len({one.trajectory.id for one in result.trials()}) == 5
    assert (result.summary.savings.trials, result.summary.savings.cost_usd) == (3, 3)


def test_a_dry_run_names_what_changed(suite):
    tasks = [stimulus(name, says("hello")) for name in ("same", "asked", "graded")]
    suite.run(suite.spec(*tasks))
    tasks[1]["prompt"], tasks[2]["graders"] = "hello there", [says("hel")]
    tasks[0]["runs"] = 2
    suite.project.write("eval.yaml", suite.spec(*tasks, stimulus("new")))
    shown = suite.project.cli("eval", "-e", "eval.yaml", "--reuse", "results", "--dry-run")
    assert shown.stdout.splitlines()[1:] == [
        "  same: 1 trial reused, 1 trial to run (there are not enough stored trials)",
        "  asked: 1 trial to run (prompt changed)",
        "  graded: 1 trial to grade again (grader output-contains changed)",
        "  new: 1 trial to run (no trial of it is stored)",
        "Would run 3 trials, reuse 1, grade 1 again and make 0 judge calls.",
    ]


def test_shards_and_like_variants_never_share_a_trial(suite):
    project = suite.project
    project.write("eval.yaml", suite.spec(defaults={"runs": 2}))
    same = {"environment": {"env": {"M": "a"}}}
    variants = {"vary": ["/environment/env/M"], "variants": {"a": same, "b": same}}
    project.write("x.yaml", {"name": "x", "evals": ["eval.yaml"], "baseline": "a", **variants})
    command = "experiment", "run", "x.yaml", "--output-dir", "out", "--reuse", "out"
    project.cli(*command, "--variant", "a")
    for shard in ("1/2", "2/2"):
        assert project.cli(*command, "--run-id", "r", "--shard", shard).exit_code == 0
    project.cli("experiment", "merge", *(project.path / "out/r").iterdir(), "-o", "merged")
    assert (suite.calls, len(set(origins(project.path / "merged")))) == (4, 2)
    project.cli(*command[:-1], "merged")
    assert (suite.calls, len(set(origins(max((project.path / "out").glob("2*")))))) == (4, 4)


def test_changed_since_follows_depends_on(suite):
    project = suite.project
    project.write("evals/eval.yaml", spec(depends_on=["../lib/*.py"]))
    doomed, other = project.write("lib/a.py", ""), project.write("lib/a.txt", "")
    who = "-c", "user.name=A", "-c", "user.email=a@example.com"
    for arguments in (["init"], ["add", "."], ["commit", "-m", "One"]):
        subprocess.run(["git", *who, *arguments], cwd=project.path, check=True, capture_output=True)
    other.write_text("x")
    with pytest.raises(TrialrunError, match="No eval"):
        project.evaluate("evals", changed_since="HEAD")
    doomed.unlink()
    assert project.evaluate("evals", changed_since="HEAD", quiet=True).summary.evals
