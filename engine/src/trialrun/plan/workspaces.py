"""`--workspace` and `--in-place`: workspaces that outlive their trials."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from trialrun.inputs.documents.site import InvalidInput, Site
from trialrun.model.work import WorkItem
from trialrun.plan.model import Plan, Slot
from trialrun.record.names import Names
from trialrun_core import Diagnostic, Environment, TrialrunError

KEPT_MARK = ".trialrun-workspaces"


def check_in_place(work: WorkItem, site: Site) -> None:
    stimulus = work.item.stimulus
    environment = stimulus.environment or Environment()
    setup = {
        "git": environment.git,
        "files": environment.files,
        "skills": work.skills,
        "commands": environment.commands,
        "grading files": stimulus.grading_environment and stimulus.grading_environment.files,
    }
    if found := [name for name, value in setup.items() if value]:
        message = f"--in-place runs in a folder as it is, so it cannot set up {', '.join(found)}"
        site.error("in-place-unsupported", message)


def assign_workspaces(plan: Plan) -> Sequence[Slot]:
    root, options = plan.options.workspace, plan.options
    if options.in_place:
        if root is None or not root.is_dir():
            raise TrialrunError("--in-place needs --workspace with a folder that exists")
        if (
            options.backend not in (None, "local")
            or (options.workers or 1) > 1
            or options.max_retries
        ):
            raise TrialrunError("--in-place takes the local backend, one worker and no retries")
        return [dataclasses.replace(slot, workspace=root.resolve()) for slot in plan.slots]
    if root is None:
        return plan.slots

    names, owners, slots = Names(), dict[str, Slot](), []
    for slot in plan.slots:
        item = slot.stimulus.work.item
        path = names.child(names.child("", item.variant), item.stimulus.name)
        if owners.setdefault(path, slot).stimulus is not slot.stimulus:
            message = f'two evals or models would share {root / path} for "{item.stimulus.name}"'
            hint = "run them apart, or drop --workspace"
            raise InvalidInput(
                [
                    Diagnostic(
                        severity="error",
                        code="workspace-collision",
                        message=message,
                        suggestion=hint,
                    )
                ]
            )
        path += f"/trial-{slot.index}" * (item.total_trials > 1)
        slots.append(dataclasses.replace(slot, workspace=root.resolve() / path))
    return slots


def claim_workspaces(plan: Plan) -> None:
    """A trial replaces its kept workspace, so make sure that only earlier runs' are there."""
    root = plan.options.workspace
    if root is None or plan.options.in_place or (root / KEPT_MARK).exists():
        return
    for slot in plan.slots:
        if slot.workspace and _holds_something(slot.workspace):
            raise TrialrunError(
                f"{slot.workspace} is in the way; move it, or choose another --workspace"
            )
    try:
        root.mkdir(parents=True, exist_ok=True)
        (root / KEPT_MARK).write_text("Trialrun replaces the workspaces here on each run.\n")
    except OSError as error:
        raise TrialrunError(f"cannot use --workspace {root}: {error.strerror}") from None


def _holds_something(path: Path) -> bool:
    return bool(os.listdir(path)) if path.is_dir() else os.path.lexists(path)
