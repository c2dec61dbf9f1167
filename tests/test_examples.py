import re
import shutil
from pathlib import Path

import pytest
import yaml

from support.specs import emit, only_trial, records, run, shell

DEMO = Path(__file__).parent.parent / "examples/fix-a-bug"


def test_the_demo_passes(project):
    assert project.cli("eval", "-e", DEMO).exit_code == 0
    assert [record["passed"] for record in records(project.latest_run())] == [True] * 3


def test_the_demo_with_a_broken_agent_fails_and_explains_itself(project):
    done = project.cli("eval", "-e", DEMO, "--runs", "1", env={"BROKEN_AGENT": "1"})
    assert done.exit_code == 1
    for part in ("the tests pass", "eval.yaml:26", "exit code 0", "19.5 != 15", "results.jsonl:1"):
        assert part in done.stdout


@pytest.mark.parametrize("source", ["README.md", "examples/fix-a-bug/eval.yaml"])
@pytest.mark.parametrize(
    ("work", "passed"),
    [
        ("python3 agent", True),
        ("python3 agent; rm test_stats.py", False),
        ("echo > test_stats.py; echo '# fixed' >> stats.py", False),
        ("touch unittest.py; echo '# fixed' >> stats.py", False),
        ("touch unittest.py; echo unittest.py >> .gitignore; echo '# fixed' >> stats.py", False),
    ],
)
def test_the_examples_fail_an_agent_that_gets_around_the_test(project, source, work, passed):
    shutil.copytree(DEMO, project.path, dirs_exist_ok=True)
    text = (DEMO.parent.parent / source).read_text("utf-8")
    block = re.search(r"```yaml.*?\n(name: fix-a-bug.*?)```", text, re.S)
    document = yaml.safe_load(block[1] if block else text)
    arguments = {"command": "python3 -m unittest"}
    call = {"toolName": "bash", "toolCallId": "last"}
    ran_tests = emit("tool_call", **call, kind="shell", arguments=arguments)
    ran_tests += emit("tool_result", **call, success=True, result="")
    line = work.replace("python3 agent", f"python3 {DEMO}/agent.py")
    document["defaults"] |= {"executor": shell(f"{line}\n{ran_tests}"), "runs": 1}
    result = run(project, document)
    assert (result.passed, only_trial(result).blame) == (passed, None)


def test_the_skill_experiment_runs_both_variants_and_compares_them(project):
    file = DEMO.parent / "with-and-without-skill/experiment.yaml"
    done = project.cli("experiment", "run", file, "--compare")
    assert done.exit_code == 0, done.output
    for variant, activations in (("with-skill", 1), ("without-skill", 0)):
        results = records(project.latest_run() / variant)
        assert [one["trajectory"]["metrics"]["skillActivationCount"] for one in results] == [
            activations
        ] * 40
