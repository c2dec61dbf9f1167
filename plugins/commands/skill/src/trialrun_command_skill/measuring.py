"""From a run folder to one skill's result."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from trialrun.record import StoredRun, StoredSlot, StoredTrial
from trialrun_command_skill.graders import INVOCATION
from trialrun_command_skill.result import (
    Assertion,
    Case,
    Change,
    Count,
    Query,
    SkillResult,
    TrialError,
    triggered_in,
)
from trialrun_command_skill.subject import TREATMENT, Key, Subject
from trialrun_core import SkillActivation, Stimulus
from trialrun_report_compare import wording
from trialrun_report_compare.arms import Arm
from trialrun_report_compare.comparison import Comparison
from trialrun_stats import MeanChange, RateChange

_GRADED = ("passed", "failed")


def measure(
    subject: Subject, run: StoredRun, arms: Sequence[Arm], against: str | None, notes: Sequence[str]
) -> SkillResult | None:
    """None if none of its stimuli were planned."""
    tally = _Tally(subject)
    for one in run.evals:
        for slot in one.slots:
            tally.add((one.name, slot.stimulus), one.variant, one.model, slot)
    if not (tally.cases or tally.queries):
        return None
    comparison = _compare(arms, tally.cases) if tally.cases else None
    change = comparison.decision.change if comparison else None
    queries = tuple(tally.each_query())
    unchecked = [
        f'case "{name}" was not run, since it has no check that both sides could pass'
        for _, name in subject.unchecked
    ]
    return SkillResult(
        skill=subject.skill.name,
        path=str(subject.skill.path),
        against=against,
        verdict=comparison.decision.verdict if comparison else None,
        explanation=tuple(wording.explanation(comparison)) if comparison else (),
        pass_rate=_change(change) if change else None,
        added={
            name: _change(one)
            for name, one in (comparison.changes if comparison else {}).items()
            if name != "score"
        },
        cases=tuple(_cases(comparison)) if comparison else (),
        loaded_in_cases=Count(count=sum(tally.loads), trials=len(tally.loads)),
        trigger_rate=triggered_in(queries, should=True).rate,
        false_trigger_rate=triggered_in(queries, should=False).rate,
        queries=queries,
        always_pass=tuple(tally.always(True)),
        always_fail=tuple(tally.always(False)),
        left_out=tuple(
            Assertion(eval_name=key[0], stimulus=key[1], text=label)
            for label, keys in subject.left_out.items()
            for key in keys
        ),
        errors=tuple(tally.errors),
        warnings=(*notes, *unchecked),
    )


def _compare(arms: Sequence[Arm], cases: Collection[Key]) -> Comparison:
    def own(arm: Arm) -> Arm:
        runs = [
            replace(run, slots=slots)
            for run in arm.runs
            if (slots := tuple(s for s in run.slots if (run.spec, s.stimulus) in cases))
        ]
        ids = {slot.id for run in runs for slot in run.slots}
        return replace(arm, runs=runs, trials=[one for one in arm.trials if one.slot.id in ids])

    baseline, treatment = sorted(arms, key=lambda arm: arm.name == TREATMENT)
    return Comparison(own(baseline), own(treatment))


def _change(one: RateChange | MeanChange) -> Change:
    return Change(
        baseline=one.baseline,
        treatment=one.treatment,
        difference=one.estimate,
        ci_low=one.low,
        ci_high=one.high,
    )


def _cases(comparison: Comparison) -> Iterator[Case]:
    for task in comparison.tasks:
        ours, theirs = (Count(count=side.passed, trials=side.trials) for side in task.stratum)
        yield Case(
            eval_name=task.key.spec, stimulus=task.key.stimulus, baseline=ours, treatment=theirs
        )


class _Tally:
    """Reads each trial once, and keeps only counts."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.cases: set[Key] = set()
        self.queries: dict[tuple[Key, str | None], list[bool]] = {}
        self.loads: list[bool] = []
        self.errors: list[TrialError] = []
        self._verdicts: dict[tuple[Key, int, str], set[tuple[str, bool]]] = defaultdict(set)

    def add(self, key: Key, variant: str, model: str | None, slot: StoredSlot) -> None:
        is_case, result = key in self._subject.cases, slot.result
        if result == "skipped" or not (is_case or key in self._subject.queries):
            return
        if is_case:
            self.cases.add(key)
        loads = self.loads if is_case else self.queries.setdefault((key, model), [])
        trial = slot.trial() if result not in ("not run", "damaged") else None
        if trial and result in _GRADED:
            if variant == TREATMENT:
                loads.append(self._loaded(trial))
            if is_case:
                for number, (text, passed) in enumerate(_checks(trial, self._subject.cases[key])):
                    self._verdicts[key, number, text].add((variant, passed))
        # An agent that runs out of time has failed its task, but may have been about to load.
        elif not (is_case and result == "timed out"):
            why = ": ".join(filter(None, (result, _why(trial) if trial else slot.problem)))
            self.errors.append(
                TrialError(
                    eval_name=key[0],
                    stimulus=key[1],
                    variant=variant,
                    trial_index=slot.trial_index,
                    why=why,
                )
            )

    def _loaded(self, trial: StoredTrial) -> bool:
        name, events = self._subject.skill.name, trial.trajectory.events if trial.trajectory else ()
        return any(isinstance(e.data, SkillActivation) and e.data.name == name for e in events)

    def each_query(self) -> Iterator[Query]:
        for (key, model), loads in self.queries.items():
            stimulus, should = self._subject.queries[key]
            yield Query(
                eval_name=key[0],
                stimulus=key[1],
                query=stimulus.prompt,
                model=model,
                should_trigger=should,
                triggered=sum(loads),
                trials=len(loads),
            )

    def always(self, passed: bool) -> Iterator[Assertion]:
        for (key, _, text), seen in self._verdicts.items():
            if len(seen) == 2 and all(verdict == passed for _, verdict in seen):
                yield Assertion(eval_name=key[0], stimulus=key[1], text=text)


def _checks(trial: StoredTrial, stimulus: Stimulus) -> Iterator[tuple[str, bool]]:
    """A judge's result has one detail for each rubric line, under a shortened name."""
    lines = list(dict.fromkeys(stimulus.rubric or ()))
    for one in (trial.grade.details if trial.grade else ())[: len(stimulus.graders)]:
        if one.grader_type == "prompt" and lines and len(one.details or ()) == len(lines):
            yield from zip(lines, (detail.passed for detail in one.details or ()), strict=True)
        elif one.grader_type != INVOCATION:
            yield one.name, one.passed


def _why(trial: StoredTrial) -> str | None:
    broken = [one for one in (trial.grade.details if trial.grade else ()) if one.errored]
    return f"grader {broken[0].name}: {broken[0].evidence}" if broken else trial.error
