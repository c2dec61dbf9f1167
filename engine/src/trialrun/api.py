"""Running evals from Python."""

import signal
from pathlib import Path
from typing import Any

from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import plan_eval
from trialrun.run.result import RunResult
from trialrun.run.start import start_run


def evaluate(*specs: str | Path, **options: Any) -> RunResult:
    """Do what `trialrun eval` does, and return the result in place of exiting.

    Each option is a flag's name with underscores: `runs=3`, `tag=["tier=smoke"]`,
    `param={"LANG": "go"}`, `quiet=True`. Raises `TrialrunError` if the run cannot start.
    """
    cwd = Path.cwd()
    given = EvalOptions.of(**{"eval_spec": specs, **options})
    return _passing_signals_on(start_run(plan_eval(given, cwd), cwd))


def resume(
    run_dir: str | Path,
    *,
    errors: bool = False,
    max_cost: float | None = None,
    max_total_tokens: int | None = None,
    workers: int | None = None,
) -> RunResult:
    """Do what `trialrun resume` does."""
    from trialrun.commands.resume import resume_run

    changes = {"max_cost": max_cost, "max_total_tokens": max_total_tokens, "workers": workers}
    return _passing_signals_on(resume_run(Path(run_dir), changes, errors=errors))


def _passing_signals_on(result: RunResult) -> RunResult:
    """The run has stopped in good order. Now the caller's program gets its Ctrl+C."""
    if result.exit_code > 128:
        signal.raise_signal(result.exit_code - 128)
    return result
