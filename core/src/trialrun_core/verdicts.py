"""Whether a trial passed, and how it counts. The engine and every plugin decide it here."""

import re
from typing import Literal, Protocol

from trialrun_core.results import Grade

__all__ = ["Ending", "Result", "failed_a_required_grader", "reaches", "result_of", "verdict"]

Result = Literal[
    "passed", "failed", "timed out", "errored", "ungraded", "skipped", "not run", "damaged"
]
"""What came of a planned trial. The last two are for one that has no readable record."""

_ROUNDING = 1e-9  # The mean of three scores of 0.7 is 0.6999999999999998.

# Vally records no blame. Only the start of a message counts: a setup command's output, or a
# failed request, may mention a timeout too.
_AGENT_TIMEOUT = re.compile(
    r"(\w*error: )?(timeout after \d|(the )?(agent|executor|execution|trial|session) timed out\b)",
    re.IGNORECASE,
)


class Ending(Protocol):
    """How a trial ended, as a `TrialResult`, a `TrialSummary` and a `StoredTrial` all say."""

    @property
    def status(self) -> str: ...
    @property
    def passed(self) -> bool | None: ...
    @property
    def blame(self) -> str | None: ...
    @property
    def error(self) -> str | None: ...


def reaches(score: float, threshold: float) -> bool:
    """Whether a score meets a threshold, allowing for the rounding of a mean."""
    return score >= threshold - _ROUNDING


def failed_a_required_grader(grade: Grade | None) -> bool:
    """Such a failure fails the trial and its eval, whatever the score."""
    return grade is not None and any(one.required and not one.passed for one in grade.details)


def verdict(grade: Grade, threshold: float | None) -> bool:
    """Whether a graded trial passes. Without a threshold, every grader must."""
    if grade.errored or failed_a_required_grader(grade):
        return False
    return grade.passed if threshold is None else reaches(grade.score, threshold)


def without_evidence(grade: Grade) -> Grade:
    """No more of a grade than `verdict` needs, for holding many in memory."""
    return Grade(
        passed=grade.passed,
        score=grade.score,
        status="error" if grade.errored else None,
        details=tuple(one for one in grade.details if one.required and not one.passed),
    )


def result_of(trial: Ending, grade: Grade | None = None, threshold: float | None = None) -> Result:
    """How a trial counts. `grade` and `threshold` serve records that hold no verdict."""
    if trial.status == "skipped":
        return "skipped"
    if trial.blame:
        return "timed out" if trial.blame == "timeout" else "errored"
    if trial.status == "error":
        return "timed out" if _AGENT_TIMEOUT.match(trial.error or "") else "errored"
    if grade and grade.errored:
        return "errored"
    passed = verdict(grade, threshold) if trial.passed is None and grade else trial.passed
    return "ungraded" if passed is None else "passed" if passed else "failed"
