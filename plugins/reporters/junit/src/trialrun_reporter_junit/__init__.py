"""A JUnit XML report in the run folder."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from trialrun_core import (
    Artifacts,
    Diagnostic,
    PlannedEval,
    Registry,
    Reporter,
    RunContext,
    RunStatus,
    RunSummary,
    TrialEvent,
)
from trialrun_reporter_junit.cases import errored_case, skipped_case, trial_case
from trialrun_reporter_junit.suite import Suite, Totals
from trialrun_reporting.files import Spool, write_atomically
from trialrun_reporting.text import scope_key
from trialrun_reporting.verdict import run_verdict

__all__ = ["register_reporters"]


class JunitReporter:
    name = "junit"
    output_file = "eval-results.junit.xml"

    def on_run_start(self, ctx: RunContext) -> None:
        self._ctx = ctx
        self._spool = Spool(ctx.run_dir)
        self._suites = {scope_key(plan): Suite(plan, self._spool) for plan in ctx.evals}

    def on_diagnostics(self, diagnostics: Sequence[Diagnostic]) -> None:
        for one in diagnostics:
            if one.scope and (suite := self._suites.get(scope_key(one.scope))):
                suite.diagnostics.append(one)

    def on_trial_result(self, event: TrialEvent) -> None:
        item, result = event.item, event.result
        suite, name = self._suites[scope_key(item)], item.stimulus.name
        if result.status == "skipped":
            suite.skipped[name] = result.skip_reason or "skipped"
        else:
            case = trial_case(item, result)
            suite.add(name, item.trial_index, case, repeated=item.total_trials > 1)

    def on_run_complete(self, summary: RunSummary, artifacts: Artifacts, status: RunStatus) -> None:
        with closing(self._spool):
            for one in summary.evals:
                suite = self._suites[scope_key(one)]
                suite.summary = one
                suite.skipped |= {skip.stimulus_name: skip.reason for skip in one.skipped_stimuli}
            suites = list(self._suites.values())
            for suite in suites:
                eval_name = suite.plan.eval_name
                for name, reason in suite.skipped.items():
                    suite.add(name, 0, skipped_case(eval_name, name, reason))
                if suite.plan_error:
                    suite.add("", 0, errored_case(eval_name, "plan", "PlanError", suite.plan_error))
            if status != "completed" or summary.unrun:
                suites += self._record_abort(summary, run_verdict(summary, status).reason)
            write_atomically(self._ctx.run_dir / self.output_file, self._render(suites))

    def _record_abort(self, summary: RunSummary, reason: str) -> list[Suite]:
        """Give each unrun trial an errored case. Failing that, return a suite that says it."""
        owners = {
            f"{plan.eval_file_path}::{plan.variant}::{plan.model or '_'}::{name}": (suite, name)
            for suite in self._suites.values()
            for plan in [suite.plan]
            for name in (*plan.planned_stimulus_names, *plan.skipped_stimulus_names)
        }
        placed = 0
        for item_id in summary.unrun:
            stimulus_id, _, digits = item_id.rpartition("::trial-")
            if stimulus_id in owners and digits.isdecimal():
                (suite, name), index = owners[stimulus_id], int(digits)
                shown = index if index or suite.plan.runs > 1 else None
                case = errored_case(suite.plan.eval_name, name, "NotRun", reason, shown)
                suite.add(name, index, case)
                placed += 1
        if placed and placed == len(summary.unrun):
            return []
        plan = PlannedEval(
            eval_name="trialrun",
            eval_file_path="",
            planned_stimulus_count=0,
            input_stimulus_count=0,
        )
        suite = Suite(plan, self._spool)
        suite.add("", 0, errored_case("trialrun", "run", "RunAborted", reason))
        return [suite]

    def _render(self, suites: list[Suite]) -> Iterator[str]:
        yield '<?xml version="1.0" encoding="UTF-8"?>\n'
        yield f"<testsuites {sum((suite.totals for suite in suites), Totals())}>\n"
        for suite in suites:
            yield from suite.render(self._ctx.workers)
        yield "</testsuites>\n"


def register_reporters(registry: Registry[Reporter]) -> None:
    registry.register(JunitReporter())
