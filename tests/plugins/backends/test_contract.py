"""What holds on every backend. Nothing here needs a trial to see the project's folder."""

import json
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.backends import ARGUMENTS, sleeping
from support.cli import started
from support.judges import block
from support.model_server import ModelServer, Reply
from support.specs import emit, grader, records, says, shell, spec, stimulus, wait_for
from trialrun.testing import Project

pytestmark = [pytest.mark.real, pytest.mark.parametrize("backend", ARGUMENTS, indirect=True)]

SECRET = "made-up-secret-0123456789"
AGENT = '#!/bin/sh\neval "$(cat)"\n'
"""Each prompt is the shell line that the agent runs."""
PLUGIN = """
from trialrun_core import AssistantMessage, GraderResult

class Shouter:
    name = "shouter"
    supports = {"sandbox"}

    async def execute(self, ctx):
        async for prompt in ctx.prompts():
            process = await ctx.spawn("tr a-z A-Z | tee said")
            said, _ = await process.communicate(prompt.encode())
            ctx.emit(AssistantMessage(content=said.decode()))

class Counter:
    name = "counter"
    supports = {"sandbox"}

    async def grade(self, ctx):
        letters = int((await ctx.run("wc -c < said")).stdout)
        ctx.fact("com.example.letters", letters)
        return GraderResult(passed=letters == 5, evidence=f"{letters} letters")

def register_executors(registry):
    registry.register(Shouter())

def register_graders(registry):
    registry.register(Counter())
"""


@dataclass
class Run:
    printed: str
    exit_code: int
    folder: Path
    trials: dict
    left_running: list

    def output(self, name):
        assert self.trials[name]["status"] == "success", self.trials[name].get("error")
        return self.trials[name]["trajectory"]["output"]

    def verdicts(self, name):
        self.output(name)
        return [one["passed"] for one in self.trials[name]["gradeResult"]["details"]]

    def file(self, name, path):
        return (self.folder / self.trials[name]["trialDir"] / path).read_text()


def make_repository(project):
    def git(*arguments):
        who = "-c", "user.name=Test", "-c", "user.email=test@example.com"
        subprocess.run(["git", *who, *arguments], cwd=project.path / "repo", check=True)

    project.write("repo/version", "one\n")
    git("init", "--quiet")
    git("add", ".")
    git("commit", "--quiet", "-m", "One")
    project.write("repo/version", "two\n")
    git("commit", "--quiet", "-am", "Two")


def stimuli(sleep):
    yield stimulus(
        "work",
        says("hello Ada"),
        grader("file-contains", path="made.txt", value="new"),
        grader("file-not-exists", path="old.txt"),
        grader("diff-contains", pattern="new"),
        grader("tool-calls", required=["edit"]),
        grader("custom-metrics", assertions=[{"metric": "tests", "equals": 3}]),
        grader("program", program="sh", args=["check.sh"]),
        grader("run-command", command="exit 3"),
        prompt=emit("tool_call", toolName="edit", toolCallId="1", arguments={})
        + emit("tool_result", toolName="edit", toolCallId="1", success=True)
        + emit("fact", name="com.example.energy", value=2.5)
        + """echo '{"tests": 3}' > custom_metrics.json; test ! -e check.sh || exit 9
        echo new > made.txt; rm old.txt; mkdir out; cat prepared > out/log
        echo "$(cat data/greeting) $WHO"; cat "$EVALUATE_ASSETS/hint" notes/SKILL.md""",
        agent_environment={
            "files": [
                {"src": "fixture", "dest": "."},
                {"src": "hint", "dest": "hint", "dest_root": "assets"},
            ],
            "skills": ["skills/notes"],
            "commands": ["echo by setup > prepared"],
            "env": {"WHO": "Ada"},
        },
        grading_environment={"files": [{"src": "check.sh", "dest": "check.sh"}]},
        artifacts={"include": ["out", "*.sh"]},
    )
    yield stimulus(
        "turns",
        turns=["echo $TRIALRUN_TURN > seen; cat $TRIALRUN_ATTACHMENTS >> seen", "cat seen"],
        attachments=["hint"],
    )
    yield stimulus(
        "git",
        grader("files-changed", only=["version"], required=["version"]),
        prompt="cat version; echo three > version; test -d .git -o -f .git",
        agent_environment={"git": {"type": "worktree", "source": "repo", "ref": "HEAD~1"}},
    )
    yield stimulus(
        "secret",
        says(SECRET[:12]),
        prompt="echo $API_KEY | tee leak",
        agent_environment={"env": {"API_KEY": "${API_KEY}"}},
        artifacts={"include": ["leak"]},
    )
    yield stimulus("crash", prompt="echo broken >&2; exit 7")
    yield stimulus("bad-setup", agent_environment={"commands": ["echo no luck >&2; exit 4"]})
    yield stimulus(
        "timeout",
        prompt=f"touch begun; setsid {sleep} & {sleep}",
        constraints={"max_duration": "5s"},
    )
    yield stimulus(
        "slow-grader",
        grader("run-command", command=str(sleep), timeout="1s"),
        grader("run-command", command="true"),
        prompt=f"setsid {sleep} >/dev/null 2>&1 &",
    )
    yield stimulus(
        "limit",
        prompt=emit("token_usage", inputTokens=90, outputTokens=20) + str(sleep),
        constraints={"max_tokens": 100},
    )


