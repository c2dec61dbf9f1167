"""The command line of a plugin that designs an experiment."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trialrun.cli import eval as eval_command

if TYPE_CHECKING:
    from trialrun.plan.designs import Request

# These choose other specs, or would not leave two variants to compare.
_LEFT_OUT = (
    *("context", "suite", "work_dir", "eval_plugin", "via", "output", "only_failed"),
    *("fail_fast", "in_place", "skip_grade", "stage_skill_evals"),
)


def experiment_command(name: str, ask: Callable[..., "Request"]) -> Callable[..., None]:
    """A Typer function that runs the experiment which the command plugin `name` designs.

    It has the arguments and help of `ask`, and the flags of `eval` that suit an experiment.
    """
    own = inspect.signature(ask).parameters
    evals = inspect.signature(eval_command.command).parameters
    shared = {key: one for key, one in evals.items() if key not in (*_LEFT_OUT, *own)}

    def command(**given: Any) -> None:
        request = ask(**{key: given.pop(key) for key in own})
        dry_run, view = given.pop("dry_run"), "view" in shared and given.pop("view")
        _run(dry_run, view, {**given, "via": name, "request": request})

    parameters = [*own.values(), *shared.values()]
    command.__doc__ = ask.__doc__
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {one.name: one.annotation for one in parameters}
    return command


def _run(dry_run: bool, view: bool, flags: dict[str, Any]) -> None:
    from trialrun.cli.ending import leave, show_plan
    from trialrun.cli.viewing import viewing
    from trialrun.commands.experiment.designed import plan_designed
    from trialrun.inputs.documents.site import InvalidInput
    from trialrun.plan.designs import DesignedOptions
    from trialrun.plan.model import NothingChanged
    from trialrun.run.start import start_run

    cwd = Path.cwd()
    try:
        plan, files = plan_designed(DesignedOptions.of(**flags), cwd)
    except NothingChanged as nothing:
        print(nothing, file=sys.stderr)
        return
    if dry_run:
        show_plan(plan)
    if any(
        one.planned.failure for one in plan.evals
    ):  # Half an experiment is not worth paying for.
        found = sorted(plan.diagnostics, key=lambda one: one.severity == "error")
        raise InvalidInput([plan.redactor.model(one) for one in found])
    with viewing(view) as show:
        result = start_run(
            plan, cwd, owns_process=True, sidecars=files, on_start=lambda folder: show(folder.path)
        )
        leave(result)
