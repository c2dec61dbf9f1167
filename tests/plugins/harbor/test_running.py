"""Harbor's tasks under each command, on a real Docker Engine. The agent runs its prompt."""

import json
import signal
from pathlib import Path

import pytest

from support.agents import skill_md
from support.backends import client
from support.both_tools import BASE, leftovers, rewards_in, write_task
from support.cli import started
from support.docker_engine import DOCKER
from support.specs import emit, records, shell, wait_for

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]
REWARD, REWARDS = "/logs/verifier/reward.txt", "/logs/verifier/reward.json"
DONE = f"if [ -f done ]; then echo 1; else echo 0; fi > {REWARD}"
AGENT = emit("token_usage", inputTokens=90, outputTokens=10) + 'eval "$TRIALRUN_PROMPT"'


class Suite:
    def __init__(self, project, engine):
        self.project, self.engine = project, engine
        backend = {"name": "docker", "args": [f"engine={DOCKER}"]}
        defaults = {"executor": shell(AGENT), "backend": backend}
        project.write(".trialrun.yaml", {"defaults": defaults})

    def add(self, name, agent="touch done", test=DONE, settings="", files=()):
        own = {"instruction.md": agent, "tests/test.sh": test, "task.toml": settings}
        write_task(self.project.path / "tasks" / name, own | dict(files))

    def cli(self, *arguments, **env):
        done = self.project.cli(*arguments, env=self.engine | env)
        assert "Traceback" not in done.output, done.output
        return done

    def eval(self, *flags, **env):
        return self.cli("eval", "-e", "tasks", "--backend", "docker", *flags, **env)

    @property
    def trials(self):
        return {one["stimulus"]: one for one in records(self.project.latest_run())}


@pytest.fixture
def suite(project, engine):
    before = leftovers(engine)
    yield Suite(project, engine)
    wait_for(lambda: leftovers(engine) == before)


def test_the_score_is_the_reward_and_an_error_counts_zero_only_in_the_mean(suite):
    suite.add("whole")
    suite.add("half", test=f"echo 0.5 > {REWARD}; exit 1")
    suite.add("over", test=f"""echo '{{"reward": 2.5, "style": 0}}' > {REWARDS}""")
    suite.add("named", test=f"""echo '{{"a": 0, "b": 1}}' > {REWARDS}""")
    suite.add("planted", f"echo 1 > {REWARD}; mkdir /tests; ln -s /app /tests/x", "true")
    done = suite.eval("--param", "reward_key=b")
    assert done.exit_code == 1
    graded = {n: (one["passed"], one["gradeResult"]["score"]) for n, one in suite.trials.items()}
    assert graded == {
        **dict.fromkeys(("whole", "over", "named"), (True, 1)),
        "half": (False, 0.5),
        "planted": (False, 0),
    }
    assert suite.trials["planted"]["blame"] == "grader"
    run = suite.project.latest_run()
    assert rewards_in(run)["over"] == {"reward": 2.5, "style": 0}
    shown = suite.cli("show").stdout
    assert "Pass rate 75% (3/4" in shown
    for text in (done.output, shown, (run / "eval-results.md").read_text()):
        assert "1.000 over 5 trials, 1 with no reward counted as 0" in text

    assert suite.eval("--tag", "task=half", "--threshold", "0.5").exit_code == 0
    assert suite.trials["half"]["passed"]
    assert "reward_key=NAME" in suite.eval("--tag", "task=named").output


def test_the_tests_are_hidden_until_they_run_even_after_a_timeout_or_a_crash(suite):
    solution = {"solution/solve.sh": "true"}
    suite.add("blind", "[ -e /tests -o -e /solution ] || touch done", files=solution)
    still = f"n=$(wc -l < done); sleep 1; [ $n = $(wc -l < done) ] && echo 1 > {REWARD}"
    suite.add("slow", "while :; do date >> done; sleep 0.1; done", still, "agent.timeout_sec = 6")
    suite.add("crashes", "touch done; exit 3")
    suite.add("slow-tests", test=f"{DONE}; sleep 600", settings="verifier.timeout_sec = 3")
    done = suite.eval()
    passed = {name: one["passed"] for name, one in suite.trials.items()}
    assert passed == {"blind": True, "slow": True, "crashes": True, "slow-tests": False}, (
        done.output
    )
    assert "verifier.timeout_sec" in done.output


