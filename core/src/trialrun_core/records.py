"""The lines of `results.jsonl`."""

from typing import Any

from pydantic_core import to_json

from trialrun_core.results import TrialItem, TrialResult
from trialrun_core.summary import Artifacts, RunSummary

_EVAL_FIELDS = {
    *("eval_file_path", "variant", "model", "passed", "error", "overall_score", "threshold"),
    *("scoring_applied", "stimuli_run", "stimuli_total", "stimuli_skipped", "duration_ms"),
    "errors",
}


def _compact(fields: dict[str, Any]) -> bytes:
    return to_json({k: v for k, v in fields.items() if v is not None}, exclude_none=True)


def trial_record(run_id: str, item: TrialItem, result: TrialResult, **extra: Any) -> bytes:
    """A `trial-result` line, with its newline. Facts live in the trial's folder."""
    repeated = item.total_trials > 1
    head = {
        "type": "trial-result",
        "runId": run_id,
        "itemId": item.id,
        "evalName": item.eval_name,
        "evalFilePath": item.eval_file_path,
        "variant": item.variant,
        "model": item.model,
        "stimulus": item.stimulus.name,
        "trialIndex": item.trial_index if repeated else None,
        "totalTrials": item.total_trials if repeated else None,
        "status": result.status,
        "passed": result.passed,
        "startedAt": result.started_at,
        "durationMs": result.duration_ms,
        "attempts": result.attempt,
        "error": result.error,
        "blame": result.blame,
        "blocked": result.blocked,
        "failure": result.failure,
        "skipReason": result.skip_reason,
        "workspacePath": result.workspace_path,
        "trialDir": result.trial_dir,
        "timings": result.timings or None,
        "commands": result.commands or None,
        "judgeUsage": result.judge_usage,
        "retryUsage": result.retry_usage,
        "reusedFrom": result.reused_from,
        **extra,
    }
    # These two are null, not absent, when there is none.
    grade = result.grade.to_json() if result.grade else b"null"
    trajectory = result.trajectory.to_json() if result.trajectory else b"null"
    return b'%b,"gradeResult":%b,"trajectory":%b}\n' % (_compact(head)[:-1], grade, trajectory)


def summary_record(run_id: str, summary: RunSummary, artifacts: Artifacts) -> bytes:
    """The closing `run-summary` line, with its newline."""
    evals = [
        {"name": one.name, **one.model_dump(include=_EVAL_FIELDS, exclude_none=True)}
        for one in summary.evals
    ]
    fields = {
        "type": "run-summary",
        "runId": run_id,
        "passed": summary.passed,
        "hadExecutionErrors": summary.had_execution_errors,
        "evals": evals,
        "errors": summary.errors,
        "spend": summary.spend,
        "savings": summary.savings,
        "jsonlPath": artifacts.jsonl,
        "markdownPath": artifacts.markdown,
        "junitPath": artifacts.junit,
        "sessionLogsDir": artifacts.session_logs_dir,
        "otelTracesFile": artifacts.otel_traces_file,
    }
    return _compact(fields) + b"\n"
