import json
import os

import pytest

from support.agents import skill_md
from support.judges import block, grade_answer, question, submit
from support.model_server import ModelServer
from support.specs import emit, only_trial, shell
from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import plan_eval
from trialrun_core import TrialrunError

CASE = {"id": 1, "prompt": "Do it", "expectations": ["It is done"]}


def plan(project, data, file="notes/evals/evals.json"):
    project.write("notes/SKILL.md", skill_md("notes", "Takes notes.", "Body"))
    options = EvalOptions.of(eval_spec=project.write(file, data), executor="mock", skip_grade=True)
    return plan_eval(options, project.path)


def stimuli(found):
    return [one.work.item.stimulus for one in found.evals[0].stimuli]


def evaluate(project, case, line="true", **defaults):
    project.write("notes/SKILL.md", skill_md("notes", "Takes notes.", "Body"))
    project.write(".trialrun.yaml", {"defaults": {"executor": shell(line), **defaults}})
    project.write("notes/evals/evals.json", {"evals": [{"prompt": "Do it", **case}]})
    return only_trial(project.evaluate("notes/evals/evals.json", quiet=True))


@pytest.mark.parametrize(
    "data",
    [
        {"skill_name": "another-name", "evals": [CASE]},
        [CASE],
        {"test_cases": [{"id": 1, "input": "Do it", "assertions": [{"text": "It is done"}]}]},
        {"scenarios": [{"id": 1, "brief": "Do it", "assertions": [{"description": "It is done"}]}]},
        {"cases": [{**CASE, "expectations": [{"text": "It is done", "type": "behavioral"}]}]},
        b"\xef\xbb\xbf" + json.dumps([CASE], indent="\t").replace("\n", "\r\n").encode(),
        json.dumps([CASE]).encode("utf-16"),
    ],
)
def test_cases_as_people_write_them(project, data):
    found = plan(project, data)
    (one,) = stimuli(found)
    assert (one.name, one.prompt, one.rubric) == ("case-1", "Do it", ("It is done",))
    assert found.slots[0].stimulus.work.skills == (project.path / "notes",)
    assert not found.diagnostics


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("triggers", [{"query": "a", "should_trigger": True}, {"prompt": "b", "should_trigger": False}]),
        ("eval_queries", {"cases": [{"query": "a", "expected": "trigger"}, {"query": "b", "expected_use_skill": False}]}),
        ("trigger_eval", {"queries": [{"query": "a", "should_trigger": "notes"}, {"query": "b", "should_trigger": "other"}]}),
        ("evals", {"should_trigger": ["a"], "should_not_trigger": [{"prompt": "b"}]}),
        ("mine", [{"query": "a", "should_trigger": "true"}, {"query": "b", "should_trigger": "false"}]),
    ],
)  # fmt: skip
def test_queries_as_people_write_them(project, name, data):
    yes, no = stimuli(plan(project, data, f"notes/evals/{name}.json"))
    assert (yes.prompt, dict(yes.graders[0].config)) == ("a", {"required": ["notes"]})
    assert (no.prompt, dict(no.graders[0].config)) == ("b", {"disallowed": ["notes"]})
    assert (no.stop_when.skill, no.stop_when.tool_calls) == ("notes", 5)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("{", "it is not JSON"),
        ({"papers": [1]}, 'no cases and no queries; expected {"evals"'),
        ({"evals": [{"url": "x"}]}, r"evals\[0\] has no prompt \(it has url\); expected"),
        ([{**CASE, "files": ["gone.txt"]}], "there is no .*notes/gone.txt"),
        ([{**CASE, "files": ["../secret"]}], '"../secret" is outside'),
        ([{**CASE, "files": ["link"]}], '"link" is outside'),
        ([{"query": "a", "should_trigger": []}], "does not say whether the skill should load"),
    ],
)
def test_another_format_is_explained(project, data, message):
    project.write("notes/.keep", "")
    os.symlink(project.write("secret", "s"), project.path / "notes/link")
    with pytest.raises(TrialrunError, match=message):
        plan(project, data)


def test_a_spec_in_json_stays_a_spec(project):
    found = plan(project, {"name": "own", "stimuli": [{"name": "a", "prompt": "${X=b}"}]})
    assert stimuli(found)[0].prompt == "b"


def test_the_skill_is_found_from_a_repositorys_evals(project):
    for name in ("one", "two"):
        project.write(f"skills/{name}/SKILL.md", skill_md(name, "A skill.", "Body"))
    found = plan(project, {"skill_name": "two", "evals": [CASE]}, "evals/evals.json")
    assert found.slots[0].stimulus.work.skills == (project.path / "skills/two",)
    with pytest.raises(TrialrunError, match=r'set "skill_name" .*: one, two'):
        plan(project, [CASE], "evals/evals.json")


