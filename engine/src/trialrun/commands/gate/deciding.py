"""From the trials of each stimulus to what the gate says of it."""

from collections.abc import Iterator, Sequence
from typing import Any

from trialrun.commands.gate.cases import Case, side_of
from trialrun.commands.gate.evidence import describe, failing_trial, passing_trial, reproduction
from trialrun.commands.gate.planning import Gate
from trialrun.model.summary import EvalTally
from trialrun.record.gate import BLOCKING, Count, GateStimulus, Overall, Status
from trialrun_core import EvalSummary
from trialrun_reporting.text import percent, plural, scope_name
from trialrun_stats import FALSE_ALARMS, GateRule, Side

_FALLS_SHOWN = 3
_AS_A_FAILURE = {"status": "success", "blame": None, "passed": False, "grade": None}


class Decision:
    """Make it once the baseline has been graded again. Confirming trials may come after."""

    def __init__(self, gate: Gate, cases: Sequence[Case]) -> None:
        self._gate, self._cases = gate, cases
        self._strata = {case: case.stratum for case in cases}
        compared = [case for case in cases if self._strata[case].usable and not case.is_new]
        self._rule = GateRule([self._strata[one] for one in compared], gate.options.confirm_runs)
        self.looks = dict(zip(compared, self._rule.looks, strict=True))

    @property
    def suspects(self) -> list[Case]:
        """Those that need confirming trials."""
        return [case for case, look in self.looks.items() if look.needed() and not case.errors]

    @property
    def false_alarm_bound(self) -> float | None:
        return round(self._rule.false_alarms, 6) if self.looks else None

    def _dropped(self) -> bool:
        more = [side_of(one.result for one in case.confirming) for case in self.looks]
        pairs = zip(self._rule.looks, more, strict=True)
        return not any(look.needed(s.passed, s.trials) for look, s in pairs) and self._rule.dropped(
            more
        )

    def overall(self) -> Overall | None:
        change = self._rule.overall
        return change and Overall(
            stimuli=len(self.looks),
            baseline=change.baseline,
            now=change.treatment,
            low=change.low,
            high=change.high,
            dropped=self._dropped(),
        )

    def stimuli(self) -> Iterator[GateStimulus]:
        fallen = [case for case, look in self.looks.items() if look.looks_worse]
        fallen.sort(key=lambda case: self._strata[case].change)
        examples = fallen[:_FALLS_SHOWN] if self._dropped() else []
        for case in self._cases:
            found = self._stimulus(case)
            if found.status in BLOCKING or case in examples:
                evidence = {
                    "failing": failing_trial(case),
                    "passing": passing_trial(case),
                    "reproduce": reproduction(self._gate, case),
                }
                found = found.model_copy(update=evidence)
            yield found

    def _stimulus(self, case: Case) -> GateStimulus:
        planned, then = case.slot.eval.planned, self._strata[case].baseline
        now, stored, second = (
            side_of(one.result for one in trials)
            for trials in (case.planned, case.before, case.confirming)
        )
        more: dict[str, Any] = {}
        status: Status = "passed" if now.passed == now.trials else "already-failing"
        if look := self.looks.get(case):
            broke = look.broke(second.passed, second.trials)
            if broke is not False:
                status = "broke" if broke else "unsettled"
            elif look.looks_worse and (second.trials or then.passed == then.trials):
                status = "cleared"
        elif case.is_new or (case.fresh and not then.trials):
            alone = _as_in_eval(case)
            status = "passed" if alone.passed else "missed"
            why = "stimulus" if not case.before else "prompt" if case.is_new else "no-verdict"
            more = {"new": why, "score": alone.overall_score, "threshold": alone.threshold}
        return GateStimulus(
            eval_name=planned.eval_name,
            stimulus=case.name,
            model=planned.model,
            status="error" if case.errors and status != "broke" else status,
            reused=not case.fresh,
            changed=tuple(case.changed),
            baseline=_count(then),
            baseline_as_stored=None if _count(stored) == _count(then) else _count(stored),
            planned=_count(now) or Count(),
            confirming=_count(second),
            **more,
        )

    def errors(self) -> Iterator[str]:
        for case in (one for one in self._cases if one.errors):
            why = describe(case, case.errors[0], "planned").why
            name = f"{scope_name(case.slot.eval.planned)} › {case.name}"
            yield f"{name}, in {plural(len(case.errors), 'trial')}: {why}"

    def warnings(self) -> Iterator[str]:
        stale = [c for c in self.looks if c.graders_changed and c.regraded is None]
        if stale:
            yield (
                f"the graders of {_names(stale)} changed, and the baseline's work could not be "
                "graded again, so its stored verdicts were compared"
            )
        if thin := [case for case, look in self.looks.items() if look.thin]:
            yield (
                f"the baseline is too thin to keep false alarms within {percent(FALSE_ALARMS)}: "
                f"they could reach {percent(self._rule.false_alarms)}, because of {_names(thin)}; "
                f"give it {self._rule.runs_for_the_bound()} runs, or raise --confirm-runs"
            )
        if blind := [case for case, look in self.looks.items() if look.blind]:
            yield (
                f"the baseline is too thin to show a break of {_names(blind)}, "
                "even from always to never; add runs, or raise --confirm-runs"
            )


def _count(side: Side) -> Count | None:
    return Count(passed=side.passed, trials=side.trials) if side.trials else None


def _names(cases: Sequence[Case]) -> str:
    names = ", ".join(f'"{case.name}"' for case in cases[:3])
    return names + f" and {len(cases) - 3:,} more" * (len(cases) > 3)


def _as_in_eval(case: Case) -> EvalSummary:
    """As if its eval had no other stimulus, behind whose score it could hide."""
    planned, item = case.slot.eval.planned, case.slot.item()
    if not item.stimulus.graders:
        planned = planned.model_copy(update={"threshold": None})
    tally = EvalTally(planned, len(case.planned))
    for stored in (one for one in case.planned if not one.problem):
        result = stored.trial().to_result()
        late = stored.result == "timed out"
        tally.add(item, result.model_copy(update=_AS_A_FAILURE) if late else result)
    return tally.summary()