def test_a_host_variable_reaches_only_the_side_that_the_user_names(suite):
    settings = """
        environment.env = {MINE = "${FOR_TASK}", OTHER = "${PRIVATE:-fallback}"}
        verifier.env.THEIRS = "${FOR_TESTS}"
    """
    agent = 'echo "$MINE $OTHER $PRIVATE$THEIRS$FOR_TESTS." > said'
    test = f'[ "$(cat said) $THEIRS" = "a fallback . b" ] && echo 1 > {REWARD}'
    suite.add("first", agent, test, settings)
    env = {"FOR_TASK": "a", "FOR_TESTS": "b", "PRIVATE": "c"}
    refused = suite.eval(**env)
    assert "task-env=FOR_TASK" in refused.output and "grade-env=FOR_TESTS" in refused.output
    assert suite.trials == {}
    named = "--backend-args=task-env=FOR_TASK", "--backend-args=grade-env=FOR_TESTS"
    done = suite.eval(*named, **env)
    assert done.exit_code == 0, done.output


def test_what_cannot_be_honoured_is_refused_before_any_trial(suite):
    suite.add("gpu", settings="environment.gpus = 64")
    compose = {"environment/docker-compose.yaml": "services: {main: {privileged: true}}"}
    suite.add("rooted", files=compose)
    done = suite.eval()
    assert '"gpu"' in done.output and "64 GPUs" in done.output
    assert '"rooted"' in done.output and "allow=privileged" in done.output
    assert (done.exit_code, suite.trials) == (1, {})


def test_no_network_holds_whatever_the_backend_allows(suite):
    alone = '[ "$(ls /sys/class/net | grep -c eth)$(grep -c . /proc/net/route)" = 01 ]'
    offline = "environment.network_mode = 'no-network'"
    suite.add("first", f"{alone} && touch done", f"{alone} && {DONE}", offline)
    done = suite.eval("--backend-args=task-network=host")
    assert done.exit_code == 0, done.output
    refused = suite.eval("--executor", "claude")
    assert "has no network" in refused.output and "use the api executor" in refused.output


def test_steps_and_a_separate_verifier_work_with_an_agent(suite):
    steps = {"instruction.md": None, "tests/test.sh": None}
    for name, agent in (("one", "touch one"), ("two", "[ -f one ] && touch two")):
        steps[f"steps/{name}/instruction.md"] = agent
        steps[f"steps/{name}/tests/test.sh"] = f"[ -f {name} ] && echo 1 > {REWARD}"
    suite.add("steps", settings='steps = [{name = "one"}, {name = "two"}]', files=steps)
    apart = 'artifacts = ["/app/done"]\nverifier.environment_mode = "separate"'
    suite.add("apart", "touch done other", f"[ ! -e other ] && {DONE}", apart)
    done = suite.eval()
    assert done.exit_code == 0, done.output
    assert suite.trials["steps"]["trajectory"]["metrics"]["tokenUsage"]["totalTokens"] == 200


def test_the_oracle_and_the_audit_find_tests_that_reward_nothing(suite):
    solution = {"solution/solve.sh": "touch done"}
    suite.add("sound", files=solution)
    assert suite.cli("oracle", "-e", "tasks").exit_code == 0
    assert suite.cli("audit", "-e", "tasks").exit_code == 0
    suite.add("lenient", test=f"echo 1 > {REWARD}", files=solution)
    oracle = suite.cli("oracle", "-e", "tasks", "--stimulus", "lenient")
    assert oracle.exit_code == 1 and "FAIL  lenient, doing nothing" in oracle.output
    audit = suite.cli("audit", "-e", "tasks/lenient")
    assert audit.exit_code == 1 and "do-nothing" in audit.output


def test_an_experiment_in_shards_tells_whether_a_skill_helps(suite):
    suite.add("first", "grep -rq zephyr ${TRIALRUN_SKILLS:-/dev/null} && touch done; true")
    suite.project.write("skills/word/SKILL.md", skill_md("word", "The word.", "Say zephyr."))
    variants = {"without": {}, "with": {"environment": {"skills": ["skills/word"]}}}
    design = {"name": "x", "evals": ["tasks"], "baseline": "without", "variants": variants}
    suite.project.write(
        "x.yaml", design | {"vary": ["/environment/skills"], "overrides": {"runs": 5}}
    )
    for shard in ("1/2", "2/2"):
        flags = "--shard", shard, "--run-id", "same", "--output-dir", "shards"
        done = suite.cli("experiment", "run", "x.yaml", *flags)
        assert done.exit_code == 0, done.output
    shards = [one.parent for one in suite.project.path.glob("shards/**/run.json")]
    merged = suite.cli("experiment", "merge", *shards, "-o", "merged")
    assert merged.exit_code == 0, merged.output
    [run] = (one.parent for one in suite.project.path.glob("merged/**/run.json"))
    assert "with against without: better" in suite.cli("compare", run).stdout
    assert "Mean reward" in suite.cli("show", "--run", run).stdout


