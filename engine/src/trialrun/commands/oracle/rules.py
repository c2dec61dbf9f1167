"""Which graders the golden inputs can answer."""

from trialrun.model.work import Golden
from trialrun_core import GraderInfo, GraderSpec

_CONDUCT = {"output", "events", "metrics"}


def refusal(entry: GraderSpec, info: GraderInfo, golden: Golden, *, baseline: bool) -> str | None:
    """Why this grader's result would say nothing about it."""
    if baseline and entry.turn is not None:
        return 'has a "turn", and without golden input there are no turns'
    if baseline and entry.scope is not None and not info.asserts_absence:
        return 'has a "scope", and without golden input there are no events'
    if baseline:
        return None
    if entry.turn is not None and "diff" in (info.reads or ()):
        return "reads one turn's diff, and the golden patch is not split by turn"
    if golden.trajectory is None:
        if entry.turn is not None or (info.reads and info.reads <= _CONDUCT):
            return "reads what the agent said or did; add a golden_trajectory"
    elif entry.turn is not None and all(s["source"] != "user" for s in golden.trajectory["steps"]):
        return 'has a "turn", and the golden_trajectory has no user step'
    return None
