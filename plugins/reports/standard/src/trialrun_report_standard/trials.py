"""A row of figures for each slot, which every summary page is built from."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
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
from trialrun_reporting.text import cut_middle
from trialrun_stats import Tally

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Node = dict[str, Any]

VERDICTS = (result, outcome, run_provenance)
REASONS = (*VERDICTS, assertions)
EVERYTHING = (*REASONS, usage, overhead, timing)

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


def tone_of(result: str) -> str:
    return TONES[_HEADINGS.get(result, result)]


def group(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def trial_route(slot: Slot) -> str | None:
    return f"/trials/{slot.attempt_id}" if slot.state == "included" else None


def experiment_route(run: Run) -> str:
    return f"/experiments/{run.id}"


def _segment(name: str) -> str:
    """It depends on the name alone, so that an address outlasts a run's growth."""
    slug = re.sub(r"[^A-Za-z0-9]+", "-", name)[:48].strip("-") or "x"
    return f"{slug}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:10]}"


@lru_cache(maxsize=256)
def stimulus_route(stimulus: str) -> str:
    return f"/stimuli/{_segment(stimulus)}"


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
        self.folders = group(self.runs, lambda run: run.folder)
        self.has_variants = len({run.variant for run in self.runs}) > 1
        self.slots = [slot for run in self.runs for slot in run.slots]
        self._varies = [
            key
            for key in ("variant", "model", "folder")
            if len({getattr(run, key) for run in self.runs}) > 1
        ]

    @cached_property
    def _by_place(self) -> dict[tuple[str, str, int], Slot]:
        return {(s.run_id, s.stimulus, s.trial_index): s for s in self.sample.included}

    def column(self, run: Run) -> str:
        return " · ".join(getattr(run, key) or "default model" for key in self._varies)

    def short(self, run: Run) -> str:
        return self.full(run) if len(self.specs) > 1 else self.column(run) or run.spec

    def full(self, run: Run) -> str:
        return " · ".join(filter(None, (run.spec, self.column(run))))

    def neighbour(self, slot: Slot, step: int) -> Slot | None:
        return self._by_place.get((slot.run_id, slot.stimulus, slot.trial_index + step))

    def check_route(self, run: Run) -> str:
        name = str(run.check).replace(" ", "-")
        return f"/{name}" if len(self.sample.folders) == 1 else f"/{name}/{_segment(run.folder)}"

    def spec_route(self, spec: str) -> str:
        return f"/specs/{self._spec_keys[spec]}" if len(self.specs) > 1 else "/"


class Reason(NamedTuple):
    name: str
    """A grader, a limit, or for an error whose it was."""
    text: str


@dataclass
class Trial:
    """All but its result is read when first asked for, since a page shows few of many trials."""

    slot: Slot
    run: Run
    counts_as: Result
    input: ReportInput | None = None
    """None if there is nothing to read."""

    def _value(self, fact: FactRequirement) -> Node:
        return (self.input and self.input.read_attempt(self.slot, fact).value) or {}

    @cached_property
    def ending(self) -> Node:
        return self._value(outcome)

    @cached_property
    def grade(self) -> Node:
        return self._value(assertions)

    @cached_property
    def reasons(self) -> Sequence[Reason]:
        if self.input is None:
            return [Reason("record", issue) for issue in self.slot.issues]
        if self.counts_as in ("passed", "ungraded"):
            return ()
        return _reasons(self.counts_as, self.ending, self.grade)

    @property
    def reused(self) -> bool:
        return "reused" in self.ending

    @property
    def score(self) -> float | None:
        return None if self.counts_as == "errored" else self.grade.get("score")

    @cached_property
    def reward(self) -> float | None:
        return self._value(assertions).get("reward")  # Not `grade`, which would stay in memory.

    @cached_property
    def duration(self) -> float | None:
        return self._value(timing).get("durationMs")

    @cached_property
    def _used(self) -> tuple[int | None, float | None]:
        used = self._value(usage)
        return used.get("totalTokens"), used.get("costUsd")

    @property
    def tokens(self) -> int | None:
        return self._used[0]

    @property
    def cost(self) -> float | None:
        """The agent's own, without judges and retries."""
        return self._used[1]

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
    def searchable(self) -> str:
        """What a search should find it by: its error, and what each grader said and found."""
        texts = [one.text for one in self.reasons] + [self.slot.locator or ""]
        texts += _evidence(self.grade.get("details", ()))
        whole = " · ".join(dict.fromkeys(filter(None, texts)))
        return " ".join(cut_middle(whole, 1000 if self.result == "passed" else 4000).split())

    @property
    def why(self) -> str | None:
        return " · ".join(f"{one.name}: {one.text}" for one in self.reasons) or None


def tally_of(trials: Iterable[Trial]) -> Tally:
    return Tally.of(trial.counts_as for trial in trials)


def rewards_of(trials: Sequence[Trial]) -> list[float | None]:
    """Of those that ran. One graded trial of each stimulus shows whether there are any."""
    graded = (one for one in trials if one.counts_as in ("passed", "failed"))
    samples = {(one.run.spec, one.slot.stimulus): one for one in graded}.values()
    if samples and all(one.reward is None for one in samples):
        return []
    return [one.reward for one in trials if one.counts_as not in ("skipped", "not run")]


def errored(grader: Node) -> bool:
    return grader.get("status") == "error" or any(map(errored, grader.get("details", ())))


def _evidence(graders: Sequence[Node]) -> Iterator[str]:
    for one in sorted(graders, key=lambda one: one["passed"]):
        yield from (one["name"], one["evidence"], "" if one["passed"] else one.get("found", ""))
        yield from _evidence(one.get("details", ()))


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


def load_trial(input: ReportInput, slot: Slot) -> Trial:
    run = input.report.sample.run(slot.run_id)
    if slot.state != "included":
        return Trial(slot, run, "not run" if slot.state == "not-recorded" else "damaged")
    return Trial(slot, run, input.read_attempt(slot, result).value, input)


def load(input: ReportInput, slots: Iterable[Slot]) -> list[Trial]:
    return [load_trial(input, slot) for slot in slots if slot.state != "excluded"]


def provenance(input: ReportInput, runs: Sequence[Run]) -> dict[str, Node]:
    """By run id. A run without slots has nothing to read: it could not start."""
    return {
        run.id: {"folder": run.folder}
        | (
            input.read_run(run.id, run_provenance).value
            if run.slots
            else {"passed": False if run.issues else None}
        )
        for run in runs
    }
