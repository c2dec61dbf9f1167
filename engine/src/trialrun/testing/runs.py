"""Running an agent on one task, to assert on what it did."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trialrun.api import _passing_signals_on
from trialrun.inputs.project import find_project
from trialrun.inputs.spec.loading import load_data
from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import add_eval, finish_plan, new_plan
from trialrun.run.start import start_run
from trialrun.testing.trials import name_of, refuse_errors
from trialrun_core import ToolCall, Trajectory, TrialItem, TrialResult, TrialrunError
from trialrun_core.loader import kinds


@dataclass(frozen=True, kw_only=True, repr=False)
class AgentRun:
    """One trial of an agent, for a test to make assertions on."""

    item: TrialItem
    result: TrialResult
    workspace: Path
    """As the agent left it."""
    run_dir: Path

    def __repr__(self) -> str:
        return f"<AgentRun in {self.run_dir}>"

    @property
    def trajectory(self) -> Trajectory:
        return self.result.trajectory or Trajectory(stimulus=self.item.stimulus)

    @property
    def output(self) -> str:
        return self.trajectory.output

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [one.data for one in self.trajectory.events if isinstance(one.data, ToolCall)]

    @property
    def diff(self) -> str:
        """Raises `TrialrunError` if none was taken, which is not the same as no change."""
        trajectory = self.trajectory
        if trajectory.diff_path is None and (trajectory.diff_error or not self.result.trajectory):
            raise TrialrunError(trajectory.diff_error or "the agent did not run, so it has no diff")
        patch = (self.run_dir / trajectory.diff_path).read_bytes() if trajectory.diff_path else b""
        return patch.decode(errors="replace")


def run_agent(
    prompt: str | Sequence[str],
    *,
    executor: Any,
    workspace: Path,
    config: Mapping[str, Any] | None = None,
    files: str | Path | None = None,
    name: str = "agent",
    stimulus: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
    spec_dir: Path | None = None,
    **options: Any,
) -> AgentRun:
    """Run one trial as `trialrun eval` would, and keep its workspace under `workspace`.

    Several prompts are turns. `files` is a folder that the workspace starts as. `stimulus` and
    `defaults` hold further keys of a spec in `spec_dir`, and `options` are `evaluate`'s.
    """
    folder, cwd = (spec_dir or Path.cwd()).absolute(), Path.cwd()
    project = find_project(folder)
    given = EvalOptions.of(**{**options, "runs": 1, "workspace": workspace})
    if len(given.model) > 1:
        raise TrialrunError("an agent runs on one model at a time; name only one")
    plan = new_plan(given, project, folder, cwd)
    if not isinstance(executor, str):
        plan.configurer.plugins.add(kinds.EXECUTOR, executor)

    task = {"prompt": prompt} if isinstance(prompt, str) else {"turns": list(prompt)}
    raw = {
        "name": re.sub(r"[^\w.-]+", "-", name).strip("-"),
        "defaults": {"executor": {"name": name_of(executor), "config": config}, **(defaults or {})},
        "agent_environment": {"files": [{"src": str(files), "dest": "."}]} if files else None,
        "stimuli": [{"name": "task", **task, **(stimulus or {})}],
    }
    plan = add_eval(plan, load_data(raw, folder / "eval.yaml", project))
    refuse_errors(plan)
    plan = finish_plan(plan)
    (slot,) = plan.slots
    assert slot.workspace
    run = _passing_signals_on(start_run(plan, cwd))
    trial = next(run.trials(), None)
    if trial is None:
        raise TrialrunError(f"the agent did not finish: {run.summary.stop_reason}")
    return AgentRun(
        item=slot.item(), result=trial.to_result(), workspace=slot.workspace, run_dir=run.run_dir
    )
