"""What was spent stays counted, and a finished agent's work is not paid for twice."""

import signal

import pytest

from support.cli import started
from support.specs import emit, grader, records, run, shell, spec, stimulus, wait_for

DOLLAR = emit("token_usage", inputTokens=100, outputTokens=0, costUsd=1)


def count(file):
    return len(file.read_text().split())


@pytest.fixture
def paid(project):
    return project.write("paid", "")


def stop(project, condition, number, *flags):
    with started(project, "eval", "-e", "eval.yaml", "--max-cost", "2", *flags) as process:
        wait_for(condition)
        process.send_signal(number)
        process.wait()
    project.write("go", "")
    return project.latest_run()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_work_that_awaits_its_grade_counts_and_is_graded_at_the_limit(project, paid, number):
    grading = project.write("grading", "")
    slow = f"echo x >> {grading}; test -e {project.path}/go || sleep 600"
    task = stimulus("s", grader("run-command", command=slow), runs=6)
    project.write("eval.yaml", spec(task, executor=shell(f"echo x >> {paid}; {DOLLAR}")))
    folder = stop(project, lambda: count(grading) == 2, number, "--workers", "2")

    resumed = project.cli("resume", folder, "--workers", "1")
    assert (resumed.exit_code, "it spent $2" in resumed.output) == (1, True)
    assert count(paid) == 2
    assert [record["passed"] for record in records(folder)] == [True, True]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_calls_of_an_agent_that_was_stopped_count(project, paid, number):
    agent = f"echo x >> {paid}; {DOLLAR} test -e {project.path}/go || sleep 600"
    project.write("eval.yaml", spec(stimulus(runs=6), executor=shell(agent)))
    folder = stop(
        project,
        lambda: (
            list(project.path.glob("*/*/spend.ndjson"))
            and count(next(project.path.glob("*/*/spend.ndjson")))
        ),
        number,
        "--workers",
        "1",
    )

    project.cli("resume", folder)
    assert (count(paid), len(records(folder))) == (2, 1)
    project.cli("resume", folder, "--max-cost", "inf")
    [summary] = records(folder, "run-summary")
    assert summary["spend"] == {"totalTokens": 700, "costUsd": 7, "unpricedModels": []}


def test_a_run_with_no_ledger_is_counted_from_its_results(project, paid):
    agent = shell(f"echo x >> {paid}; {DOLLAR}")
    folder = run(project, spec(stimulus(runs=6), executor=agent), max_cost=2, workers=1).run_dir
    (folder / "spend.ndjson").unlink()
    for limit in (3, 4):
        project.cli("resume", folder, "--max-cost", str(limit))
        assert count(paid) == limit
