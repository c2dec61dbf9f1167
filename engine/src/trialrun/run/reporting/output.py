"""What `grade` and `oracle` print on stdout for a program: records, or ATIF."""

import sys
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from trialrun_core import Trajectory, TrialResult, TrialrunError

_BEFORE_EVENTS = {"id", "stimulus"}


def check_format(output: str | None) -> None:
    if output not in (None, "jsonl", "atif"):
        raise TrialrunError(f'--output: must be "jsonl" or "atif", but is "{output}"')


def write_line(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def outcome_record(
    fields: Mapping[str, Any], result: TrialResult, events_json: bytes | None = None
) -> bytes:
    """`fields` with the result's in place of their own. `events_json` spares writing the events."""
    verdict = {
        "status": result.status,
        "passed": result.passed,
        "error": result.error,
        "blame": result.blame,
        "failure": result.failure,
        "judgeUsage": result.judge_usage,
    }
    head = {key: value for key, value in {**fields, **verdict}.items() if value is not None}
    grade = result.grade.to_json() if result.grade else b"null"
    trajectory = _trajectory_json(result.trajectory, events_json) if result.trajectory else b"null"
    start = to_json(head, exclude_none=True, inf_nan_mode="null")[:-1]
    return b'%b,"gradeResult":%b,"trajectory":%b}\n' % (start, grade, trajectory)


def _trajectory_json(trajectory: Trajectory, events_json: bytes | None) -> bytes:
    if events_json is None:
        return trajectory.to_json()
    write = trajectory.__pydantic_serializer__.to_json
    before = write(trajectory, include=_BEFORE_EVENTS, exclude_none=True)
    after = write(trajectory, exclude={*_BEFORE_EVENTS, "events"}, exclude_none=True)
    return b'%b,"events":%b,%b' % (before[:-1], events_json, after[1:])


def atif_line(result: TrialResult) -> bytes:
    """Empty for a trial that has no trajectory."""
    from trialrun.inputs.atif.writing import to_atif

    if result.trajectory is None:
        return b""
    document = to_atif(
        result.trajectory,
        item_id=result.item_id or None,
        passed=result.passed,
        score=result.grade and result.grade.score,
        trial_error=result.error,
    )
    return to_json(document, inf_nan_mode="null") + b"\n"
