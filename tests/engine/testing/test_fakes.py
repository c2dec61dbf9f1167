"""The fake contexts serve real plugins, and refuse what the engine would."""

import asyncio

import pytest

from support.judges import grade_answer
from trialrun.inputs.plugins import new_plugins, validate_config
from trialrun.testing import FakeExecutorContext, FakeGraderContext, sample_run
from trialrun_core import AssistantMessage, CommandResult, GraderError, ToolCall
from trialrun_core.judge import JudgeRequest
from trialrun_core.loader import kinds


def graded(name, config, files=(), **evidence):
    grader = new_plugins().get(kinds.GRADER, name)
    ctx = FakeGraderContext(config=validate_config(grader, config), **evidence)
    for file in files:
        (ctx.workspace / file).write_text("hello")
    result = grader.grade(ctx)
    return (asyncio.run(result) if asyncio.iscoroutine(result) else result), ctx


def test_the_output_is_the_last_message():
    events = [ToolCall(tool_name="bash", tool_call_id="1"), AssistantMessage(content="3 pass")]
    result, ctx = graded("output-matches", {"pattern": r"\d pass"}, events=events)
    assert result.passed and ctx.trajectory.metrics.tool_call_count == 1


def test_globs_see_the_workspace():
    assert graded("file-exists", {"path": "*.txt"}, files=["a.txt"])[0].passed
    assert not graded("file-exists", {"path": "*.txt"}, files=["a.md"])[0].passed


def test_commands_are_scripted_and_recorded():
    results = [CommandResult(exit_code=2)]
    result, ctx = graded("run-command", {"command": "make test"}, results=results)
    assert (result.passed, ctx.commands) == (False, ["make test"])
    with pytest.raises(AssertionError, match="add one to results="):
        asyncio.run(ctx.run("make again"))


def test_a_judge_is_scripted_and_recorded():
    config = {"prompt": "Is it kind?"}
    result, ctx = graded("prompt", config, output="Thanks!", answers=[grade_answer(5)])
    assert result.passed and "Thanks!" in "".join(ctx.questions[0].evidence.values())


def test_an_answer_that_no_real_judge_could_give_is_refused():
    request = JudgeRequest(prompt="?", answer_schema={"type": "object", "required": ["kind"]})
    with pytest.raises(Exception, match="'kind' is a required property"):
        asyncio.run(FakeGraderContext(answers=[{}]).judge(request))


def test_a_missing_diff_is_an_error_and_not_an_empty_one():
    with pytest.raises(GraderError):
        asyncio.run(FakeGraderContext().diff())


def test_an_executor_gets_its_turns_and_leaves_its_traces():
    async def execute(ctx):
        ctx.describe(model=ctx.model)
        async for prompt in ctx.prompts():
            ctx.emit(AssistantMessage(content=prompt.upper()), agent_id="sub")
        ctx.fact("com.example.energy", 2.5)

    ctx = FakeExecutorContext(turns=["a", "b"], model="m")
    asyncio.run(execute(ctx))
    assert [(one.data.content, one.agent_id) for one in ctx.events] == [("A", "sub"), ("B", "sub")]
    assert (ctx.facts, ctx.described) == ({"com.example.energy": 2.5}, {"model": "m"})
    with pytest.raises(ValueError):
        ctx.fact("com.example.energy", 3)


def test_the_sample_run_has_every_sort_of_result(tmp_path):
    found = {(one.stimulus, one.status, one.passed) for one in sample_run(tmp_path).trials()}
    assert found == {
        ("passes", "success", True),
        ("fails", "success", False),
        ("agent-error", "error", False),
        ("grader-error", "success", False),
        ("ungraded", "success", None),
        ("skipped", "skipped", None),
    }
    assert sample_run(tmp_path, stop_early=True).summary.unrun
