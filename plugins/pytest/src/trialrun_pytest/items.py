"""One stimulus as a test."""

from pathlib import Path
from typing import Any

import pytest

from trialrun import RunResult
from trialrun.testing.stimuli import PlannedStimulus
from trialrun_core import TrialrunError
from trialrun_pytest.failures import explain, where_kept
from trialrun_reporting.findings import fingerprint
from trialrun_reporting.verdict import eval_verdict, run_verdict

_FAILURES_SHOWN = 3


class StimulusItem(pytest.Item):
    def __init__(self, *, planned: PlannedStimulus, **keys: Any) -> None:
        super().__init__(**keys)
        self._planned = planned
        self.add_marker("trialrun")
        if planned.skip_reason:
            self.add_marker(pytest.mark.skip(reason=planned.skip_reason))
        item = planned.item
        self.extra_keyword_matches.add(item.eval_name)
        for tag, values in (item.stimulus.tags or {}).items():
            listed = [values] if isinstance(values, str) else values
            self.extra_keyword_matches.update(f"{tag}:{value}" for value in listed)

    def runtest(self) -> None:
        if problem := self._problem():
            pytest.fail(problem, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        item = self._planned.item
        line = (item.location and item.location.line) or 1
        return self.path, line - 1, f"{item.eval_name}: {self.name}"

    def _problem(self) -> str | None:
        if not self._planned.item.stimulus.graders:
            return "it has no graders, so it cannot pass and was not run; add one"
        try:
            run = self._planned.run()
        except TrialrunError as error:
            return str(error)
        self.user_properties.append(("trialrun_run_dir", str(run.run_dir)))
        verdicts = [
            trial.passed
            for summary in run.summary.evals
            for stimulus in summary.stimuli
            for trial in stimulus.results
        ]
        if run.passed and verdicts and None not in verdicts:
            return None
        return "\n\n".join([_reason(run), *self._failed_trials(run), where_kept(run.run_dir)])

    def _failed_trials(self, run: RunResult) -> list[str]:
        """The first trial to fail in each way."""
        shown: dict[int, str] = {}
        for trial in run.trials():
            result = trial.to_result()
            if result.passed is False and len(shown) < _FAILURES_SHOWN:
                label = f"trial {trial.trial_index + 1}: " * (trial.total_trials > 1)
                shown.setdefault(fingerprint(result), explain(self._planned.item, result, label))
        return list(shown.values())


def _reason(run: RunResult) -> str:
    if run.passed:
        return "it was not graded"
    failed = [one for one in run.summary.evals if not one.passed]
    if run.status != "completed" or not failed:
        return run_verdict(run.summary, run.status).reason
    return failed[0].error or eval_verdict(failed[0]).reason
