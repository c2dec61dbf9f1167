"""What one consumer may read, and how its failure is told."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NoReturn

from trialrun.commands.reports.errors import PlanInvalid
from trialrun.commands.reports.inputs import Facts, owners_of
from trialrun.commands.reports.planning import Consumer
from trialrun.commands.reports.results import CalculationResult, State
from trialrun_core.loader import describe_exception
from trialrun_core.report import (
    Calculated,
    Calculation,
    FactRequirement,
    Page,
    Read,
    ReportInput,
    ReportScope,
    Route,
    Slot,
)

_MOST_ISSUES = 10


class Failed(Exception):
    def __init__(self, state: State, *issues: str) -> None:
        more = len(issues) - _MOST_ISSUES
        self.state = state
        self.issues = (*issues[:_MOST_ISSUES], f"and {more:,} more") if more > 0 else issues


class Input:
    """The `ReportInput` of one consumer."""

    def __init__(
        self,
        consumer: Consumer,
        scope: ReportScope,
        slots: Mapping[str, Slot],
        facts: Facts,
        calculations: Mapping[str, CalculationResult],
    ) -> None:
        self.report = scope
        self.route: Route | None = consumer.route if isinstance(consumer, Page) else None
        self._consumer = consumer
        self._slots = slots
        self._facts = facts
        self._results = calculations
        self._calculations = () if isinstance(consumer, Calculation) else consumer.calculations
        self._violation: str | None = None

    def read_attempt(self, slot: Slot, fact: FactRequirement) -> Read:
        self._check(fact, "attempt")
        known = self._slots.get(slot.id) if isinstance(slot, Slot) else None
        if known is None or (known is not slot and known != slot):
            self._refuse(f"read_attempt takes a slot of the sample, not {slot!r:.80}")
        if slot.state != "included" or slot.attempt_id is None:
            self._refuse(f"it read slot {slot.id}, which is {slot.state}; use sample.included")
        if self._consumer.slots is not None and slot.id not in self._own_slots:
            self._refuse(f"it read slot {slot.id}, which is not in its slots")
        return self._facts.read(fact, slot.attempt_id)

    def read_run(self, run_id: str, fact: FactRequirement) -> Read:
        self._check(fact, "run")
        if not isinstance(run_id, str) or run_id not in self._own_runs:
            among = "the sample" if self._consumer.slots is None else "its slots' runs"
            self._refuse(f"it read run {run_id!r:.100}, which is not in {among}")
        return self._facts.read(fact, run_id)

    def calculation(self, calculation: Calculation) -> Calculated:
        if calculation not in self._calculations:
            name = getattr(calculation, "id", calculation)
            self._refuse(f'it used calculation "{name}", which is not in its calculations')
        calculated = self._results[calculation.id].calculated
        assert calculated is not None
        return calculated

    @cached_property
    def _own_slots(self) -> set[str]:
        return {slot.id for slot in self._consumer.slots or ()}

    @cached_property
    def _own_runs(self) -> set[str]:
        if self._consumer.slots is None:
            return {run.id for run in self.report.sample.runs}
        return {slot.run_id for slot in self._consumer.slots}

    def _check(self, fact: FactRequirement, owner: str) -> None:
        if fact not in self._consumer.inputs:
            name = getattr(fact, "id", fact)
            self._refuse(f'it read the fact "{name}", which is not in its inputs')
        if fact.owner != owner:
            self._refuse(f'the owner of "{fact.id}" is "{fact.owner}"; use read_{fact.owner}')

    def _refuse(self, why: str) -> NoReturn:
        self._violation = self._violation or why
        raise PlanInvalid(why)


def check_inputs(input: Input) -> None:
    """Raise `Failed` if the consumer must not be called."""
    consumer, issues = input._consumer, []
    for fact in consumer.inputs:
        invalid = input._facts.invalid[fact]
        everywhere = consumer.slots is None or not invalid
        owners = invalid if everywhere else owners_of(fact, consumer, input.report.sample)
        mark = "@" if fact.owner == "attempt" else "run "
        issues += [
            f"{fact.name} of {mark}{one}: {invalid[one]}" for one in owners if one in invalid
        ]
    if issues:
        raise Failed("input-invalid", *dict.fromkeys(issues))
    for result in (input._results[calculation.id] for calculation in input._calculations):
        if result.failed:
            why = [f'calculation "{result.id}": {issue}' for issue in result.issues]
            raise Failed(result.state, *why)


def call(function: Callable[[ReportInput], Any], input: Input) -> Any:
    try:
        returned = function(input)
    except (Exception, SystemExit) as error:
        if input._violation is None:
            raise Failed("execution-failed", describe_exception(error)) from error
    if input._violation:
        raise Failed("plan-invalid", input._violation)
    return returned
