"""Judging the labelled trials again."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import trialrun
from trialrun.record import StoredRun, StoredSlot
from trialrun_command_calibrate.verdicts import Grades, Verdict
from trialrun_core import Spend
from trialrun_reporting.text import plural


@dataclass
class Rounds:
    verdicts: list[dict[str, Verdict]] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    spend: Spend | None = None
    stop_reason: str | None = None


def judge_again(
    run: StoredRun,
    slots: Sequence[StoredSlot],
    grader: str | None,
    count: int,
    flags: Mapping[str, Any],
) -> Rounds:
    """Each round is a run of its own, and all of them share the budget."""
    rounds = Rounds()
    for number in range(1, count + 1):
        which = f" (round {number} of {count})" * (count > 1)
        print(f"Judging {plural(len(slots), 'trial')} again{which}.", file=sys.stderr)
        result = trialrun.regrade(run, slots, grader=grader, spent=rounds.spend, **flags)
        found = Grades(trialrun.open_run(result.run_dir)).verdicts(None)
        found |= {trial: Verdict(None, one.kept) for trial, one in found.items() if one.kept}
        rounds.verdicts.append(found)
        rounds.folders.append(result.run_dir)
        rounds.spend = _sum(rounds.spend or Spend(), result.summary.spend)
        rounds.stop_reason = result.summary.stop_reason
        if rounds.stop_reason or all(one.passed is None for one in found.values()):
            break
    return rounds


def _sum(a: Spend, b: Spend) -> Spend:
    costs = [one.cost_usd for one in (a, b) if one.cost_usd is not None]
    return Spend(
        total_tokens=a.total_tokens + b.total_tokens,
        cost_usd=sum(costs) if costs else None,
        unpriced_models=tuple(dict.fromkeys(a.unpriced_models + b.unpriced_models)),
    )
