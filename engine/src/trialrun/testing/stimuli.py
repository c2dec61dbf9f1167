"""A spec's stimuli one by one, for a test runner."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trialrun.api import evaluate
from trialrun.inputs.project import find_project
from trialrun.inputs.project.discovery import discover_in
from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import plan_eval
from trialrun.run.result import RunResult
from trialrun_core import Diagnostic, TrialItem, TrialrunError

__all__ = ["PlannedStimulus", "find_specs", "list_stimuli"]


@dataclass(frozen=True, kw_only=True)
class PlannedStimulus:
    """One stimulus on one model."""

    item: TrialItem
    """Its first trial."""
    skip_reason: str | None
    inputs: Sequence[Path]
    """The files and folders that its eval depends on."""
    warnings: Sequence[Diagnostic]
    """Its eval's."""
    _spec: Path
    _options: dict[str, Any] = field(repr=False)

    def run(self) -> RunResult:
        """Run its trials, in a run folder of their own."""
        only: dict[str, Any] = {"stimulus": glob.escape(self.item.stimulus.name)}
        if self._options.get("model"):
            only["model"] = [self.item.model]
        return evaluate(self._spec, **self._options | only)


def find_specs(folder: Path) -> list[Path]:
    """Those that `trialrun eval -e FOLDER` would run."""
    return discover_in(folder.absolute(), find_project(folder))


def list_stimuli(spec: Path, **options: Any) -> list[PlannedStimulus]:
    """What `trialrun.evaluate` would run. Raises `TrialrunError` if it could not."""
    plan = plan_eval(EvalOptions.of(eval_spec=[spec], **options), Path.cwd())
    if failure := next((one.planned.failure for one in plan.evals if one.planned.failure), None):
        raise TrialrunError(failure)
    warnings = [one for one in plan.diagnostics if one.severity == "warning"]
    return [
        PlannedStimulus(
            item=stimulus.work.item,
            skip_reason=stimulus.skip_reason,
            inputs=one.inputs,
            warnings=warnings,
            _spec=spec,
            _options=options,
        )
        for one in plan.evals
        for stimulus in one.stimuli
    ]
