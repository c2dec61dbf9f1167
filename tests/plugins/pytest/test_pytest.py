"""The pytest plugin, in pytest processes of its own."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

SAYS_HELLO = [{"type": "output-contains", "config": {"substring": "hello"}}]


def spec(project, *stimuli, folder="evals/a", command="cat", defaults=None, **more):
    """Its agent notes each start in the file `started`."""
    config = {"command": f"echo >> '{project.path}/started'; {command}"}
    content = {
        "name": folder.rpartition("/")[2],
        "defaults": {"executor": {"name": "command", "config": config}, **(defaults or {})},
        "stimuli": [{"prompt": "hello", "graders": SAYS_HELLO, **one} for one in stimuli],
    }
    project.write(f"{folder}/eval.yaml", content | more)


def starts(project):
    file = project.path / "started"
    return len(file.read_text()) if file.exists() else 0


class Session:
    def __init__(self, project, *arguments):
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "--junit-xml=junit.xml", *arguments],
            cwd=project.path,
            capture_output=True,
            text=True,
        )
        self.exit_code, self.output = done.returncode, done.stdout + done.stderr
        self.outcomes, self.texts = {}, {}
        report = project.path / "junit.xml"
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
            marks = [one for one in case if one.tag != "properties"]
            self.outcomes[case.get("name")] = marks[0].tag if marks else "passed"
            self.texts[case.get("name")] = marks[0].text if marks else ""


def test_without_the_flag_nothing_is_collected_run_or_imported(project):
    spec(project, {"name": "greets"})
    project.write(
        "test_plain.py",
        """import sys

def test_agent(run_agent):
    run_agent("hello", executor="mock")

def test_imports():
    assert [name for name in sys.modules if name.startswith("trialrun")] == ["trialrun_pytest"]
""",
    )
    session = Session(project)
    assert session.outcomes == {"test_agent": "skipped", "test_imports": "passed"}
    assert starts(project) == 0 and not (project.path / "trialrun-results").exists()


@pytest.mark.parametrize("flags", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_only_a_stimulus_that_was_graded_and_passed_passes(project, flags):
    crashes = [{"type": "program", "config": {"program": "echo", "args": ["not json"]}}]
    spec(
        project,
        {"name": "passes"},
        {"name": "p*[s]"},
        {"name": "fails", "prompt": "goodbye"},
        {"name": "ungraded", "graders": []},
        {"name": "elsewhere", "supported_executors": ["mock"]},
    )
    # Any score reaches this threshold.
    lax = {"scoring": {"threshold": 0}}
    spec(project, {"name": "agent-error"}, folder="evals/b", command="echo hello; exit 3", **lax)
    spec(project, {"name": "grader-error", "graders": crashes}, folder="evals/c", **lax)
    session = Session(project, "--trialrun", "evals/", *flags)

    assert session.exit_code == 1
    assert session.outcomes == {
        **dict.fromkeys(["passes", "p*[s]"], "passed"),
        **dict.fromkeys(["fails", "ungraded", "agent-error", "grader-error"], "failure"),
        "elsewhere": "skipped",
    }
    assert starts(project) == 5
    text = session.texts["fails"]
    assert all(part in text for part in ("evals/a/eval.yaml:", "wanted:", "found:  goodbye"))
    assert "agent error" in session.texts["agent-error"]
    assert "no graders" in session.texts["ungraded"]
    assert ".py" not in "".join(session.texts[name] for name in ("fails", "agent-error"))
    shown = project.cli("show", *text.rpartition("trialrun view ")[2].split())
    assert "fails" in shown.stdout


def test_k_chooses_by_name_eval_and_tag(project):
    stimuli = [{"name": "one"}, {"name": "two", "tags": {"tier": "smoke"}}, {"name": "three"}]
    spec(project, *stimuli)
    spec(project, {"name": "four"}, folder="evals/b", name="billing")
    session = Session(project, "--trialrun", "evals", "-k", "one or tier:smoke or billing")
    assert session.outcomes == dict.fromkeys(["one", "two", "four"], "passed")
    assert starts(project) == 3


def test_a_node_id_and_the_flags(project):
    grader = {"type": "output-contains", "config": {"substring": "${WORD} from b"}}
    stimuli = [{"name": "one", "graders": [grader]}, {"name": "two"}]
    spec(project, *stimuli, command="echo hi from $TRIALRUN_MODEL")
    flags = ["--trialrun-model=a,b", "--trialrun-runs=2", "--trialrun-param=WORD=hi"]
    node = "evals/a/eval.yaml::one[b]"
    session = Session(project, "--trialrun", *flags, "--trialrun-output-dir=out", node)
    assert session.outcomes == {"one[b]": "passed"}, session.output
    assert starts(project) == 2 and len(list(project.path.glob("out/*/results.jsonl"))) == 1


def test_the_threshold_applies_to_each_stimulus(project):
    half = [*SAYS_HELLO, {"type": "file-exists", "config": {"path": "absent"}}]
    stimuli = [{"name": "half", "graders": half}, {"name": "none", "prompt": "no", "graders": half}]
    spec(project, *stimuli, scoring={"threshold": 0.5}, defaults={"runs": 3})
    session = Session(project, "--trialrun")
    assert session.outcomes == {"half": "passed", "none": "failure"}
    assert "below the threshold" in session.texts["none"]
    assert session.texts["none"].count("found:  no\n") == 1


def test_a_bad_spec_stops_the_session_before_any_agent_starts(project):
    spec(project, {"name": "fine"})
    spec(project, {"name": "typo", "graders": [{"type": "complete"}]}, folder="evals/b")
    project.write("evals/c/eval.yaml", "name: [")
    session = Session(project, "--trialrun", "evals")
    assert (session.exit_code, starts(project)) == (2, 0)
    assert 'did you mean "completed"' in session.output and "c/eval.yaml:" in session.output
    assert "Traceback" not in session.output and ".py:" not in session.output


def test_a_fixtures_tests_are_not_ours_and_no_eval_is_dropped(project):
    files = {"files": [{"src": "../a-repo", "dest": "."}]}
    spec(project, {"name": "builds"}, folder="evals/build", agent_environment=files)
    spec(project, {"name": "ignored"}, folder="evals/venv")
    project.write("evals/a-repo/conftest.py", "raise SystemExit")
    project.write("evals/a-repo/test_bug.py", "def test_bug(): assert False")
    project.write("evals/test_mine.py", "def test_mine(): pass")
    session = Session(project, "--trialrun", "evals", "--ignore=evals/venv")
    assert session.outcomes == {"builds": "passed", "test_mine": "passed"}
    assert "fixtures: evals/a-repo" in session.output


def test_the_fixture(project):
    project.write("tests/repo/old.txt", "old\n")
    project.write(
        "tests/agent.sh",
        """#!/bin/sh
