"""`gate.json`: what `trialrun gate` found. docs/gate.md describes each field."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from trialrun.record.errors import Damage
from trialrun.record.manifest import GATE
from trialrun.record.reader import first_problem
from trialrun_core import Spend
from trialrun_core.models import Model
from trialrun_core.summary import Savings

Status = Literal["broke", "missed", "already-failing", "cleared", "passed", "error", "unsettled"]
BLOCKING: tuple[Status, ...] = ("broke", "missed")


class Count(Model):
    passed: int = 0
    trials: int = 0
    """Those that passed or failed."""


class GateTrial(Model):
    """Enough of a trial to show it, even once the baseline's folder is gone."""

    side: Literal["baseline", "planned", "confirming"]
    item_id: str | None = None
    trial_index: int
    folder: str | None = None
    """Relative to the baseline's folder on that side, and otherwise to the gate's."""
    why: str = ""
    output: str = ""


class GateStimulus(Model):
    eval_name: str
    stimulus: str
    model: str | None = None
    status: Status
    new: Literal["stimulus", "prompt", "no-verdict"] | None = None
    """Why it is held to the threshold, and not compared."""
    reused: bool = False
    """All its trials are the baseline's own."""
    changed: tuple[str, ...] = ()
    """The agent's inputs that differ from the baseline's."""
    baseline: Count | None = None
    """Under today's graders."""
    baseline_as_stored: Count | None = None
    """If that differs."""
    planned: Count
    confirming: Count | None = None
    score: float | None = None
    threshold: float | None = None
    failing: GateTrial | None = None
    passing: GateTrial | None = None
    reproduce: str | None = None


class Overall(Model):
    """The pass rate of the stimuli that were compared, with the 95% interval of its change."""

    stimuli: int
    baseline: float
    now: float
    low: float
    high: float
    dropped: bool


class Listed(Model):
    """One thing that is true of some stimuli of an eval."""

    eval_name: str
    what: str
    stimuli: tuple[str, ...] = ()


class GateBaseline(Model):
    path: str
    run_id: str | None = None
    started_at: str | None = None


class GateResult(Model):
    verdict: Literal["passed", "failed", "error", "incomplete"]
    reason: str
    baseline: GateBaseline | None = None
    """None if there was none, so that the verdict is `eval`'s."""
    stimuli: tuple[GateStimulus, ...] = ()
    overall: Overall | None = None
    weakened: tuple[Listed, ...] = ()
    left_out: tuple[Listed, ...] = ()
    """What the baseline ran, is still in the specs, and was not selected."""
    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    false_alarm_bound: float | None = None
    spend: Spend
    savings: Savings | None = None


def read_gate(run_dir: Path) -> GateResult | None:
    """None if no gate ended in this folder. Raises `TrialrunError` if its result is damaged."""
    try:
        return GateResult.model_validate_json((run_dir / GATE).read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError as error:
        raise Damage(f"{run_dir / GATE} is damaged: {first_problem(error)}") from None
