"""A small run with every sort of result, to try reporters and reports on."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trialrun.inputs.plugins import validate_config
from trialrun.inputs.project import Project
from trialrun.inputs.spec.loading import load_data
from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import add_eval, finish_plan, new_plan
from trialrun.plan.reporters import ChosenReporter
from trialrun.run.result import RunResult
from trialrun.run.start import start_run
from trialrun_core import (
    AgentError,
    AssistantMessage,
    EventData,
    ExecutorContext,
    GraderContext,
    GraderError,
    GraderResult,
    TokenUsage,
    ToolCall,
    ToolResult,
)
from trialrun_core.loader import check_item, kinds

AWKWARD_TEXT = 'héllo 世界 🙂 <b>&"quoted"</b> | `a`\r\n\x1b[31m\x00\\'
SESSION: tuple[EventData, ...] = (
    ToolCall(tool_name="bash", tool_call_id="1", arguments={"command": "ls"}, kind="shell"),
    ToolResult(tool_name="bash", tool_call_id="1", result="notes.txt"),
    TokenUsage(input_tokens=100, output_tokens=20, model="sample", cost_usd=0.001),
    AssistantMessage(content="I wrote notes.txt."),
)


class _Agent:
    name = "sample"

    async def execute(self, ctx: ExecutorContext) -> str | None:
        if ctx.stimulus.name == "agent-error":
            raise AgentError("the agent crashed")
        async for _ in ctx.prompts():
            (ctx.workspace / "notes.txt").write_text("hello\n")
            for event in SESSION:
                ctx.emit(event)
        return AWKWARD_TEXT if ctx.stimulus.name == "fails" else None


class _Grader:
    name = "sample"

    def grade(self, ctx: GraderContext) -> GraderResult:
        if ctx.stimulus.name == "grader-error":
            raise GraderError("the grader could not decide")
        output = ctx.trajectory.output
        passed = "notes.txt" in output
        evidence = f"the answer {'names' if passed else 'does not name'} the file"
        return GraderResult(passed=passed, evidence=evidence, wanted="notes.txt", found=output)


def sample_run(
    folder: Path,
    *,
    reporter: Any = None,
    config: Mapping[str, Any] | None = None,
    stop_early: bool = False,
) -> RunResult:
    """Run it under `folder`, with `reporter` and its `config` if given. It costs nothing.

    The eval `sample` runs on the models `a` and `b`. Its stimuli, of one trial each, are `passes`,
    `fails`, `agent-error` (with no trajectory), `grader-error`, `ungraded` and `skipped`. The eval
    `broken` cannot be planned. With `stop_early`, the run's budget ends it after two trials.
    """
    folder = folder.absolute()
    project = Project(folder)
    budget = 1 if stop_early else None
    options = EvalOptions.of(model="a,b", workers=1, max_total_tokens=budget)
    plan = new_plan(options, project, folder, folder)
    plan.configurer.plugins.add(kinds.EXECUTOR, _Agent())
    plan.configurer.plugins.add(kinds.GRADER, _Grader())
    if reporter is not None:
        check_item(kinds.REPORTER, reporter)
        name = getattr(reporter, "name", type(reporter).__name__)
        chosen = ChosenReporter(name, reporter, validate_config(reporter, config))
        plan = replace(plan, reporters=(chosen,))

    graded = {"graders": [{"type": "sample"}]}
    stimuli: dict[str, Mapping[str, Any]] = {
        **dict.fromkeys(("passes", "fails", "agent-error", "grader-error"), graded),
        "ungraded": {},
        "skipped": {"supported_executors": ["mock"]},
    }
    broken: dict[str, Mapping[str, Any]] = {"unknown-grader": {"graders": [{"type": "unknown"}]}}
    for name, listed in {"sample": stimuli, "broken": broken}.items():
        tasks = [
            {"name": key, "prompt": "Write notes.txt.", **more} for key, more in listed.items()
        ]
        raw = {"name": name, "defaults": {"executor": "sample"}, "stimuli": tasks}
        plan = add_eval(plan, load_data(raw, folder / f"{name}.yaml", project))
    return start_run(finish_plan(plan), folder)
