"""What both ways of grading are given."""

from collections.abc import Iterator
from dataclasses import dataclass

from trialrun.commands.grade.entries import Entry
from trialrun.commands.grade.replays import ReplayMaker
from trialrun.commands.grade.targets import Targets
from trialrun.plan.model import Plan

NOTHING = "holds nothing to grade; it takes results.jsonl, ATIF or a session log's pointer"


@dataclass(frozen=True)
class GradeJob:
    plan: Plan
    targets: Targets
    replays: ReplayMaker
    entries: Iterator[Entry]
    source: str
    """The input's name."""
    output: str | None
