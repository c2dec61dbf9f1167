"""`--only-failed`: the stimuli that an earlier run did not pass."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from trialrun.base.redaction import placeholders
from trialrun.inputs.project import find_project
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun.plan.model import NothingChanged, Plan
from trialrun.plan.options import EvalOptions
from trialrun.record.manifest import RESULTS
from trialrun.record.reader import find_runs
from trialrun.record.run import StoredRun, open_run
from trialrun_core import Diagnostic, TrialrunError

_FAILED = ("failed", "timed out", "errored", "damaged")
_NOT_REPEATED = (
    *("only_failed", "changed_since", "fail_fast", "reuse", "reuse_max_age"),
    *("run_id", "output", "quiet", "gate"),
)


def with_earlier_flags(options: EvalOptions, cwd: Path) -> EvalOptions:
    """If nothing says what to run, the earlier run's flags do. Those given now win."""
    if options.eval_spec or options.suite or options.tag:
        return options
    root = find_project(options.work_dir or cwd).results_dir_for("results", cwd)
    run = _find(options, options.output_dir or root, None)
    if run.manifest is None or not _is_like_evals(run):
        raise TrialrunError(
            f"--only-failed: `eval` did not make {run.path}; name the specs with -e"
        )
    invocation = run.manifest.invocation
    flags = {name: value for name, value in invocation.options.items() if name not in _NOT_REPEATED}
    if not (flags.get("eval_spec") or flags.get("work_dir")):
        flags["work_dir"] = invocation.cwd
    if not {"eval_spec", "suite", "tag"} & flags.keys():
        flags["eval_spec"] = [*dict.fromkeys(one.eval_file_path for one in run.manifest.evals)]
    flags |= options.model_dump(exclude_defaults=True) | {"only_failed": run.path}
    if secrets := sorted(placeholders(repr(flags))):
        raise TrialrunError(
            f"--only-failed: {run.path} was given the secret {', '.join(secrets)}, which is not "
            "stored; repeat the flag that held it"
        )
    return EvalOptions.of(**flags)


def keep_failed(plan: Plan, specs: Sequence[LoadedSpec]) -> Plan:
    """Raises `NothingChanged` if none failed."""
    names = {loaded.spec.name for loaded in specs}
    run = _find(plan.options, plan.output_root, names)
    evals = [one for one in run.evals if one.name in names]
    unplanned = {one.name for one in evals if any(spec.failure for spec in one.specs)}
    failed = {(one.name, s.stimulus) for one in evals for s in one.slots if s.result in _FAILED}
    present = {(loaded.spec.name, one.name) for loaded in specs for one in loaded.spec.stimuli}
    kept = frozenset(key for key in present if key in failed or key[0] in unplanned)
    unrun = sum(one.tally.unrun for one in evals)
    if not kept and (failed or unplanned):
        raise TrialrunError(f"--only-failed: what failed in {run.path} is no longer in the specs")
    if not kept and unrun:
        raise TrialrunError(f"--only-failed: {run.path} has no failure yet; resume it first")
    if not kept:
        raise NothingChanged(f"Nothing failed in {run.path}.")
    message = f"--only-failed leaves out what {run.path} never ran, so run everything at the end"
    notes = [Diagnostic(severity="warning", code="unrun-left-out", message=message)] * bool(unrun)
    return replace(
        plan,
        only=kept,
        options=plan.options.model_copy(update={"only_failed": run.path}),  # For a resume.
        diagnostics=(*plan.diagnostics, *notes),
    )


def _is_like_evals(run: StoredRun) -> bool:
    """An agent's own work, and no experiment, which has a results file for each variant."""
    return run.work == "new" and (run.manifest is None or run.manifest.result_files == (RESULTS,))


def _find(options: EvalOptions, output_root: Path, names: Collection[str] | None) -> StoredRun:
    """The latest run that has any of those evals."""
    root = options.only_failed if isinstance(options.only_failed, Path) else output_root
    folders = [root] if root.is_file() else find_runs(root)
    for run in map(open_run, reversed(folders)):
        fits = folders == [root] or _is_like_evals(run)
        if fits and (names is None or any(one.name in names for one in run.evals)):
            return run
    which = "" if names is None or not folders else " of these evals"
    raise TrialrunError(f"--only-failed: {root} holds no run{which}; run them once without it")
