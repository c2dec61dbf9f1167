"""What the oracle says of each stimulus, and of them all."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import to_json

from trialrun.base.text import plural
from trialrun.commands.oracle.planning import OracleOptions, infos_of, is_control
from trialrun.model.work import Golden
from trialrun.plan.model import Plan
from trialrun.run.reporting.console import Console
from trialrun.run.reporting.output import outcome_record, write_line
from trialrun.trial.golden import unsound
from trialrun_core import (
    Artifacts,
    Diagnostic,
    GraderResult,
    RunContext,
    RunStatus,
    RunSummary,
    TrialEvent,
    TrialResult,
)


class Printer:
    """A reporter."""

    def __init__(self, plan: Plan, options: OracleOptions, *, several_evals: bool) -> None:
        self._plan, self._options, self._several = plan, options, several_evals
        self._slots = {slot.id: slot for slot in plan.slots}
        self._grades = not plan.options.skip_grade
        self._failed: set[int] = set()
        self.writes_stdout = options.output is not None

    def on_run_start(self, ctx: RunContext) -> None:
        self._run_id = ctx.run_id
        self._console = Console(self._plan, stdout_taken=ctx.stdout_taken)

    def on_diagnostics(self, diagnostics: Sequence[Diagnostic]) -> None:
        for diagnostic in diagnostics:
            self._console.note(str(diagnostic))

    def on_trial_result(self, event: TrialEvent) -> None:
        slot, result = self._slots[event.item.id], event.result
        item, shown, amiss = slot.stimulus.work.item, result, None
        fields: dict[str, Any] = {
            "runId": self._run_id,
            "stimulus": item.stimulus.name,
            "evalName": item.eval_name if self._several else None,
            "workspacePath": result.workspace_path,
        }
        if is_control(slot, self._options) and result.grade:
            amiss = unsound(result.grade.details, infos_of(self._plan, item.stimulus))
            fields["oracleBaseline"] = {"mode": "baseline", "ok": not amiss}
            grade = result.grade.model_copy(update={"evidence": _control_text(amiss)})
            shown = result.model_copy(update={"grade": grade})
        if result.status == "error" or result.passed is False:
            self._failed.add(id(slot.stimulus))

        redact = self._plan.redactor.value
        if self._options.output == "jsonl":
            write_line(outcome_record(redact(fields), self._standing_alone(result)))
        elif self._options.output and result.status == "success":
            assert isinstance(slot.source, Golden)
            write_line(to_json(redact(_as_atif(slot.source, item.stimulus.name))) + b"\n")
        name = f"{item.eval_name}/" * self._several + item.stimulus.name
        self._console.trial(name + ", doing nothing" * (slot.index > 0), shown, amiss)
        if result.workspace_path:
            self._console.say(f"      Workspace: {result.workspace_path}")

    def on_run_complete(self, summary: RunSummary, artifacts: Artifacts, status: RunStatus) -> None:
        if status != "completed":
            self._console.note(f"Stopped: {summary.stop_reason}.")
            return
        what = (
            "passed the negative control"
            if self._options.baseline
            else "passed with the golden input"
        )
        if any(slot.index for slot in self._slots.values()):
            what += ", and failed without it"
        count = sum(not slot.index for slot in self._slots.values())
        word = "FAILED" if self._failed else "PASSED" if self._grades else "DONE"
        total = "1 stimulus" if count == 1 else f"{count} stimuli"
        self._console.say(
            f"\n{word}: {count - len(self._failed)} of {total} {what if self._grades else 'set up'}"
        )

    def _standing_alone(self, result: TrialResult) -> TrialResult:
        """With no path into the run folder, which may not be kept."""
        trajectory = None if self._grades else result.trajectory
        trajectory = trajectory and trajectory.model_copy(update={"diff_path": None})
        return result.model_copy(update={"trajectory": trajectory})


def _control_text(amiss: list[GraderResult]) -> str:
    errors = sum(one.errored for one in amiss)
    parts = [f"{plural(len(amiss) - errors, 'grader')} passed with no work done"]
    parts = parts * (len(amiss) > errors) + [f"{plural(errors, 'grader')} errored"] * bool(errors)
    return ", ".join(parts) or "no grader rewards doing nothing"


def _as_atif(golden: Golden, name: str) -> dict[str, Any]:
    return golden.trajectory or {
        "schema_version": "ATIF-v1.6",
        "session_id": f"oracle-{name}",
        "agent": {"name": "oracle", "version": "1.0.0", "model_name": "oracle"},
        "steps": [{"step_id": 1, "source": "agent", "message": golden.patch or ""}],
    }
