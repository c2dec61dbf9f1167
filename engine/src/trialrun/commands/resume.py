"""Finishing a run in its own folder."""

import contextlib
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from trialrun.base.hashing import hash_path
from trialrun.base.process.janitor import clear_up
from trialrun.base.redaction import Redactor, placeholders, restore
from trialrun.base.text import parse_json
from trialrun.inputs.documents.params import parse_flags
from trialrun.plan.fingerprints import add_fingerprints, agents_digest
from trialrun.plan.inputs import hash_inputs
from trialrun.plan.model import Plan
from trialrun.record.lock import FolderLock
from trialrun.record.manifest import MANIFEST, Manifest
from trialrun.record.reader import RunReader
from trialrun.record.run import open_run
from trialrun.run.earlier import sort_out, take_up
from trialrun.run.folder import RunFolder, Sidecars
from trialrun.run.result import RunResult
from trialrun.run.start import Prepared, carry_out, concluded, invocation_of
from trialrun_core import TrialrunError

Planner = Callable[[str, dict[str, Any], Path], tuple[Plan, Sidecars | None]]
"""Plans a run again from its kind, its options and the folder that it was started in."""


def resume_run(
    run_dir: Path,
    changes: Mapping[str, Any],
    planner: Planner,
    *,
    errors: bool = False,
    owns_process: bool = False,
) -> RunResult:
    """`changes` holds the options that may differ from the first time, such as a budget."""
    run_dir = Path(os.path.abspath(run_dir))
    if not (run_dir / MANIFEST).is_file():
        raise TrialrunError(
            f"{run_dir} has no {MANIFEST}; name the folder of a run that Trialrun started"
        )
    with contextlib.ExitStack() as undo:
        lock = FolderLock(run_dir)
        undo.callback(lock.release)
        manifest = RunReader(run_dir).manifest
        assert manifest
        cwd = Path(manifest.invocation.cwd)
        plan, sidecars = planner(manifest.kind, _options(manifest, changes), cwd)
        _refuse_changes(manifest, plan)
        plan = add_fingerprints(plan)
        if manifest.temp_dir:
            with contextlib.suppress(OSError):  # The killed run's janitor may be at it too.
                clear_up(Path(manifest.temp_dir))

        def prepare() -> Prepared:
            folder = RunFolder(run_dir, plan, lock, sidecars)
            invocation = invocation_of(plan, cwd)
            invocation = invocation.model_copy(update={"argv": manifest.invocation.argv})
            folder.manifest = manifest.model_copy(update={"invocation": invocation})
            if manifest.agents_digest != agents_digest(plan):
                folder.distrust(["the agent, its backend or a git ref"])
            sort_out(open_run(run_dir), plan, errors=errors)
            prepared = take_up(folder, plan)
            undo.pop_all()  # The folder has the lock now.
            return prepared

        return concluded(carry_out(plan, prepare, owns_process=owns_process), sidecars)


def _options(manifest: Manifest, changes: Mapping[str, Any]) -> dict[str, Any]:
    invocation, changes = manifest.invocation, dict(changes)
    redactor, params = Redactor(), parse_flags(tuple(changes.pop("param", None) or ()))
    redactor.learn_variables(params)
    for name in (label.partition("#")[0] for label in invocation.secrets):
        redactor.add(name, params.get(name) or os.environ.get(name, ""))
    values = redactor.restorable(invocation.secrets)
    text = to_json(dict(invocation.options)).decode()
    text = restore(text, {label: to_json(value).decode()[1:-1] for label, value in values.items()})
    if missing := sorted(placeholders(text) & invocation.secrets.keys()):
        raise TrialrunError(
            f"the run was given the secret {', '.join(missing)}, which is not stored; "
            "export it, or pass it again with --param"
        )
    options: dict[str, Any] = parse_json(text) | {
        name: value for name, value in changes.items() if value is not None
    }
    options["stage_skill_evals"] = not manifest.hides_skill_evals
    for limit in ("max_cost", "max_total_tokens"):
        if options.get(limit) == math.inf:
            del options[limit]
    return options


def _refuse_changes(manifest: Manifest, plan: Plan) -> None:
    before, now = manifest.inputs, hash_inputs(plan)
    # An eval that no longer plans lists few inputs, so look at the old ones directly.
    changed = [path for path in before if before[path] != (now.get(path) or hash_path(Path(path)))]
    failures = {one.planned.failure for one in plan.evals} - {one.failure for one in manifest.evals}
    if failures - {None} and not changed:
        raise TrialrunError("\n".join(filter(None, failures)))
    if changed := changed or [path for path in now if path not in before]:
        listed = "".join(f"\n  {path}" for path in changed)
        raise TrialrunError(
            f"cannot resume, since these inputs have changed:{listed}\n"
            "Restore them, or start a new run."
        )
    if [slot.id for slot in plan.slots] != [slot.id for slot in manifest.slots]:
        raise TrialrunError("cannot resume, since the specs now plan other trials; start a new run")
