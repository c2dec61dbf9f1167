"""Finding the judge in a run, and what it said of each trial."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from trialrun.record import StoredRun, StoredTrial
from trialrun_core import GraderResult, TrialrunError
from trialrun_reporting.findings import grader_name
from trialrun_reporting.text import one_line

_LONGEST_REASON = 4000


@dataclass(frozen=True, slots=True)
class Verdict:
    passed: bool | None
    """None if the judge gave none, and then `reason` says why."""
    reason: str
    model: str | None = None
    kept: str | None = None
    """Why it was carried over from the run that was graded again, if it was."""


@dataclass(frozen=True, slots=True)
class _Result:
    """The little of a grader's result that is held for each trial."""

    name: str
    type: str | None
    choice: str
    """What to call it across trials. A default name changes with the stimulus's config."""
    is_judge: bool
    verdict: Verdict


class Grades:
    """The graders' results in a run, by the trial's id."""

    def __init__(self, run: StoredRun) -> None:
        self.slots = {slot.item_id: slot for slot in run.slots if slot.item_id}
        self.finished: set[str] = set()
        """Those whose agent left work that can be judged."""
        self._results: dict[str, list[_Result]] = {}
        self._why_none: dict[str, str] = {}
        for trial_id, slot in self.slots.items():
            try:
                trial = slot.trial()
            except TrialrunError as error:
                self._why_none[trial_id] = str(error)
                continue
            if trial.status == "success":
                self.finished.add(trial_id)
            self._results[trial_id] = _results_of(trial)
            self._why_none[trial_id] = trial.error or trial.skip_reason or "it was not judged"
        results = [one for each in self._results.values() for one in each]
        self.graders = sorted({one.choice for one in results})
        self.judges = sorted({one.choice for one in results if one.is_judge})
        self._names = {name for one in results for name in (one.name, one.type)}

    def has(self, name: str) -> bool:
        return name in self._names

    def choose(self, name: str | None) -> str:
        """With no judge, a lone grader is the one meant: a program can ask a model by itself."""
        if name and self.has(name):
            return name
        candidates = self.graders if name else self.judges or self.graders
        if not name and len(candidates) == 1:
            return candidates[0]
        if not candidates:
            raise TrialrunError("no trial of the run was graded; grade it with `trialrun grade`")
        problem = f'no grader "{name}"' if name else "several judges" if self.judges else "no judge"
        listed = one_line(", ".join(candidates), 1000)
        raise TrialrunError(f"the run has {problem}; choose one of these with --grader: {listed}")

    def verdicts(self, name: str | None) -> dict[str, Verdict]:
        """None takes each trial's first grader."""
        found = {}
        for trial_id, why in self._why_none.items():
            results = self._results.get(trial_id, [])
            fitting = _named(results, name) if name else results[:1]
            if len(fitting) > 1:
                raise TrialrunError(
                    f'{trial_id} has {len(fitting)} graders that fit "{name}"; give each a `name` '
                    "in the spec, run `trialrun grade`, and choose one with --grader"
                )
            found[trial_id] = fitting[0].verdict if fitting else Verdict(None, why)
        return found


def _named(results: Sequence[_Result], name: str) -> list[_Result]:
    return [one for one in results if one.name == name] or [
        one for one in results if one.type == name
    ]


def _results_of(trial: StoredTrial) -> list[_Result]:
    details = trial.grade.details if trial.grade else ()
    types = Counter(one.grader_type for one in details)
    return [
        _Result(
            name=grader_name(one),
            type=one.grader_type,
            choice=one.grader_type
            if one.grader_type and types[one.grader_type] == 1 and not one.configured_name
            else grader_name(one),
            is_judge=one.kind == "llm",
            verdict=_verdict(one),
        )
        for one in details
    ]


def _verdict(result: GraderResult) -> Verdict:
    about = result.metadata or {}
    if result.errored:
        return Verdict(None, result.evidence[:_LONGEST_REASON] or "the judge failed")
    model, kept = (str(about.get(key) or "") or None for key in ("model", "kept"))
    return Verdict(result.passed, result.evidence[:_LONGEST_REASON], model, kept)
