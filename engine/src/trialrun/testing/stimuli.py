"""A spec's stimuli one by one, for a test runner."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trialrun.api import evaluate
from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import plan_eval
from trialrun.project import find_project
from trialrun.project.discovery import discover, discover_in
from trialrun.run.result import RunResult
from trialrun_core import TrialItem, TrialrunError


@dataclass(frozen=True, kw_only=True)
class PlannedStimulus:
    """One stimulus on one model."""

    item: TrialItem
    """Its first trial."""
    skip_reason: str | None
    inputs: Sequence[Path]
    """The files and folders that its eval depends on."""
    _options: dict[str, Any] = field(repr=False)

    def run(self) -> RunResult:
        """Run its trials, in a run folder of their own."""
        only = {"stimulus": glob.escape(self.item.stimulus.name)}
        model = {"model": [self.item.model]} if self._options.get("model") else {}
        return evaluate(self.item.eval_file_path, **{**self._options, **only, **model})


def find_specs(folder: Path | None = None) -> list[Path]:
    """Those that `trialrun eval -e FOLDER` would run; by default, the current project's."""
    project = find_project(folder or Path.cwd())
    return discover_in(folder.absolute(), project) if folder else discover(project)


def list_stimuli(spec: str | Path, **options: Any) -> list[PlannedStimulus]:
    """What `trialrun.evaluate` would run. Raises `TrialrunError` if it could not."""
    plan = plan_eval(EvalOptions.of(eval_spec=[spec], **options), Path.cwd())
    if failure := next((one.planned.failure for one in plan.evals if one.planned.failure), None):
        raise TrialrunError(failure)
    return [
        PlannedStimulus(
            item=stimulus.work.item,
            skip_reason=stimulus.skip_reason,
            inputs=one.inputs,
            _options=options,
        )
        for one in plan.evals
        for stimulus in one.stimuli
    ]
