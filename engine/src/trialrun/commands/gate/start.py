"""Carrying a gate through, from its first plan to its verdict."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from trialrun.commands.gate import further, wording
from trialrun.commands.gate.cases import Case, cases_of
from trialrun.commands.gate.deciding import Decision
from trialrun.commands.gate.evidence import from_here
from trialrun.commands.gate.pacing import Confirming
from trialrun.commands.gate.planning import Gate
from trialrun.commands.gate.weakening import suite_changes
from trialrun.plan.fingerprints import add_fingerprints
from trialrun.plan.model import Plan
from trialrun.record.gate import BLOCKING, GateBaseline, GateResult
from trialrun.record.lock import FolderLock
from trialrun.record.manifest import GATE, GATE_JUNIT, GATE_MARKDOWN
from trialrun.record.run import StoredRun, open_run
from trialrun.record.warnings import warnings_of
from trialrun.record.writer import replace_file
from trialrun.run.folder import RunFolder
from trialrun.run.reporting.console import Console
from trialrun.run.result import RunResult
from trialrun.run.start import start_run
from trialrun_core import TrialrunError
from trialrun_reporting.text import plan_error_text, plural, scope_name
from trialrun_reporting.verdict import run_verdict, stopped_text


class Gated(NamedTuple):
    run: RunResult
    """The first plan's, with the gate's status, verdict and exit code."""
    found: GateResult


def run_gate(gate: Gate, on_start: Callable[[RunFolder], None], *, stdout_taken: bool) -> Gated:
    plan = replace(add_fingerprints(gate.plan), gated=gate.plan.gated or stdout_taken)
    gate = replace(gate, plan=plan)
    first = start_run(gate.plan, gate.cwd, owns_process=True, on_start=on_start)
    return finish_gate(gate, first, owns_process=True)


def finish_gate(gate: Gate, first: RunResult, *, errors: bool = False, owns_process: bool) -> Gated:
    """All that follows the first plan. It takes up whatever an earlier attempt left."""
    with contextlib.closing(_Finishing(gate, first, errors, owns_process)) as finishing:
        return finishing.finish()


class _Finishing:
    def __init__(self, gate: Gate, first: RunResult, errors: bool, owns_process: bool) -> None:
        self._gate, self._first, self._last = gate, first, first
        self._how = {"errors": errors, "owns_process": owns_process}
        self._lock = FolderLock(first.run_dir)

    def close(self) -> None:
        self._lock.release()

    def finish(self) -> Gated:
        gate, first, baseline = self._gate, self._first, self._gate.baseline
        parts: dict[str, Any] = {}
        if baseline:
            path = str(from_here(gate.options.found or baseline.path, gate.cwd))
            about = GateBaseline(path=path, run_id=baseline.run_id, started_at=baseline.started_at)
            parts = self._compare(baseline) if first.status == "completed" else {}
            parts["baseline"] = about
        spend = further.spent_in([first.run_dir / name for name in ("", *further.FOLDERS)])
        unpriced = (*first.summary.spend.unpriced_models, *self._last.summary.spend.unpriced_models)
        spend = spend.model_copy(update={"unpriced_models": tuple(dict.fromkeys(unpriced))})
        found = GateResult(
            verdict="passed", reason="", spend=spend, savings=first.summary.savings, **parts
        )
        found = gate.plan.redactor.model(self._with_verdict(found))
        replace_file(first.run_dir / GATE, found.to_json())
        replace_file(first.run_dir / GATE_MARKDOWN, wording.markdown(found).encode())
        replace_file(first.run_dir / GATE_JUNIT, wording.junit(found))
        return Gated(self._as_run(found), found)

    def _compare(self, baseline: StoredRun) -> dict[str, Any]:
        gate = replace(self._gate, plan=add_fingerprints(self._gate.plan))
        cases = cases_of(gate.plan, open_run(self._first.run_dir), baseline)
        self._regrade(gate, baseline, cases)
        if self._last.status != "completed":
            return {}
        decision = Decision(gate, cases)
        self._confirm(gate, decision)

        weakened, left_out = suite_changes(gate, baseline, cases)
        errors = [
            f"{scope_name(one.planned)} could not be planned: {plan_error_text(why)}"
            for one in gate.plan.evals
            if (why := one.planned.failure)
        ]
        if not (cases or errors):
            errors.append("every stimulus was skipped, so nothing was checked")
        doubts = [f"baseline: {one}" for one in warnings_of(baseline)]
        return {
            "stimuli": tuple(decision.stimuli()),
            "overall": decision.overall(),
            "weakened": weakened,
            "left_out": left_out,
            "errors": [*errors, *decision.errors()],
            "warnings": [*doubts, *decision.warnings()],
            "false_alarm_bound": decision.false_alarm_bound,
        }

    def _regrade(self, gate: Gate, baseline: StoredRun, cases: Sequence[Case]) -> None:
        stale = [one for one in cases if one.fresh and one.graders_changed and not one.is_new]
        plan = further.plan_regrading(gate, baseline, stale) if stale else None
        if plan and plan.slots:
            trials = self._run(plan, "Grading the baseline's work with today's graders")
            for case in stale:
                own = trials.get(further.stem_of(case.slot.id))
                # All or none, since those that cannot be graded need not be a fair sample.
                if own and not any(one.result in ("errored", "damaged") for one in own):
                    case.regraded = own

    def _confirm(self, gate: Gate, decision: Decision) -> None:
        if suspects := {further.stem_of(case.slot.id): case for case in decision.suspects}:
            looks = {stem: decision.looks[case] for stem, case in suspects.items()}
            trials = self._run(
                further.plan_confirming(gate, [*suspects.values()]),
                f"Confirming {plural(len(suspects), 'stimulus', 'stimuli')} that looked worse",
                Confirming(looks, fail_fast=gate.options.fail_fast),
            )
            for stem, case in suspects.items():
                case.confirming = trials.get(stem, ())

    def _run(self, plan: Plan, title: str, pacer: Confirming | None = None) -> further.Trials:
        if not plan.options.quiet:
            Console(plan, stdout_taken=True).note(f"\n{title}")
        try:
            self._last, trials = further.run_further(
                plan, self._first, self._gate.cwd, pacer=pacer, **self._how
            )
        except TrialrunError as error:  # Such as a backend that has gone. What is paid for stays.
            summary = self._first.summary.model_copy(update={"stop_reason": str(error)})
            self._last, trials = replace(self._first, status="failed", summary=summary), {}
        return trials

    def _with_verdict(self, found: GateResult) -> GateResult:
        last, blocking = self._last, [one for one in found.stimuli if one.status in BLOCKING]
        if blocking or (found.overall and found.overall.dropped):
            verdict, reason = "failed", wording.what_broke(found)
        elif last.status != "completed":
            verdict, reason = "incomplete", last.summary.stop_reason or "the run stopped early"
            if self._first.summary.unrun:
                reason += f"; the run is {stopped_text(self._first.summary)}"
        elif found.baseline is None:
            passed, reason = run_verdict(last.summary, last.status)
            verdict = "passed" if passed else "error" if _has_errors(last) else "failed"
        elif found.errors or any(one.status == "unsettled" for one in found.stimuli):
            verdict, reason = "error", "errors leave open whether this change broke something"
        else:
            verdict, reason = "passed", "this change broke nothing"
        return found.model_copy(update={"verdict": verdict, "reason": reason})

    def _as_run(self, found: GateResult) -> RunResult:
        first, last = self._first, self._last
        if found.baseline is None:
            return first
        advisory = found.verdict == "failed" and not self._gate.plan.options.require_pass
        passed = found.verdict == "passed"
        sound = (passed or advisory) and last.status == "completed" and not found.errors
        changes = {"passed": passed, "spend": found.spend, "stop_reason": last.summary.stop_reason}
        return replace(
            first,
            status=last.status,
            summary=first.summary.model_copy(update=changes),
            exit_code=last.exit_code if last.exit_code > 128 else int(not sound),
        )


def _has_errors(result: RunResult) -> bool:
    return bool(result.summary.errors or any(one.error for one in result.summary.evals))
