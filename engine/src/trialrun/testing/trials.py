"""Trying one grader or executor without a spec."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from trialrun.inputs.documents.site import InvalidInput
from trialrun.inputs.project import Project
from trialrun.inputs.spec.loading import load_data
from trialrun.model.metrics import last_answer, metrics_of
from trialrun.model.work import Replay
from trialrun.plan.model import Plan
from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import add_eval, new_plan
from trialrun.run.signals import Interrupt, run_interruptibly
from trialrun.stages.grade.file_changes import from_diff
from trialrun.trial.worker import Worker
from trialrun_core import Event, EventData, GraderResult, Trajectory, TrialResult, parse_event
from trialrun_core.loader import Kind, kinds


def grade(
    grader: Any,
    *,
    config: Mapping[str, Any] | None = None,
    output: str | None = None,
    events: Iterable[EventData | Mapping[str, Any]] = (),
    workspace: Path | None = None,
    diff: str | None = None,
    end_reason: str | None = None,
    stimulus: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
    spec_dir: Path | None = None,
) -> GraderResult:
    """Grade made-up evidence. `grader` is an instance, or an installed one's name.

    `stimulus` and `defaults` hold further keys of a spec. A bad config raises `TrialrunError`.
    """
    evidence = {**evidence_of(events, output), "end_reason": end_reason, "diff": diff}
    if diff is not None:  # A made-up diff is all that changed.
        evidence["file_changes"] = from_diff(diff, None)
    entry = {"type": name_of(grader), "config": config}
    own = {**(stimulus or {}), "graders": [entry]}
    result = _run(kinds.GRADER, grader, own, defaults or {}, spec_dir, evidence, workspace)
    if result.grade is None:
        raise AssertionError(f"the trial failed before grading: {result.error}")
    return result.grade.details[0]


def execute(
    executor: Any,
    *,
    prompt: str = "Do the task.",
    turns: Sequence[str] | None = None,
    config: Mapping[str, Any] | None = None,
    model: str | None = None,
    timeout: str = "30s",
    stimulus: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
    spec_dir: Path | None = None,
) -> TrialResult:
    """Make one attempt at one trial. `executor` is an instance, or an installed one's name."""
    own = {**({"turns": list(turns)} if turns else {"prompt": prompt}), **(stimulus or {})}
    agent = {"name": name_of(executor), "config": config}
    settings = {"executor": agent, "model": model, "timeout": timeout, **(defaults or {})}
    return _run(kinds.EXECUTOR, executor, own, settings, spec_dir)


def as_event(given: EventData | Event | Mapping[str, Any]) -> Event:
    if isinstance(given, EventData):
        return parse_event({"type": given.tag, "data": given})
    return parse_event(given) if isinstance(given, Mapping) else given


def evidence_of(
    events: Iterable[EventData | Mapping[str, Any]], output: str | None
) -> dict[str, Any]:
    """The fields of a trajectory with these events."""
    parsed = tuple(map(as_event, events))
    output = last_answer(parsed) if output is None else output
    return {"events": parsed, "metrics": metrics_of(parsed), "output": output}


def refuse_errors(plan: Plan) -> None:
    """The spec is made up, so its problems have no place in a file."""
    if errors := [one for one in plan.diagnostics if one.severity == "error"]:
        raise InvalidInput([one.model_copy(update={"location": None}) for one in errors])


def name_of(plugin: Any) -> str:
    return plugin if isinstance(plugin, str) else str(plugin.name)


class _Unwatched:
    def phase(self, *_: object) -> None: ...

    spent = rate_limited = warn = phase


def _run(
    kind: Kind,
    plugin: Any,
    stimulus: Mapping[str, Any],
    defaults: Mapping[str, Any],
    spec_dir: Path | None,
    evidence: Mapping[str, Any] | None = None,
    workspace: Path | None = None,
) -> TrialResult:
    folder = (spec_dir or Path.cwd()).absolute()
    project = Project(folder)
    plan = new_plan(EvalOptions(output="jsonl"), project, folder, Path(tempfile.gettempdir()))
    if not isinstance(plugin, str):
        plan.configurer.plugins.add(kind, plugin)
    stimulus = {
        "name": "test",
        **({} if "turns" in stimulus else {"prompt": "Do the task."}),
        **stimulus,
    }
    raw = {"name": "test", "defaults": dict(defaults), "stimuli": [stimulus]}
    plan = add_eval(
        plan, load_data(raw, folder / "eval.yaml", project), runs_agent=evidence is None
    )
    refuse_errors(plan)

    work = plan.evals[0].stimuli[0].work
    if evidence is not None:
        trajectory = Trajectory(id="test", stimulus=work.item.stimulus, **evidence)
        work = work.model_copy(
            update={"replay": Replay(trajectory=trajectory, workspace=workspace)}
        )

    async def main(_: Interrupt) -> TrialResult:
        worker = Worker(plan.configurer, plan.redactor)
        try:
            return (await worker.run(work, None, _Unwatched())).result
        finally:
            await worker.close()

    return run_interruptibly(main)