@pytest.fixture(scope="module")
def run(backend, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp(backend.name).resolve())
    project.write("agent.sh", AGENT)
    project.write("fixture/data/greeting", "hello")
    project.write("fixture/old.txt", "old\n")
    project.write("hint", "a hint\n")
    project.write("skills/notes/SKILL.md", "---\nname: notes\ndescription: Take notes\n---\n")
    project.write("check.sh", 'grep -q "hello Ada" "$EVALUATE_GRADER_INPUT" && test -f made.txt')
    project.write("mine.py", PLUGIN)
    project.write(
        "own.yaml", spec(stimulus("plugins", grader("counter")), name="own", executor="shouter")
    )
    project.write("mock.yaml", spec(stimulus("mock", says("hello")), name="mock"))
    make_repository(project)
    with sleeping() as sleep:
        done = backend.eval(
            project,
            spec(*stimuli(sleep), executor=shell(["./agent.sh"])),
            *("-e", "own.yaml", "-e", "mock.yaml", "--junit", "--workers", "3"),
            *("--executor-plugin", "./mine.py", "--grader-plugin", "./mine.py"),
            *("--param", f"API_KEY={SECRET}"),
        )
        left_running = sleep.running()
    assert list(project.path.glob("trialrun-results/*/results.jsonl")), done.output
    trials = {one["stimulus"]: one for one in records(project.latest_run())}
    return Run(done.output, done.exit_code, project.latest_run(), trials, left_running)


def test_the_agent_gets_its_files_assets_skills_and_variables(run):
    assert run.output("work") == "hello Ada\na hint\n---\nname: notes\ndescription: Take notes\n---"


def test_graders_see_the_events_the_diff_the_workspace_and_their_own_files(run):
    assert run.verdicts("work") == [True] * 7 + [False]


def test_the_patch_has_the_agents_changes_and_no_others(run):
    lines = run.file("work", "workspace.patch").splitlines()
    changed = [line.rpartition(" b/")[2] for line in lines if line.startswith("diff --git")]
    assert sorted(changed) == ["custom_metrics.json", "made.txt", "old.txt", "out/log"]
    assert {"+new", "-old"} <= set(lines)


def test_artifacts_and_facts_reach_the_record(run):
    assert run.file("work", "artifacts/out/log") == "by setup\n"
    assert not list(run.folder.rglob("check.sh"))
    assert "com.example.energy" in run.file("work", "facts.json")
    assert json.loads(run.file("work", "metadata.json"))["stimulusName"] == "work"


def test_turns_share_a_workspace_and_attachments_arrive(run):
    assert run.output("turns") == "0\na hint"


def test_a_git_environment_is_checked_out_at_its_ref(run):
    assert (run.output("git"), run.verdicts("git")) == ("one", [True])
    assert "-one\n+three\n" in run.file("git", "workspace.patch")


def test_local_plugins_and_the_mock_run(run):
    assert (run.output("plugins"), run.verdicts("plugins")) == ("HELLO", [True])
    assert "com.example.letters" in run.file("plugins", "facts.json")
    assert run.verdicts("mock") == [True]


def test_a_secret_is_graded_and_never_stored(run):
    assert run.verdicts("secret") == [True]
    assert "API_KEY" in run.file("secret", "artifacts/leak")
    stored = [path for path in run.folder.rglob("*") if path.is_file()]
    assert [path for path in stored if SECRET.encode() in path.read_bytes()] == []
    assert SECRET not in run.printed


def test_a_failure_says_whose_it_was(run):
    blamed = {name: one["blame"] for name, one in run.trials.items() if "blame" in one}
    assert blamed == {
        "crash": "agent",
        "bad-setup": "setup",
        "timeout": "timeout",
        "slow-grader": "grader",
    }
    assert run.trials["crash"]["error"].endswith("exited with 7: broken")
    assert run.trials["bad-setup"]["error"].endswith("exited with 4: no luck")


