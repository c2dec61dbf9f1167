"""What a comparison needs to know about one planned trial."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from trialrun_core.report import (
    ReportInput,
    Slot,
    assertions,
    metrics,
    outcome,
    timing,
    usage,
    verdict,
)
from trialrun_stats import Side

Result = Literal[
    "passed", "failed", "timed out", "errored", "ungraded", "skipped", "not run", "damaged"
]
FACTS = (verdict, outcome, assertions, usage, timing, metrics)
COUNTS = ("turnCount", "toolCallCount", "errorCount")

# Vally records no blame. Only the start of a message counts: a setup command's output, or a
# failed request, may mention a timeout too.
_AGENT_TIMEOUT = re.compile(
    r"(\w*error: )?(timeout after \d|(the )?(agent|executor|execution|trial|session) timed out\b)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Trial:
    slot: Slot
    result: Result
    why: str = ""
    values: Mapping[str, float] = field(default_factory=dict)
    """Its measurements, named as in the result files. What is unknown is absent."""
    ran: bool = False
    """The agent had its chance, whatever became of the grading."""
    derived: bool = False
    """The record holds no verdict, so `result` was worked out from the grade."""

    @property
    def passed(self) -> bool | None:
        return {"passed": True, "failed": False, "timed out": False}.get(self.result)

    @property
    def missing(self) -> bool:
        return self.passed is None and self.result != "skipped"

    def against(self, threshold: float) -> "Trial":
        """For a record that has lost its threshold."""
        if not self.derived:
            return self
        return replace(self, result="passed" if self.values["score"] >= threshold else "failed")


def count_of(trials: Sequence[Trial]) -> Side:
    results = [trial.passed for trial in trials if trial.passed is not None]
    return Side(sum(results), len(results), sum(trial.missing for trial in trials))


def unreadable(slot: Slot, *issues: str) -> Trial:
    if slot.state == "not-recorded":
        return Trial(slot, "not run")
    return Trial(slot, "damaged", "; ".join(issues or slot.issues))


def _timed_out(ending: Mapping[str, Any]) -> bool:
    if "blame" in ending:
        return bool(ending["blame"] == "timeout")
    return ending["status"] == "error" and bool(_AGENT_TIMEOUT.match(ending.get("error", "")))


def _measurements(input: ReportInput, slot: Slot) -> dict[str, float]:
    used = input.read_attempt(slot, usage)
    counts = input.read_attempt(slot, metrics).value or {}
    found = {key: counts[key] for key in (*COUNTS, "wallTimeMs") if key in counts}
    if used.complete:
        found |= {key: used.value[key] for key in ("totalTokens", "costUsd") if key in used.value}
    if times := input.read_attempt(slot, timing).value:
        found.setdefault("wallTimeMs", times["phases"].get("agent", times["durationMs"]))
    return found


def read_trial(input: ReportInput, slot: Slot) -> Trial:
    if slot.state != "included":
        return unreadable(slot)
    ending = input.read_attempt(slot, outcome).value
    if ending["status"] == "skipped":
        return Trial(slot, "skipped", ending.get("skipReason", ""))
    if _timed_out(ending):
        values = _measurements(input, slot) | {"score": 0}
        return Trial(slot, "timed out", ending.get("error", ""), values, ran=True)
    why = ": ".join(ending[key] for key in ("blame", "error") if key in ending)
    if ending["status"] == "error":
        return Trial(slot, "errored", why)

    result: Result = input.read_attempt(slot, verdict).value or "ungraded"
    grade, values = input.read_attempt(slot, assertions).value, _measurements(input, slot)
    if result == "errored":
        broken = [one for one in (grade or {}).get("details", ()) if one.get("status") == "error"]
        why = f"grader {broken[0]['name']}: {broken[0]['evidence']}" if broken else why
        return Trial(slot, result, why or "a grader failed", values, ran=True)
    values |= {"score": grade["score"]} if grade else {}
    return Trial(slot, result, "", values, ran=True, derived=bool(grade) and "passed" not in ending)