def test_a_trial_is_reused_until_its_task_changes(suite):
    def reused():
        suite.eval("--reuse", "trialrun-results")
        return {name for name, one in suite.trials.items() if "reusedFrom" in one}

    names = {"same", "image", "tests", "prompt"}
    for name in names:
        suite.add(name)
    assert suite.eval().exit_code == 0 and reused() == names
    suite.add("image", files={"environment/Dockerfile": "ENV NEW=1"})
    suite.add("tests", test=f"echo 0 > {REWARD}")
    suite.add("prompt", "true")
    assert reused() == {"same"}
    assert {name for name, one in suite.trials.items() if one["passed"]} == {"same", "image"}


def test_grading_again_never_keeps_a_result_of_other_tests(suite):
    suite.add("first")
    assert suite.eval().exit_code == 0
    run = suite.project.latest_run()
    suite.add("first", test=f"echo 0 > {REWARD}")
    done = suite.cli("grade", "-e", "tasks", "--run-dir", run)
    assert done.exit_code == 1 and "container" in done.output, done.output


def test_a_budget_stops_a_run_and_resume_finishes_it(suite):
    suite.add("first")
    stopped = suite.eval("--runs", "3", "--workers", "1", "--max-total-tokens", "50")
    run = suite.project.latest_run()
    assert stopped.exit_code and len(records(run)) == 1
    done = suite.cli("resume", run, "--max-total-tokens", "1000")
    assert done.exit_code == 0 and [one["passed"] for one in records(run)] == [True] * 3


def test_a_kill_leaves_nothing_and_resume_finishes_the_run(suite, engine):
    compose = {"services": {"side": {"build": ".", "command": "sleep 600", "volumes": ["v:/v"]}}}
    files = {"environment/docker-compose.yaml": json.dumps(compose | {"volumes": {"v": {}}})}
    suite.add("first", "sleep 5; touch done", files=files)
    before = leftovers(engine)
    with started(suite.project, "eval", "-e", "tasks", env=engine) as process:
        wait_for(lambda: len(leftovers(engine) - before) >= 4)
        process.send_signal(signal.SIGKILL)
    wait_for(lambda: leftovers(engine) == before)
    done = suite.cli("resume", suite.project.latest_run())
    assert done.exit_code == 0 and suite.trials["first"]["passed"], done.output


def test_a_secret_is_redacted_from_the_tests_output(suite):
    secret = "made-up-value-9f8e7d6c5b4a"
    suite.add("first", test=f"echo $API_TOKEN; echo 0 > {REWARD}")
    done = suite.eval("--backend-args=grade-env=API_TOKEN", API_TOKEN=secret)
    files = [one for one in suite.project.latest_run().rglob("*") if one.is_file()]
    [output] = (one for one in files if one.name == "test-stdout.txt")
    assert "REDACTED" in output.read_text() and secret not in done.output
    assert [one for one in files if secret.encode() in one.read_bytes()] == []


def test_the_readmes_example_is_sound(suite, engine):
    client(engine, "tag", BASE, "debian:bookworm-slim")
    done = suite.cli(
        "oracle", "-e", Path(__file__).parents[3] / "examples/harbor-tasks", "--backend", "docker"
    )
    assert done.exit_code == 0 and "1 of 1 stimulus passed" in done.output, done.output


def test_the_gate_blames_a_changed_image_and_not_the_tests(suite):
    suite.add("first", "[ -e /broken ] || touch done")
    assert suite.eval("--runs", "4", "--output-dir", "baseline").exit_code == 0
    (suite.project.path / "tasks/first/environment/Dockerfile").write_text(
        f"FROM {BASE}\nWORKDIR /app\nRUN touch /broken"
    )
    done = suite.cli("gate", "-e", "tasks", "--runs", "4", "--baseline", "baseline")
    assert done.exit_code == 1 and "Changed: images" in done.output, done.output
    assert "weakens" not in done.output
