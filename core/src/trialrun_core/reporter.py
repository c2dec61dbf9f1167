"""A reporter watches a run as it happens."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from trialrun_core.diagnostics import EvalScope, Location
from trialrun_core.environment import Environment
from trialrun_core.models import EMPTY, Model
from trialrun_core.results import TrialItem, TrialResult
from trialrun_core.summary import Artifacts, RunStatus, RunSummary

Phase = Literal["preparing", "running-prompt", "running-graders", "completed", "errored"]
"""How far a trial has come, as `on_trial_phase` is told."""


class PlannedEval(EvalScope):
    """What a run means to do for one eval, variant and model."""

    planned_stimulus_count: int
    input_stimulus_count: int
    planned_stimulus_names: tuple[str, ...] = ()
    skipped_stimulus_count: int = 0
    skipped_stimulus_names: tuple[str, ...] = ()
    runs: int = 1
    threshold: float | None = None
    failure: str | None = None
    """Why it cannot run."""
    eval_description: str | None = None
    judge_model: str | None = None
    environment: Environment | None = None
    executor_name: str | None = None


class Source(Model):
    name: str
    version: str


class Suite(Model):
    name: str


@dataclass(frozen=True, slots=True, kw_only=True)
class RunContext:
    """What `on_run_start` is given."""

    run_id: str
    run_dir: Path
    evals: tuple[PlannedEval, ...]
    total_items: int
    workers: int
    source: Source
    fact: Callable[[str, Any], None]
    """Record a fact about the run as a whole, by the rules of `TrialContext.fact`."""
    grader_names: tuple[str, ...] = ()
    tag_filter: Mapping[str, tuple[str, ...]] | None = None
    tag_exclude: Mapping[str, tuple[str, ...]] | None = None
    metadata: Mapping[str, Any] = EMPTY
    suite: Suite | None = None
    resumed: bool = False
    verbose: bool = False
    stdout_taken: bool = False
    """A reporter with `writes_stdout` is on, so text for people belongs on stderr."""
    config: Any = None
    """An instance of the reporter's `Config`, or a read-only dict if it declares none."""
    gated: bool = False
    """`trialrun gate` prints its verdict on stdout afterwards. It may differ from the run's."""
    graded_from: str | None = None
    """The name of the run folder whose trials are being graded again."""


class PhaseDetail(Model):
    """Which grader is at work, during the phase `running-graders`."""

    grader_index: int
    grader_name: str
    grader_total: int


@dataclass(frozen=True, slots=True, kw_only=True)
class TrialEvent:
    """A finished trial, as `on_trial_result` is given it."""

    item: TrialItem
    result: TrialResult
    replayed: bool = False
    """It finished before the run was resumed."""
    record: bytes = b""
    """Its line of `results.jsonl`, with the newline."""
    record_location: Location | None = None
    """Where that line is."""


class Reporter(Protocol):
    """Any method may be sync or async. All run on one thread of the reporter's own.

    Optional methods: `on_run_start(ctx)`, `on_trial_start(item)`,
    `on_trial_phase(item_id, phase, detail)`, `on_diagnostics(diagnostics)`,
    `on_eval_complete(summary)`, and `on_run_abort(summary, artifacts, status)`, which then
    takes the place of `on_run_complete` when the status is not `completed`.

    Optional attributes:

    - `name`, and `Config`, a pydantic model of its settings in the project file.
    - `output_file`: the name of a file that it writes in the run folder. It finishes before
      the reporters without one, which find the path in `artifacts.files[name]`.
    - `writes_stdout`: true if its stdout is meant for a program.
    - `shows_errors`: true if it tells the user why an eval cannot run. Unless one does, the
      engine prints that on stderr.
    """

    def on_trial_result(self, event: TrialEvent) -> Awaitable[None] | None: ...

    def on_run_complete(
        self, summary: RunSummary, artifacts: Artifacts, status: RunStatus
    ) -> Awaitable[None] | None: ...
