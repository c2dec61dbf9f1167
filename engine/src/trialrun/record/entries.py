"""What a scan needs of one line. It is small, so that a line need never be parsed again."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import ValidationError

from trialrun.record.errors import Damage
from trialrun.record.parts import Ending, Identity, TrialParts
from trialrun.record.reader import Line, first_problem
from trialrun_core import Grade
from trialrun_core.verdicts import without_evidence


class TrialEntry(NamedTuple):
    place: tuple[str, int, int]
    line_hash: int
    identity: Identity
    marks: str
    """`TrialParts.marks`, as JSON."""
    provenance: tuple[tuple[str, str], ...]
    ending: Ending | None
    grade: Grade | None
    """Without its evidence, and only if the line holds no verdict."""
    problem: str | None


@dataclass(frozen=True, slots=True)
class DamagedEntry:
    problem: str
    identity: Identity | None
    was_summary: bool


Entry = TrialEntry | DamagedEntry | Line | None
"""A summary is kept whole, and a line about something else not at all."""


def entry_of(line: Line) -> Entry:
    parts = TrialParts(line)
    if line.problem:
        return _damaged(parts, line.problem)
    if line.is_summary:
        return line
    if not parts.is_about_a_trial:
        return None
    try:
        identity = parts.identity()
    except ValidationError as error:
        return _damaged(parts, first_problem(error))
    try:
        ending, grade, problem = *_ending_of(parts), None
    except Damage as error:
        ending, grade, problem = None, None, str(error)
    place, marks = (line.file, line.number, line.offset), json.dumps(parts.marks)
    provenance = _shared(tuple(parts.provenance.items()))
    return TrialEntry(place, hash(line.raw), identity, marks, provenance, ending, grade, problem)


def _damaged(parts: TrialParts, why: str) -> DamagedEntry:
    was_summary = b'"run-summary"' in parts.line.raw[:40]
    return DamagedEntry(f"{parts.line.where}: {why}", parts.salvaged_identity(), was_summary)


def _ending_of(parts: TrialParts) -> tuple[Ending, Grade | None]:
    ending = _shared(parts.ending)
    if ending.passed is not None or ending.status != "success" or not (grade := parts.grade):
        return ending, None
    return ending, without_evidence(grade)


@lru_cache(maxsize=64)
def _shared(value: Any) -> Any:
    """One copy of what most lines of a run have in common."""
    return value
