"""A stored grade stands only if all that it rested on is unchanged."""

import os

import pytest

from support.documents import outcomes, printed
from support.specs import grader, records, run, shell, spec, stimulus

# An ignored file is not in the patch, so no command can run in a rebuilt workspace.
AGENT = shell("mkdir build; echo 1 > build/o")
FIXTURE = {"files": [{"src": "fixture", "dest": "."}]}
PLUGIN = """
from trialrun_core import GraderResult
import rule

class Own:
    name = "own"

    def grade(self, ctx):
        return GraderResult(passed=ctx.workspace.is_dir() and rule.HOLDS)

def register_graders(registry):
    registry.register(Own())
"""


def command(line):
    return grader("run-command", command=line)


def regraded(project, folder):
    [found] = printed(project.cli("grade", "--run-dir", folder, "--output", "jsonl"))
    return outcomes(found)


@pytest.mark.parametrize(
    ("changed", "entry", "keys"),
    [
        (
            "check.sh",
            command("sh c"),
            {"grading_environment": {"files": [{"src": "check.sh", "dest": "c"}]}},
        ),
        ("check.sh", command("cd . && sh HERE/check.sh"), {}),
        ("my tools/check.sh", command("sh 'HERE/my tools/check.sh'"), {}),
        ("check.sh", grader("program", program="sh", args=["HERE/check.sh"]), {}),
        ("bin/my-check", command("cd HERE/bin && ./my-check"), {}),
        ("check.sh", command("sh HERE/*.sh"), {}),
        ("my tools/check.sh", command("find 'HERE/my tools' -type f -exec sh {} +"), {}),
        ("check.py", command("true HERE/check.py::test_total"), {}),
        ("fixture/t/check.sh", command("sh t/check.sh"), {}),
        ("bin/my-check", command("my-check --strict"), {}),
        ("rule.py", command("python3 HERE/check.py"), {}),
        ("rule.py", grader("own"), {}),
        ("own.py", grader("own"), {}),
    ],
)
def test_a_change_to_what_a_grade_rested_on_ends_it(project, monkeypatch, changed, entry, keys):
    for name in ("check.sh", "my tools/check.sh", "fixture/t/check.sh", "bin/my-check"):
        project.write(name, "#!/bin/sh\nexit 0\n").chmod(0o755)
    project.write("fixture/.gitignore", "build/")
    project.write("check.py", "import rule")
    project.write("rule.py", "HOLDS = True\n")
    project.write("own.py", PLUGIN)
    monkeypatch.setenv("PATH", f"{project.path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    config = {
        key: [one.replace("HERE", str(project.path)) for one in value]
        if isinstance(value, list)
        else value.replace("HERE", str(project.path))
        for key, value in entry["config"].items()
    }
    task = stimulus("s", entry | {"config": config}, agent_environment=FIXTURE, **keys)
    folder = run(project, spec(task, executor=AGENT), grader_plugin="./own.py").run_dir

    assert regraded(project, folder) == ["pass kept"]
    with (project.path / changed).open("a") as file:
        file.write("# Changed.\n")
    assert regraded(project, folder) == ["error"]


def test_a_log_that_a_grader_writes_is_nothing_that_it_rests_on(project):
    project.write("fixture/.gitignore", "build/")
    line = f"date >> {project.path}/log; cd {project.path}; mkdir .cache; date > .cache/a.py"
    task = stimulus("s", command(line), agent_environment=FIXTURE)
    folder = run(project, spec(task, executor=AGENT)).run_dir
    assert regraded(project, folder) == ["pass kept"]


def test_resume_grades_again_what_an_older_program_passed(project):
    check, calls = project.write("check.sh", "exit 0"), project.write("calls", "")
    task = stimulus("s", command(f"sh {check}"))
    folder = run(project, spec(task, executor=shell(f"echo x >> {calls}"))).run_dir
    check.write_text("exit 1")
    assert project.cli("resume", folder).exit_code == 1
    assert [record["passed"] for record in records(folder)] == [False]
    assert calls.read_text() == "x\n"
