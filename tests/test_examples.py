from pathlib import Path

from support.specs import records

DEMO = Path(__file__).parent.parent / "examples/fix-a-bug"


def test_the_demo_passes(project):
    assert project.cli("eval", "-e", DEMO).exit_code == 0
    assert [record["passed"] for record in records(project.latest_run())] == [True] * 3


def test_the_demo_with_a_broken_agent_fails_and_explains_itself(project):
    done = project.cli("eval", "-e", DEMO, "--runs", "1", env={"BROKEN_AGENT": "1"})
    assert done.exit_code == 1
    for part in ("the tests pass", "eval.yaml:26", "exit code 0", "19.5 != 15", "results.jsonl:1"):
        assert part in done.stdout


def test_the_skill_experiment_runs_both_variants_and_compares_them(project):
    file = DEMO.parent / "with-and-without-skill/experiment.yaml"
    done = project.cli("experiment", "run", file, "--compare")
    assert done.exit_code == 0, done.output
    for variant, activations in (("with-skill", 1), ("without-skill", 0)):
        results = records(project.latest_run() / variant)
        assert [one["trajectory"]["metrics"]["skillActivationCount"] for one in results] == [
            activations
        ] * 40