def test_timeouts_and_limits_end_every_process(run):
    assert run.verdicts("slow-grader") == [False, True]
    assert run.verdicts("limit") == [False]
    assert run.left_running == []


def test_reporters_see_every_trial(run):
    junit = ElementTree.parse(run.folder / "eval-results.junit.xml").getroot()
    assert int(junit.get("tests")) == len(run.trials) == len(records(run.folder)) == 11
    assert all(name in (run.folder / "eval-results.md").read_text() for name in run.trials)
    assert (run.exit_code, "Traceback" in run.printed) == (1, False)


def test_an_interrupt_ends_the_trial_and_resume_runs_only_the_rest(backend, project, sleep):
    first = stimulus("first", says("done"), prompt="echo done")
    second = stimulus("second", says("done"), prompt=f"{sleep}; echo done")
    project.write("eval.yaml", spec(first, second, executor=shell('eval "$(cat)"')))
    line = "eval", "-e", "eval.yaml", "--workers", "1", *backend.flags()
    with started(project, *line, env=backend.env) as process:
        wait_for(sleep.running, 120)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[0]
    assert (process.returncode, sleep.running()) == (130, []), said
    [kept] = records(project.latest_run())

    with started(project, "resume", project.latest_run(), env=backend.env) as process:
        wait_for(sleep.running, 120)[0].kill()
        said = process.communicate()[0]
    assert process.returncode == 0, said
    after = records(project.latest_run())
    assert ([one["stimulus"] for one in after], after[0]) == (["first", "second"], kept)


def test_at_the_budget_nothing_new_starts(backend, project):
    paid = shell(emit("token_usage", inputTokens=60, outputTokens=0, costUsd=0.5))
    document = spec(executor=paid, defaults={"runs": 5})
    done = backend.eval(project, document, "--workers", "1", "--max-total-tokens", "100")
    ran = [one for one in records(project.latest_run()) if one["status"] == "success"]
    assert (done.exit_code, len(ran)) == (1, 2), done.output
    assert "--max-total-tokens" in done.output


def test_an_agent_that_ignores_its_input_keeps_its_answer(backend, project):
    document = spec(stimulus("s", says("the answer")), executor=shell("echo the answer"))
    done = backend.eval(project, document, "--runs=12", "--workers=2")
    assert done.exit_code == 0, done.output


def test_a_persona_talks_with_the_agent_and_is_charged_to_the_run(backend, project):
    task = stimulus("s", says("Blue"), user={"persona": "You like blue."})
    with ModelServer() as player:
        player.script("", lambda asked: Reply("[DONE]" if "Blue" in asked.text else "Blue"))
        defaults = {"judge_provider": block(player), "judge_model": "player", "runs": 1}
        done = backend.eval(project, spec(task, executor=shell("cat"), defaults=defaults))
    assert done.exit_code == 0, done.output
    [record] = records(project.latest_run())
    assert record["trajectory"]["userUsage"]["totalTokens"] == 220
    assert len((project.latest_run() / "spend.ndjson").read_text().splitlines()) == 2


def test_trials_are_reused_and_graded_again(backend, project):
    def trial(wanted):
        task = stimulus("s", grader("run-command", command=f"grep {wanted} made"))
        document = spec(task, executor=shell("echo one > made"), depends_on=[])
        backend.eval(project, document, "--output-dir", "out", "--reuse", "out")
        [record] = records(project.latest_run())
        return record["passed"], record.get("reusedFrom", {}).get("regraded")

    assert [*map(trial, ["one", "one", "two"])] == [(True, None), (True, False), (False, True)]


def test_a_gate_grades_the_baseline_again_and_confirms_a_break(backend, project):
    def document(made, check):
        task = stimulus("s", grader("run-command", command=check))
        return spec(task, executor=shell(f"echo {made} > made"), depends_on=[])

    backend.eval(project, document("one", "test -f made"), "--output-dir", "main")
    project.write("eval.yaml", document("two", "grep one made"))
    flags = "--baseline", "main", "--confirm-runs", "2", "--format", "json", *backend.flags()
    done = project.cli("gate", "-e", "eval.yaml", *flags, env=backend.env)
    [found] = json.loads(done.stdout)["stimuli"]
    assert (done.exit_code, found["status"], found["confirming"]["trials"]) == (1, "broke", 2)
    [regraded] = records(project.latest_run() / "gate-baseline")
    assert (regraded["passed"], regraded["reusedFrom"]["regraded"]) == (True, True)
