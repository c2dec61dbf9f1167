"""Counts, scores and verdicts. A summary holds no trajectory and no evidence."""

from typing import Literal

from trialrun_core.diagnostics import EvalScope
from trialrun_core.errors import Blame
from trialrun_core.models import EMPTY, Map, Model
from trialrun_core.results import TrialStatus
from trialrun_core.trajectory import Metrics

RunStatus = Literal["completed", "failed", "cancelled"]
"""How a run ended. `failed` means aborted or out of budget, and is not the verdict."""


class TrialSummary(Model):
    """A trial's verdict and figures, without its trajectory."""

    item_id: str
    trial_index: int
    status: TrialStatus
    passed: bool | None
    score: float | None
    reward: float | None = None
    duration_ms: int | float
    metrics: Metrics | None = None
    blame: Blame | None = None
    error: str | None = None


class PassRates(Model):
    """Over all `k` trials: pass@k is 1 if any passed, and pass^k is the rate to the power k."""

    per_trial_pass_rate: float
    pass_at_k: float
    pass_to_the_k: float
    k: int


class StimulusScore(Model):
    aggregate_score: float
    multi_trial: PassRates
    unscored: bool
    flaky: bool
    flakiness_percent: float


class MultiTrial(Model):
    trials: tuple[TrialSummary, ...]
    score: StimulusScore


class StimulusSummary(Model):
    """The trials of one stimulus."""

    stimulus_name: str
    multi_trial: MultiTrial

    @property
    def results(self) -> tuple[TrialSummary, ...]:
        return self.multi_trial.trials


class SkippedStimulus(Model):
    stimulus_name: str
    reason: str


class EvalSummary(EvalScope):
    """The totals and the verdict of one eval, for one variant and model."""

    passed: bool
    error: str | None = None
    """Why it could not be planned."""
    overall_score: float | None = None
    threshold: float | None = None
    scoring_applied: bool = False
    stimuli_run: int = 0
    stimuli_total: int = 0
    stimuli_skipped: int | None = None
    duration_ms: int | float = 0
    had_execution_errors: bool = False
    errors: Map[int] = EMPTY
    """Errored trials by blame."""
    trials_unrun: int = 0
    skipped_stimuli: tuple[SkippedStimulus, ...] = ()
    stimuli: tuple[StimulusSummary, ...] = ()

    @property
    def name(self) -> str:
        return self.eval_name


class Spend(Model):
    """What the run used, with judges and retries."""

    total_tokens: int = 0
    cost_usd: float | None = None
    """The sum over the calls that have a price; None if none has."""
    unpriced_models: tuple[str, ...] = ()
    """Models whose calls are missing from `cost_usd`."""


class Savings(Model):
    """What the run took from earlier runs, and so did not pay for."""

    trials: int = 0
    regraded: int = 0
    """Those of `trials` that were graded again."""
    total_tokens: int = 0
    cost_usd: float | None = None
    """The sum over the trials that have a price; None if none has."""


class RunSummary(Model):
    """The totals and the verdict of a whole run."""

    evals: tuple[EvalSummary, ...]
    passed: bool
    had_execution_errors: bool
    """Whether a trial errored. Grader errors and plan failures do not count."""
    errors: Map[int] = EMPTY
    """Errored trials by blame."""
    spend: Spend
    savings: Savings | None = None
    """None if no trial was reused."""
    unrun: tuple[str, ...] = ()
    """Ids of the planned trials that have no result."""
    stop_reason: str | None = None
    """Why the run ended early."""


class Artifacts(Model):
    """Absolute paths of what the run wrote."""

    jsonl: str | None = None
    session_logs_dir: str | None = None
    files: Map[str] = EMPTY
    """Each reporter's `output_file`, under the reporter's name."""

    @property
    def markdown(self) -> str | None:
        return self.files.get("markdown")

    @property
    def junit(self) -> str | None:
        return self.files.get("junit")

    @property
    def otel_traces_file(self) -> str | None:
        return self.files.get("otel")
