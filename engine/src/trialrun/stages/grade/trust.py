"""What becomes of a grader's result when the evidence that it read is not whole."""

import re
from collections.abc import Set
from typing import Any

from trialrun.base.text import CUT_MARK
from trialrun_core import Evidence, GraderResult, Match, Trajectory

_NEGATIVE_LOOK = re.compile(r"\(\?<?!")
_PARTS = ("output", "events", "metrics")


def watched(trajectory: Trajectory, read: set[Evidence]) -> Trajectory:
    """A copy that notes in `read` what a grader looks at, whatever it declared."""

    class Watched(Trajectory):
        def __getattribute__(self, name: str) -> Any:
            if name in _PARTS:
                read.add(name)  # type: ignore[arg-type]
            elif name in ("diff", "turn_diffs"):
                read.add("diff")
            elif name in ("to_json", "to_dict", "model_dump", "model_dump_json"):
                read.update(_PARTS)  # type: ignore[arg-type]
            return super().__getattribute__(name)

    return Watched.model_construct(**dict(trajectory))


def shows_absence(pattern: str, match: Match) -> bool:
    """Whether a match says what is not there, as `^(?!.*rm)` and `^[^!]*$` do."""
    return bool(_NEGATIVE_LOOK.search(pattern)) or CUT_MARK in match.text


def trusted(result: GraderResult, lost: Set[Evidence], *, by_presence: bool) -> GraderResult:
    """`lost` is what it read that is not whole. `by_presence` says that it only found things."""
    if by_presence:
        lost = lost & {"metrics"}  # A count also says that there was no more.
    if not lost or result.errored:
        return result
    why = f"part of the {' and '.join(sorted(lost))} is missing from the record"
    if result.passed:
        return GraderResult(
            passed=False, status="error", evidence=f"{why}, so a pass cannot be trusted"
        )
    if result.score:  # Part marks could carry the trial over a threshold.
        evidence = f"{result.evidence} It gets no part marks, since {why}."
        return result.model_copy(update={"score": 0.0, "evidence": evidence})
    return result
