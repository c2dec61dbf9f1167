"""Running the oracle over a spec's stimuli, and saying what came of it."""

import tempfile
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from trialrun.base.text import plural
from trialrun.commands.grade.console import Console
from trialrun.commands.grade.ordered import Job, in_order, until_interrupted
from trialrun.commands.grade.output import outcome_record, write_line
from trialrun.commands.grade.targets import no_such_stimulus
from trialrun.commands.oracle.attempt import OracleAttempt
from trialrun.commands.oracle.rules import refusal, unsound
from trialrun.inputs.golden import Golden, has_golden, read_golden
from trialrun.model.work import Outcome, WorkItem
from trialrun.plan.model import Plan
from trialrun.record.errors import writing
from trialrun.run.backends import open_backend
from trialrun.run.signals import Interrupt, run_interruptibly
from trialrun.stages.state import TrialState
from trialrun.trial.worker import Worker
from trialrun_core import GraderInfo, GraderResult, Stimulus, TrialResult, TrialrunError
from trialrun_core.loader import kinds


@dataclass(frozen=True, kw_only=True)
class OracleOptions:
    stimulus: str | None = None
    baseline: bool = False
    """`--no-golden-input`."""
    output: str | None = None
    workspace: Path | None = None
    keep_workspace: bool = False
    diff_output: Path | None = None


@dataclass(frozen=True)
class _Checked:
    work: WorkItem
    result: TrialResult
    golden: Golden
    patch: bytes | None = None


def run_oracle(plan: Plan, options: OracleOptions) -> int:
    """Returns the exit code."""
    return run_interruptibly(_Oracle(plan, options, _choose(plan, options)).run)


def _choose(plan: Plan, options: OracleOptions) -> list[WorkItem]:
    works = [stimulus.work for one in plan.evals for stimulus in one.stimuli]
    if options.stimulus is not None:
        chosen = [work for work in works if work.item.stimulus.name == options.stimulus]
        if not chosen:
            names = [work.item.stimulus.name for work in works]
            raise TrialrunError(f"--stimulus: {no_such_stimulus(options.stimulus, names)}")
    else:
        chosen = [work for work in works if options.baseline or has_golden(work.item.stimulus)]
    if not any(options.baseline or has_golden(work.item.stimulus) for work in chosen):
        who = f'"{options.stimulus}" has no' if options.stimulus else "no stimulus has a"
        raise TrialrunError(
            f"{who} golden_patch, golden_command, golden_trajectory or golden_custom_metrics; "
            "add one, or pass --no-golden-input"
        )
    if options.output == "atif" and not plan.options.skip_grade:
        raise TrialrunError("--output atif holds no grades; add --skip-grade")
    single = {
        "--workspace": options.workspace,
        "--diff-output": options.diff_output,
        "--output atif": options.output == "atif",
    }
    for flag, given in single.items():
        if given and len(chosen) > 1:
            raise TrialrunError(f"{flag} takes one stimulus; choose it with --stimulus")
    return chosen