def test_checks_that_cannot_run_are_named(project):
    checks = [
        {"name": "short", "check": "word_count <= 60"},
        {"type": "shell", "command": "touch ran"},
        {"text": "It compiles", "type": "script", "command": "make"},
        {"type": "content_regex", "value": "("},
    ]
    found = plan(project, [{"prompt": "Do it", "assertions": checks, "red_flags": ["x"]}])
    assert stimuli(found)[0].rubric == ("short: word_count <= 60", "It compiles")
    said = [one.message for one in found.diagnostics if one.code == "check-not-run"]
    parts = "word_count <= 60", "touch ran", "It compiles", "not a JavaScript regex", "red_flags"
    assert [part in message for part, message in zip(parts, said, strict=True)] == [True] * 5


def test_typed_checks_see_the_answer_the_files_and_the_calls(project):
    call = {"toolName": "bash", "toolCallId": "1"}
    line = emit("tool_call", **call, arguments={"command": 'render --dpi "280"'})
    line += emit("tool_result", **call, success=True, result="from-a-tool")
    line += r"printf 'first\n> **two**\n' > out.md; echo 'Costs $5 (net)'"
    expected = [
        (True, {"type": "content_contains", "value": "costs $5 (net)"}),
        (True, {"type": "content_contains", "pattern": r"^> \*\*two"}),
        (False, {"type": "content_regex", "value": "^two"}),
        (False, {"type": "content_not_contains", "pattern": "first"}),
        (True, {"type": "ordered_content", "patterns": ["fir.t", "> **two**"]}),
        (False, {"type": "ordered_content", "patterns": ["two", "first"]}),
        (True, {"type": "behavior_contains", "pattern": 'render.*"280"'}),
        (True, {"type": "behavior_not_contains", "pattern": "from-a-tool|Do it"}),
    ]
    case = {"expected_output": "No judge is called", "assertions": [one for _, one in expected]}
    details = evaluate(project, case, line).grade.details
    assert [(one.passed, one.errored) for one in details] == [(ok, False) for ok, _ in expected]


@pytest.mark.parametrize(("advisory", "passed"), [(False, False), (True, True)])
def test_each_expectation_decides_whatever_the_judges_overall_score(project, advisory, passed):
    checks = ["It is done", {"text": "It is polite", "advisory": advisory}]
    with ModelServer() as judge:
        answer = grade_answer(int(not passed), {"It is done": 1, "It is polite": 0})
        judge.script("", submit(**answer))
        case = {"expected_output": "THE REFERENCE", "expectations": checks}
        trial = evaluate(project, case, "echo ok", judge_provider=block(judge), judge_model="j")
    assert trial.passed is passed
    lines = trial.grade.details[0].details
    assert [(one.passed, one.evidence[-9:]) for one in lines] == [
        (True, "t is done"),
        (False, "is polite"),
    ]
    assert "THE REFERENCE" in question(judge.requests[0])


def test_the_agent_gets_the_named_files_and_no_answers(project):
    for name in (
        "evals/files/in.txt",
        "evals/files/answer.txt",
        "evals/triggers.json",
        ".git/HEAD",
    ):
        project.write(f"notes/{name}", "text")
    project.write("notes/out/run-1/run.json", "{}")
    project.write("notes/out/run-1/sources/0-evals.json.txt", "answers")
    case = {"files": [{"path": "evals/files/in.txt"}]}
    assert evaluate(project, case, "find . -type f | sort").trajectory.output.split() == [
        "./evals/files/in.txt",
        "./notes/SKILL.md",
        "./notes/evals/files/in.txt",
    ]
    whole = evaluate(project, {"files": ["evals"]}, "find . -type f").trajectory.output
    assert "./evals/files/in.txt" in whole and ".json" not in whole


def test_a_run_from_before_evals_were_hidden_keeps_them(project):
    project.write("notes/SKILL.md", skill_md("notes", "Takes notes.", "Body"))
    project.write("notes/evals/data.txt", "old\n")
    task = {"name": "a", "prompt": "Go", "graders": [{"type": "run-command", "config": {"command": "grep new notes/evals/data.txt"}}]}  # fmt: skip
    executor = shell("echo new >> notes/evals/data.txt")
    spec = {"name": "e", "defaults": {"executor": executor, "runs": 2}, "stimuli": [task]}
    project.write("eval.yaml", {**spec, "agent_environment": {"skills": ["notes"]}})
    assert not project.evaluate("eval.yaml", quiet=True).passed

    run = project.evaluate("eval.yaml", quiet=True, stage_skill_evals=True).run_dir
    manifest = json.loads((run / "run.json").read_text())
    del manifest["hidesSkillEvals"], manifest["invocation"]["options"]["stage_skill_evals"]
    (run / "run.json").write_text(json.dumps({**manifest, "status": "running"}))
    (run / "results.jsonl").write_text((run / "results.jsonl").read_text().splitlines(True)[0])
    for command in (("resume", run), ("grade", "--run-dir", run)):
        done = project.cli(*command)
        assert done.exit_code == 0, done.output