echo '{"type":"tool_call","data":{"toolName":"bash","toolCallId":"1"}}' >> "$TRIALRUN_EVENTS"
mv old.txt new.txt && cat
""",
    )
    project.write(
        "tests/test_agent.py",
        """def shell(command):
    return {"executor": "command", "config": {"command": command}}

def test_passes(run_agent):
    run = run_agent("Rename it.", files="repo", **shell(["./agent.sh"]))
    assert run.output == "Rename it."
    assert [call.tool_name for call in run.tool_calls] == ["bash"]
    assert run.trajectory.metrics.tool_call_count == 1
    assert (run.workspace / "new.txt").read_text() == "old\\n" and "new.txt" in run.diff

    again = run_agent(["one", "two"], **shell("cat"))
    assert (again.output, again.diff) == ("two", "")
    assert (run.workspace / "new.txt").exists() and not (again.workspace / "new.txt").exists()

def test_crash(run_agent):
    assert not run_agent("Go.", **shell("echo no key >&2; exit 1")).tool_calls

def test_timeout(run_agent):
    assert not run_agent("Go.", timeout="100ms", **shell("sleep 60")).tool_calls

def test_grader(run_agent):
    graders = [{"type": "file-exists", "config": {"path": "absent"}}]
    run_agent("Go.", executor="mock", stimulus={"graders": graders})

def test_typo(run_agent):
    run_agent("Go.", executor="mok")

def test_plain():
    pass
""",
    )
    session = Session(project, "--trialrun", "-m", "trialrun")
    failures = ["test_crash", "test_timeout", "test_grader", "test_typo"]
    assert session.outcomes == {"test_passes": "passed", **dict.fromkeys(failures, "failure")}
    assert "no key" in session.texts["test_crash"] and "timeout" in session.texts["test_timeout"]
    assert 'did you mean "mock"' in session.texts["test_typo"]
    assert (project.path / "tests/repo/old.txt").exists()

    flags = "--trialrun", "--trialrun-executor=mock", "-k", "crash"
    assert Session(project, *flags).outcomes == {"test_crash": "passed"}
