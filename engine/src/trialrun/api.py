"""Running evals from Python."""

import signal
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from trialrun.plan.model import Plan
from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import plan_eval
from trialrun.run.folder import Sidecars
from trialrun.run.result import RunResult
from trialrun.run.start import start_run
from trialrun_core import ReasoningEffort, Spend, TrialrunError

if TYPE_CHECKING:
    from trialrun.record.gate import GateResult
    from trialrun.record.run import StoredRun, StoredSlot


class EvalKeywords(TypedDict, total=False):
    """The keywords of `evaluate`. Each is the flag of `trialrun eval` with that name.

    None is the same as leaving one out. A flag that repeats takes a list or tuple, and one whose
    values are `KEY=VALUE` also takes a mapping. A duration is a string such as `"90s"`.
    """

    eval_spec: str | Path | Sequence[str | Path] | None
    suite: str | None
    tag: str | Sequence[str] | Mapping[str, object] | None
    stimulus: str | Sequence[str] | None
    changed_since: str | None
    only_failed: bool | str | Path | None
    param: str | Sequence[str] | Mapping[str, object] | None
    skill_dir: str | Path | None
    stage_skill_evals: bool | None
    work_dir: str | Path | None

    executor: str | None
    model: str | Sequence[str] | None
    reasoning_effort: ReasoningEffort | None
    runs: int | None
    workers: int | None
    max_retries: int | None
    timeout: str | None
    shutdown_timeout: str | None
    ignore_limits: bool | None
    max_cost: float | None
    max_total_tokens: int | None
    fail_fast: bool | None
    reuse: str | Path | Sequence[str | Path] | None
    reuse_max_age: str | None
    workspace: str | Path | None
    in_place: bool | None
    backend: str | None
    backend_args: str | Sequence[str] | Mapping[str, object] | None

    judge_model: str | None
    judge_reasoning_effort: ReasoningEffort | None
    threshold: float | None
    require_pass: bool | None
    skip_grade: bool | None
    skip_validate: bool | None

    output_dir: str | Path | None
    output: Literal["jsonl"] | None
    run_id: str | None
    junit: bool | None
    otlp_endpoint: str | None
    verbose: bool | None
    quiet: bool | None

    grader_plugin: str | Path | Sequence[str | Path] | None
    executor_plugin: str | Path | Sequence[str | Path] | None
    reporter_plugin: str | Path | Sequence[str | Path] | None
    eval_plugin: str | None
    via: str | None


def evaluate(*specs: str | Path, **options: Unpack[EvalKeywords]) -> RunResult:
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
    changes = {"max_cost": max_cost, "max_total_tokens": max_total_tokens, "workers": workers}
    return _passing_signals_on(resume_any(Path(run_dir), changes, errors=errors)[0])


def regrade(
    run: "StoredRun",
    slots: "Iterable[StoredSlot]",
    *,
    grader: str | None = None,
    spent: Spend | None = None,
    **options: Unpack[EvalKeywords],
) -> RunResult:
    """Grade some trials of a run again, as `trialrun grade` does, but by one grader.

    `grader` is its name or type; by default it is each stimulus's judge. `spent` is what earlier
    calls used, and counts against the budget. No reporter runs, and the new run folder is under
    `partial-grades`, where no command looks for runs. Raises `TrialrunError` if it cannot start.
    """
    from trialrun.commands.grade.partial import grade_part

    return _passing_signals_on(grade_part(run, slots, grader, spent, options, Path.cwd()))


def resume_any(
    run_dir: Path, changes: Mapping[str, Any], *, errors: bool, owns_process: bool = False
) -> "tuple[RunResult, GateResult | None]":
    """A gate goes on to its verdict, once its first plan is done."""
    from trialrun.commands.gate.planning import KIND, plan_gate_again
    from trialrun.commands.gate.start import finish_gate
    from trialrun.commands.resume import resume_run

    gate = None

    def planner(kind: str, options: dict[str, Any], cwd: Path) -> tuple[Plan, Sidecars | None]:
        nonlocal gate
        if kind.startswith(f"{KIND}-"):
            raise TrialrunError(f"{run_dir} is a part of a gate; resume the folder that holds it")
        if kind != KIND:
            return plan_again(kind, options, cwd)
        gate = plan_gate_again(options, cwd)
        return gate.plan, None

    result = resume_run(run_dir, changes, planner, errors=errors, owns_process=owns_process)
    if gate is None:
        return result, None
    return finish_gate(gate, result, errors=errors, owns_process=owns_process)


def plan_again(kind: str, options: dict[str, Any], cwd: Path) -> tuple[Plan, Sidecars | None]:
    if kind == "experiment" and "request" in options:
        from trialrun.commands.experiment.designed import plan_designed
        from trialrun.plan.designs import DesignedOptions

        return plan_designed(DesignedOptions.of(**options), cwd)
    if kind == "experiment":
        from trialrun.commands.experiment.planning import ExperimentOptions, plan_experiment

        planned = plan_experiment(ExperimentOptions.of(**options), cwd)
        return planned.plan, planned.files
    if kind != "eval":
        raise TrialrunError(f"`{kind}` ran no agent, so there is nothing to resume; repeat it")
    return plan_eval(EvalOptions.of(**options), cwd), None


def _passing_signals_on(result: RunResult) -> RunResult:
    """The run has stopped in good order. Now the caller's program gets its Ctrl+C."""
    if result.exit_code > 128:
        signal.raise_signal(result.exit_code - 128)
    return result
