"""Running a calculation, and counting how much of the sample stands behind it."""

import json
from collections import Counter
from collections.abc import Sequence

from trialrun.base.text import plural
from trialrun.commands.reports.consumers import Failed, Input, call
from trialrun.commands.reports.inputs import Facts
from trialrun.commands.reports.spool import encode
from trialrun_core.models import freeze
from trialrun_core.report import Calculated, Calculation, Observed, Sample


def _coverage(
    calculation: Calculation, sample: Sample, facts: Facts
) -> tuple[int, bool, list[str]]:
    """How many slots have every input; whether any input was read at all; and each gap."""
    narrowed = None if calculation.slots is None else {slot.id for slot in calculation.slots}
    observed, any_read, gaps = 0, False, Counter[str]()
    for slot in sample.slots:
        if slot.state == "excluded":
            continue
        if slot.state != "included" or slot.attempt_id is None:
            gaps[slot.state] += 1
            continue
        if narrowed is not None and slot.id not in narrowed:
            gaps["outside the calculation's slots"] += 1
            continue
        states = set()
        for fact in calculation.inputs:
            read = facts.reads[fact][slot.run_id if fact.owner == "run" else slot.attempt_id].head
            states.add(read.state)
            if not read.complete:
                state = "partial" if read.state == "read" else read.state
                gaps[f"{fact.name} is {state}: {'; '.join(read.issues)}"] += 1
        observed += states <= {"read"}
        any_read |= "read" in states or not states
    return observed, any_read, [f"{plural(n, 'slot')}: {why}" for why, n in gaps.most_common(10)]


def calculate(
    calculation: Calculation, input: Input, facts: Facts, folder_gaps: Sequence[str]
) -> Calculated:
    sample = input.report.sample
    observed, any_read, reasons = _coverage(calculation, sample, facts)
    reasons += folder_gaps
    strict = calculation.completeness == "require_complete"

    value = None
    if not (strict and reasons):
        value = call(calculation.evaluate, input)
        if isinstance(value, Observed):
            if type(value.count) is not int or not 0 <= value.count <= observed:
                why = f"Observed's count must be from 0 to the {observed} that could be read"
                raise Failed("execution-failed", f"{why}, not {value.count!r}")
            if value.count < observed:
                reasons.append(f"{plural(observed - value.count, 'slot')}: not counted")
            value, observed, any_read = value.value, value.count, any_read and value.count > 0
        try:
            value = freeze(json.loads(encode(value)))
        except (TypeError, ValueError, RecursionError) as error:
            raise Failed("execution-failed", f"evaluate must return JSON: {error}") from None

    # A sum over nothing is 0, which would pass for a measurement.
    missing = bool(strict and reasons) or not (any_read or value)
    return Calculated(
        state="unavailable" if missing else "available",
        value=None if missing else value,
        observed=observed,
        denominator=sample.denominator,
        partial=bool(reasons),
        reasons=tuple(reasons or ["there are no trials"] * missing),
    )
