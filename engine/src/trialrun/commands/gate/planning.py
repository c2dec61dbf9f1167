"""The gate's first plan: `eval`'s, with the baseline to reuse from."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trialrun.plan.model import Plan
from trialrun.plan.options import AbsolutePath, EvalOptions
from trialrun.plan.planner import plan_eval
from trialrun.record.gate import read_gate
from trialrun.record.reader import RunReader, find_runs, is_shard
from trialrun.record.run import StoredRun, open_run
from trialrun_core import Diagnostic, TrialrunError
from trialrun_core.models import Model

KIND = "gate"


class GateOptions(Model):
    baseline: AbsolutePath
    confirm_runs: int
    fail_fast: bool = False
    found: AbsolutePath | None = None
    """The run that `baseline` came to, so that a resume takes no other."""


@dataclass(frozen=True)
class Gate:
    plan: Plan
    options: GateOptions
    baseline: StoredRun | None
    cwd: Path


def plan_gate(given: EvalOptions, baseline: Path, confirm_runs: int, cwd: Path) -> Gate:
    if given.skip_grade:
        raise TrialrunError("the gate compares verdicts, so it cannot take --skip-grade")
    if given.in_place:
        raise TrialrunError("the gate needs independent trials, so it cannot take --in-place")
    options = GateOptions(
        baseline=baseline,
        confirm_runs=confirm_runs,
        fail_fast=given.fail_fast,
        found=_find(baseline),
    )
    if found := options.found:
        # The first failure may be one that the baseline has too.
        changes = {"reuse": (*[found] * found.is_dir(), *given.reuse), "fail_fast": False}
        given = given.model_copy(update=changes)
    return _plan(given, options, cwd)


def plan_gate_again(stored: dict[str, Any], cwd: Path) -> Gate:
    given = {name: value for name, value in stored.items() if name != KIND}
    options = GateOptions.model_validate(stored.get(KIND))
    if options.found and not options.found.exists():
        raise TrialrunError(f"the baseline {options.found} is gone; put it back, or start anew")
    return _plan(EvalOptions.of(**given), options, cwd)


def _plan(given: EvalOptions, options: GateOptions, cwd: Path) -> Gate:
    baseline = _open(options.found) if options.found else None
    plan = plan_eval(given, cwd)
    stored = plan.options.model_dump(mode="json", exclude_defaults=True)
    stored[KIND] = options.model_dump(mode="json")
    plan = replace(plan, kind=KIND, invocation=stored, gated=baseline is not None)
    if baseline is None:
        message = f"there is no baseline in {options.baseline} yet, so the gate acts as `eval`"
        note = Diagnostic(severity="warning", code="no-baseline", message=message)
        plan = replace(plan, diagnostics=(note, *plan.diagnostics))
    return Gate(plan, options, baseline, cwd)


def _find(root: Path) -> Path | None:
    """Of several runs, the newest that is sound, or else the newest."""
    if root.is_file():
        return root
    try:
        return max(find_runs(root), key=_rank, default=None)
    except OSError as error:
        raise TrialrunError(f"--baseline {root}: {error}") from None


def _rank(folder: Path) -> tuple[bool, str]:
    with suppress(TrialrunError):
        manifest, gate = RunReader(folder).manifest, read_gate(folder)
        if manifest is None:
            return True, folder.name
        # Or running a failed gate again would find that its break is on the baseline too.
        cleared = bool(gate and (gate.verdict == "passed" or gate.baseline is None))
        sound = manifest.status == "completed" and (manifest.kind != KIND or cleared)
        return sound, manifest.started_at
    return False, ""


def _open(path: Path) -> StoredRun:
    run = open_run(path)
    if run.damage:
        raise TrialrunError(f"--baseline: {run.damage}")
    if run.work == "scripted":
        whose = "the oracle's" if run.label == "oracle" else "an audit's"
        raise TrialrunError(f"--baseline: {path} holds {whose} trials; name an agent's run")
    if is_shard(run.path):
        raise TrialrunError(f'--baseline: {path} is a shard; run "trialrun experiment merge" first')
    if len(variants := sorted({one.variant for one in run.evals})) > 1:
        raise TrialrunError(
            f"--baseline: {path} has the variants {', '.join(variants)}; name the folder of one"
        )
    if not (run.manifest or run.recorded):
        raise TrialrunError(f"--baseline: {path} holds no trials; name a run folder")
    return run