class _Oracle:
    def __init__(self, plan: Plan, options: OracleOptions, works: list[WorkItem]) -> None:
        self._plan, self._options, self._works = plan, options, works
        self._console = Console(plan, stdout_taken=options.output is not None)
        self._run_id = plan.options.run_id or str(uuid.uuid4())
        self._grades = not plan.options.skip_grade
        self._failures = 0

    async def run(self, interrupt: Interrupt) -> int:
        plan = self._plan
        if plan.backend and plan.backend.info.remote:
            # The oracle runs here, confined as a worker would be.
            plan.backend = plan.backend.inner
        session = await open_backend(plan, owns_process=True, interrupt=interrupt)
        if not isinstance(worker := session.opened, Worker):
            await session.close()
            raise TrialrunError("this backend cannot run the oracle; name another with --backend")

        async def jobs() -> AsyncIterator[Job[_Checked]]:
            for work in self._works:
                yield self._check(work, worker)

        checks = in_order(jobs(), self._take, self._plan.workers)
        await until_interrupted(checks, session.close, interrupt)
        if interrupt.number:
            return 128 + interrupt.number
        what = "passed with the golden input"
        if self._options.baseline:
            what = "passed the negative control"
        word = "FAILED" if self._failures else "PASSED" if self._grades else "DONE"
        count = len(self._works)
        total = "1 stimulus" if count == 1 else f"{count} stimuli"
        self._console.say(
            f"\n{word}: {count - self._failures} of {total} {what if self._grades else 'set up'}"
        )
        return int(bool(self._failures))

    async def _check(self, work: WorkItem, worker: Worker) -> _Checked:
        options = self._options
        try:
            golden = self._golden(work)
        except TrialrunError as error:
            why = self._plan.redactor.text(str(error))
            result = TrialResult(item_id="", status="error", passed=False, error=why, blame="setup")
            return _Checked(work, result, Golden())
        kept = options.workspace
        if options.keep_workspace and not kept:
            kept = Path(tempfile.mkdtemp(prefix="trialrun-oracle-")).resolve()
        # In place, so that what the folder holds already is left there.
        work = work.model_copy(update={"workspace": kept, "in_place": kept is not None})
        patch: bytes | None = None

        async def apply_golden(trial: TrialState, _folder: Path | None) -> Outcome:
            nonlocal patch
            attempt = OracleAttempt(trial, golden)
            outcome, patch = await attempt.run(), attempt.patch
            return outcome

        outcome = await worker.run(work, None, self._console, apply_golden)
        return _Checked(work, outcome.result, golden, patch)

    def _golden(self, work: WorkItem) -> Golden:
        """Raises `TrialrunError` if the stimulus cannot be checked."""
        stimulus, baseline = work.item.stimulus, self._options.baseline
        if baseline:
            # With no file at all, a grader of metrics would error, and not fail.
            golden = Golden(metrics={} if stimulus.golden_custom_metrics else None)
        else:
            golden = read_golden(stimulus, work.spec_dir)
        if not self._grades:
            return Golden() if baseline else golden
        if not stimulus.graders:
            raise TrialrunError("it has no graders; add some, or pass --skip-grade")
        refusals = [
            f'grader "{entry.name or entry.type}" {why}'
            for entry, info in zip(stimulus.graders, self._infos(stimulus), strict=True)
            if (why := refusal(entry, info, golden, baseline=baseline))
        ]
        if refusals:
            raise TrialrunError("\n".join(refusals))
        return golden

    def _infos(self, stimulus: Stimulus) -> list[GraderInfo]:
        get = self._plan.configurer.get
        return [get(kinds.GRADER, one.type, one.config).info for one in stimulus.graders]

    def _take(self, checked: _Checked) -> None:
        options, result, item = self._options, checked.result, checked.work.item
        fields: dict[str, Any] = {"runId": self._run_id, "stimulus": item.stimulus.name}
        several = len(self._plan.evals) > 1
        fields |= {"evalName": item.eval_name if several else None}
        fields |= {"workspacePath": result.workspace_path}
        shown, amiss = result, None
        if options.baseline and result.grade:
            amiss = unsound(result.grade.details, self._infos(item.stimulus))
            fields["oracleBaseline"] = {"mode": "baseline", "ok": not amiss}
            result = _with_grade(result, passed=not amiss)
            shown = _with_grade(result, evidence=_control_text(amiss))
        self._failures += result.status == "error" or result.passed is False

        if options.output == "atif" and result.status == "success":
            document = self._plan.redactor.value(_as_atif(checked))
            write_line(to_json(document) + b"\n")
        elif options.output == "jsonl":
            record = result.model_copy(update={"trajectory": None}) if self._grades else result
            write_line(outcome_record(self._plan.redactor.value(fields), record))
        self._console.trial(f"{item.eval_name}/" * several + item.stimulus.name, shown, amiss)
        if result.workspace_path:
            self._console.say(f"      Workspace: {result.workspace_path}")
        if options.diff_output and result.status == "success":
            self._write_diff(options.diff_output, checked.patch)

    def _write_diff(self, file: Path, patch: bytes | None) -> None:
        if patch is None:
            raise TrialrunError(f"could not take the diff for {file}")
        with writing(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(self._plan.redactor.data(patch))


def _with_grade(result: TrialResult, **changes: Any) -> TrialResult:
    assert result.grade
    grade = result.grade.model_copy(update=changes)
    return result.model_copy(update={"grade": grade, "passed": grade.passed})


def _control_text(amiss: list[GraderResult]) -> str:
    errors = sum(one.errored for one in amiss)
    parts = [f"{plural(len(amiss) - errors, 'grader')} passed with no work done"]
    parts = parts * (len(amiss) > errors) + [f"{plural(errors, 'grader')} errored"] * bool(errors)
    return ", ".join(parts) or "no grader rewards doing nothing"


def _as_atif(checked: _Checked) -> dict[str, Any]:
    return checked.golden.trajectory or {
        "schema_version": "ATIF-v1.6",
        "session_id": f"oracle-{checked.work.item.stimulus.name}",
        "agent": {"name": "oracle", "version": "1.0.0", "model_name": "oracle"},
        "steps": [{"step_id": 1, "source": "agent", "message": checked.golden.patch or ""}],
    }
