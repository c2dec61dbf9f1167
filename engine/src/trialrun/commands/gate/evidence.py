"""What a break is shown with: a trial that fails, one that passes, and the command to repeat it."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from trialrun.base.text import shorten
from trialrun.commands.gate.cases import Case
from trialrun.commands.gate.planning import Gate
from trialrun.record.gate import GateTrial
from trialrun.record.manifest import GATE_CONFIRMING
from trialrun.record.run import StoredSlot
from trialrun_core import TrialrunError
from trialrun_reporting.findings import findings

_Side = Literal["baseline", "planned", "confirming"]
_LONGEST = 400
_SELECTING = ("eval_spec", "suite", "tag")
_PLUGINS = ("grader_plugin", "executor_plugin", "eval_plugin")
_SHAPING = (
    *("param", "skill_dir", "work_dir", "executor", "reasoning_effort", "timeout", "ignore_limits"),
    *("backend", "backend_args", "judge_model", "judge_reasoning_effort", "threshold", "via"),
    "stage_skill_evals",
    *_PLUGINS,
)


def failing_trial(case: Case) -> GateTrial | None:
    failed = (one for one in case.fresh if one.result in ("failed", "timed out"))
    return next((describe(case, one, "planned") for one in failed), None)


def passing_trial(case: Case) -> GateTrial | None:
    """The baseline's, if it has one that still passes."""
    still = {one.trial_index for one, result in case.earlier if result == "passed"}
    found: list[tuple[StoredSlot, _Side]] = []
    found += [(one, "baseline") for one in case.before if one.trial_index in still]
    found += [(one, "planned") for one in case.planned if one.result == "passed"]
    found += [(one, "confirming") for one in case.confirming if one.result == "passed"]
    return describe(case, *found[0], passes=True) if found else None


def describe(case: Case, stored: StoredSlot, side: _Side, *, passes: bool = False) -> GateTrial:
    found = GateTrial(side=side, item_id=stored.item_id, trial_index=stored.trial_index)
    with suppress(TrialrunError):
        trial = stored.trial()
        causes = () if passes else findings(case.slot.item(), trial.to_result(), _LONGEST)
        why = "; ".join(
            f"{one.title}: {one.rows[0][1]}" if one.rows else one.title for one in causes
        )
        inside = f"{GATE_CONFIRMING}/" * (side == "confirming")
        details = {
            "folder": trial.trial_dir and inside + trial.trial_dir,
            "why": shorten(why, _LONGEST),
            "output": shorten(trial.trajectory.output, _LONGEST) if trial.trajectory else "",
        }
        return found.model_copy(update=details)
    return found.model_copy(update={"why": stored.problem or ""})


def reproduction(gate: Gate, case: Case) -> str:
    """To be run where the gate was."""
    plan, planned = gate.plan, case.slot.eval.planned
    given = plan.options.model_dump(mode="json", exclude_defaults=True)
    flags: dict[str, Any] = {"eval_spec": planned.eval_file_path}
    if given.keys() & set(_PLUGINS):  # A plugin's path starts from the first spec's folder.
        flags = {name: given[name] for name in _SELECTING if name in given} or flags
    flags |= {"stimulus": case.name, "runs": len(case.planned)}
    flags |= {name: given[name] for name in _SHAPING if name in given}
    if plan.options.model:
        flags["model"] = planned.model

    words = ["trialrun", "eval"]
    for name, values in flags.items():
        for value in values if isinstance(values, list) else [values]:
            words.append("-e" if name == "eval_spec" else f"--{name.replace('_', '-')}")
            if name in ("eval_spec", "skill_dir", "work_dir"):
                value = from_here(Path(value), gate.cwd)
            if value is not True:
                words.append(plan.redactor.text(str(value)))  # Quoting could disguise a secret.
    return shlex.join(words)


def from_here(path: Path, cwd: Path) -> Path:
    return path.relative_to(cwd) if path.is_relative_to(cwd) else path
