"""A row of figures for each slot, which every summary page is built from."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from trialrun_core.report import (
    FactRequirement,
    ReportInput,
    Run,
    Sample,
    Slot,
    assertions,
    outcome,
    overhead,
    result,
    run_provenance,
    timing,
    usage,
)
from trialrun_core.verdicts import Result
from trialrun_stats import Tally

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Node = dict[str, Any]

VERDICTS = (result,)
REASONS = (*VERDICTS, outcome, assertions)
EVERYTHING = (*REASONS, usage, overhead, timing, run_provenance)

TONES = {
    "failed": "bad",
    "errored": "warning",
    "invalid": "warning",
    "not recorded": "muted",
    "ungraded": "info",
    "skipped": "muted",
    "passed": "good",
}
"""Every heading that a slot can be listed under, worst first."""
_HEADINGS = {"timed out": "failed", "not run": "not recorded", "damaged": "invalid"}
_RANK = {result: rank for rank, result in enumerate(TONES)}


def group(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def trial_route(slot: Slot) -> str | None:
    return f"/trials/{slot.attempt_id}" if slot.state == "included" else None


def experiment_route(run: Run) -> str:
    return f"/experiments/{run.id}"


class Names:
    """The selected runs, each named by what sets it apart from the others."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.runs = [
            run
            for run in sample.runs
            if not run.slots or any(slot.state != "excluded" for slot in run.slots)
        ]
        self.specs = group(self.runs, lambda run: run.spec)
        self._spec_keys = {spec: number for number, spec in enumerate(self.specs, 1)}
        self.slots = [slot for run in self.runs for slot in run.slots]
        self._by_place = {(s.run_id, s.stimulus, s.trial_index): s for s in sample.included}
        self._varies = [
            key
            for key in ("variant", "model", "folder")
            if len({getattr(run, key) for run in self.runs}) > 1
        ]

    def column(self, run: Run) -> str:
        return " · ".join(getattr(run, key) or "default model" for key in self._varies)

    def short(self, run: Run) -> str:
        return self.full(run) if len(self.specs) > 1 else self.column(run) or run.spec

    def full(self, run: Run) -> str:
        return " · ".join(filter(None, (run.spec, self.column(run))))

    def neighbour(self, slot: Slot, step: int) -> Slot | None:
        return self._by_place.get((slot.run_id, slot.stimulus, slot.trial_index + step))

    def spec_route(self, spec: str) -> str:
        return f"/specs/{self._spec_keys[spec]}" if len(self.specs) > 1 else "/"


class Reason(NamedTuple):
    name: str
    """A grader, a limit, or for an error whose it was."""
    text: str


@dataclass(slots=True)
class Trial:
    slot: Slot
    run: Run
    counts_as: Result
    reasons: Sequence[Reason] = ()
    score: float | None = None
    duration: float | None = None
    tokens: int | None = None
    cost: float | None = None
    """The agent's own, without judges and retries."""

    @property
    def result(self) -> str:
        return _HEADINGS.get(self.counts_as, self.counts_as)

    @property
    def rank(self) -> int:
        return _RANK[self.result]

    @property
    def name(self) -> str:
        return f"{self.slot.stimulus} · trial {self.slot.trial_index + 1}"

    @property
    def why(self) -> str | None:
        return " · ".join(f"{one.name}: {one.text}" for one in self.reasons) or None


def tally_of(trials: Iterable[Trial]) -> Tally:
    return Tally.of(trial.counts_as for trial in trials)


def errored(grader: Node) -> bool:
    return grader.get("status") == "error" or any(map(errored, grader.get("details", ())))


def _reasons(result: Result, ending: Node, grade: Node) -> list[Reason]:
    graders = grade.get("details", ())
    if result == "errored":
        broken = [f"{one['name']}: {one['evidence']}" for one in graders if errored(one)]
        blame = ending.get("blame") or ("grader" if errored(grade) else "unknown")
        text = ending.get("error") or "; ".join(broken) or grade.get("evidence")
        return [Reason(blame, text or "no message was recorded")]
    if result == "timed out":
        return [Reason("timeout", ending.get("error") or "the agent ran out of time")]
    if result == "skipped":
        return [Reason("skipped", ending.get("skipReason", "no reason was recorded"))]
    if result != "failed":
        return []
    found = [Reason(one["name"], one["evidence"]) for one in graders if not one["passed"]]
    if "failure" in ending:
        found.insert(0, Reason(ending.get("endReason", "limit"), ending["failure"]))
    if not found and "threshold" in grade:
        found = [Reason("threshold", f"scored {grade['score']:.3g}, below {grade['threshold']:g}")]
    return found or [Reason("unknown", "no reason was recorded")]


def load_trial(input: ReportInput, slot: Slot, facts: Sequence[FactRequirement]) -> Trial:
    run = input.report.sample.run(slot.run_id)
    if slot.state != "included":
        reasons = [Reason("record", issue) for issue in slot.issues]
        return Trial(slot, run, "not run" if slot.state == "not-recorded" else "damaged", reasons)

    def value(fact: FactRequirement) -> Any:
        return input.read_attempt(slot, fact).value if fact in facts else None

    found, grade, used = value(result), value(assertions) or {}, value(usage) or {}
    return Trial(
        slot,
        run,
        found,
        _reasons(found, value(outcome), grade) if outcome in facts else (),
        None if found == "errored" else grade.get("score"),
        (value(timing) or {}).get("durationMs"),
        used.get("totalTokens"),
        used.get("costUsd"),
    )


def load(input: ReportInput, runs: Sequence[Run], facts: Sequence[FactRequirement]) -> list[Trial]:
    slots = (slot for run in runs for slot in run.slots if slot.state != "excluded")
    return [load_trial(input, slot, facts) for slot in slots]


def provenance(input: ReportInput, runs: Sequence[Run]) -> dict[str, Node]:
    """By run id. A run without slots has nothing to read: it could not start."""
    return {
        run.id: input.read_run(run.id, run_provenance).value
        if run.slots
        else {"passed": False if run.issues else None}
        for run in runs
    }
