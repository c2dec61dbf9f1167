"""One skill under test, and what its stimuli turned out to be."""

from dataclasses import dataclass, field
from pathlib import Path

from trialrun_core import Skill, Stimulus

TREATMENT = "with-skill"
Key = tuple[str, str]
"""An eval's name, and a stimulus's."""


@dataclass
class Subject:
    skill: Skill
    earlier: Path | None = None
    """Its copy from the commit of `--against`."""
    files: set[str] = field(default_factory=set)
    cases: dict[Key, Stimulus] = field(default_factory=dict)
    queries: dict[Key, tuple[Stimulus, bool]] = field(default_factory=dict)
    """Each with whether the skill should load."""
    left_out: dict[str, dict[Key, None]] = field(default_factory=dict)
    """Each grader that cannot pass without the skill, with the stimuli that had it."""
    unchecked: dict[Key, None] = field(default_factory=dict)
    """Cases that are not run, since no grader is left to tell the sides apart."""
