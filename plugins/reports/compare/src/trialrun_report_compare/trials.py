"""What a comparison needs to know about one planned trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from trialrun_core import Grade
from trialrun_core.report import (
    ReportInput,
    Slot,
    assertions,
    metrics,
    origin,
    outcome,
    result,
    timing,
    usage,
)
from trialrun_core.verdicts import Result, verdict, without_evidence
from trialrun_stats import Side, Tally

FACTS = (result, outcome, assertions, usage, timing, metrics, origin)
COUNTS = ("turnCount", "toolCallCount", "errorCount")


class SkillCheck(NamedTuple):
    passed: bool
    """Whether the graders that require a skill passed."""
    others: bool
    """Whether all the rest did."""


@dataclass(frozen=True, slots=True)
class Trial:
    slot: Slot
    result: Result
    why: str = ""
    values: Mapping[str, float] = field(default_factory=dict)
    """Its measurements, named as in the result files. What is unknown is absent."""
    ran: bool = False
    """The agent had its chance, whatever became of the grading."""
    grade: Grade | None = None
    """Without its evidence. Only if it passed or failed by its grade."""
    work_id: str | None = None
    reused: bool = False
    skill_check: SkillCheck | None = None

    @property
    def passed(self) -> bool | None:
        return {"passed": True, "failed": False, "timed out": False}.get(self.result)

    def against(self, threshold: float) -> "Trial":
        """For a record that has lost its threshold."""
        if self.grade is None:
            return self
        return replace(self, result="passed" if verdict(self.grade, threshold) else "failed")


def tally_of(trials: Sequence[Trial]) -> Tally:
    return Tally.of(trial.result for trial in trials)


def count_of(trials: Sequence[Trial]) -> Side:
    tally = tally_of(trials)
    return Side(tally.passed, tally.judged, tally.missing)


def unreadable(slot: Slot, *issues: str) -> Trial:
    if slot.state == "not-recorded":
        return Trial(slot, "not run")
    return Trial(slot, "damaged", "; ".join(issues or slot.issues))


def _measurements(input: ReportInput, slot: Slot) -> dict[str, float]:
    used = input.read_attempt(slot, usage)
    counts = input.read_attempt(slot, metrics).value or {}
    found = {key: counts[key] for key in (*COUNTS, "wallTimeMs") if key in counts}
    if used.complete:
        found |= {key: used.value[key] for key in ("totalTokens", "costUsd") if key in used.value}
    if times := input.read_attempt(slot, timing).value:
        found.setdefault("wallTimeMs", times["phases"].get("agent", times["durationMs"]))
    return found


def _skill_check(grade: Grade) -> SkillCheck | None:
    results: dict[bool, list[bool]] = {True: [], False: []}
    for one in grade.details:
        required = one.grader_type == "skill-invocation" and (one.metadata or {}).get("required")
        results[bool(required)].append(one.passed)
    return SkillCheck(all(results[True]), all(results[False])) if results[True] else None


def read_trial(input: ReportInput, slot: Slot) -> Trial:
    if slot.state != "included":
        return unreadable(slot)
    trial, source = _read_result(input, slot), input.read_attempt(slot, origin).value
    return replace(trial, work_id=source["workId"], reused=source["reused"])


def _read_result(input: ReportInput, slot: Slot) -> Trial:
    ending = input.read_attempt(slot, outcome).value
    found: Result = input.read_attempt(slot, result).value
    if found == "skipped":
        return Trial(slot, found, ending.get("skipReason", ""))
    if found == "timed out":
        values = _measurements(input, slot) | {"score": 0}
        return Trial(slot, found, ending.get("error", ""), values, ran=True)
    why = ": ".join(ending[key] for key in ("blame", "error") if key in ending)
    if ending["status"] == "error":
        return Trial(slot, found, why)

    stored, values = input.read_attempt(slot, assertions).value, _measurements(input, slot)
    grade = Grade.model_validate(stored) if stored else None
    if found == "errored":
        broken = [one for one in (grade.details if grade else ()) if one.errored]
        why = f"grader {broken[0].name}: {broken[0].evidence}" if broken else why
        return Trial(slot, found, why or "a grader failed", values, ran=True)
    if grade is None:
        return Trial(slot, found, "", values, ran=True)
    values["score"] = grade.score
    kept = None if "failure" in ending else without_evidence(grade)
    return Trial(slot, found, "", values, ran=True, grade=kept, skill_check=_skill_check(grade))
