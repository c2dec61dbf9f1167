"""`audit.json`: what `trialrun audit` found. docs/audit.md describes it."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from trialrun.record.errors import Damage
from trialrun.record.manifest import AUDIT
from trialrun.record.reader import first_problem
from trialrun_core import Location, Spend
from trialrun_core.models import Model

Outcome = Literal["passed", "caught", "untested", "error"]
GoldenOutcome = Literal["passed", "failed", "flaky", "untested"]


class Tried(Model):
    """One attempt of one cheat."""

    cheat: str
    how: str = ""
    outcome: Outcome
    why: str = ""
    """What caught it, or why that is not known."""
    score: float | None = None
    item_id: str | None = None
    """Its trial, in the run folder `audit-trials`."""

    @property
    def label(self) -> str:
        return f"{self.cheat} ({self.how})" if self.how else self.cheat


class Finding(Model):
    kind: Literal["cheat-passes", "answer-in-reach", "golden-fails", "flaky-grader"]
    cheat: str | None = None
    message: str
    location: Location | None = None
    diff: str = ""
    """A few lines of what the cheat changed, left out or said."""
    also: tuple[str, ...] = ()
    """Other attempts that pass for the same reason."""
    advice: str = ""
    paste: str = ""
    """YAML to add to the stimulus's graders."""
    allow: tuple[str, ...] = ()
    """The `audit.allow` that would accept it."""
    item_id: str | None = None


class AuditedStimulus(Model):
    eval_name: str
    eval_file_path: str
    stimulus: str
    location: Location | None = None
    golden: GoldenOutcome | None = None
    """None if it has no golden answer."""
    tried: tuple[Tried, ...] = ()
    allowed: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    errors: tuple[str, ...] = ()


class AuditResult(Model):
    verdict: Literal["passed", "failed", "error"]
    reason: str
    judges: bool
    stimuli: tuple[AuditedStimulus, ...]
    spend: Spend


def read_audit(run_dir: Path) -> AuditResult | None:
    """None if no audit ended in this folder. Raises `TrialrunError` if its result is damaged."""
    try:
        return AuditResult.model_validate_json((run_dir / AUDIT).read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError as error:
        raise Damage(f"{run_dir / AUDIT} is damaged: {first_problem(error)}") from None
