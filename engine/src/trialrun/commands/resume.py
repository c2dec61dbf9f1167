"""Finishing a run in its own folder."""

import contextlib
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from trialrun.base.process.janitor import clear_up
from trialrun.base.redaction import Redactor, placeholders, restore
from trialrun.base.text import parse_json
from trialrun.inputs.documents.params import parse_flags
from trialrun.plan.inputs import hash_inputs, hash_path
from trialrun.plan.model import Plan, Slot
from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import plan_eval
from trialrun.record.errors import writing
from trialrun.record.lock import FolderLock
from trialrun.record.manifest import MANIFEST, SUPERSEDED, Manifest
from trialrun.record.reader import Line, RunReader, read_lines
from trialrun.record.stored import StoredTrial
from trialrun.record.writer import RunFolder
from trialrun.run.result import RunResult
from trialrun.run.runner import Earlier
from trialrun.run.start import carry_out, invocation_of
from trialrun_core import Grade, Location, TrialResult, TrialrunError, Usage


def resume_run(
    run_dir: Path, changes: Mapping[str, Any], *, errors: bool = False, owns_process: bool = False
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
        plan = _plan_again(manifest, changes)
        _refuse_changes(manifest, plan)
        if manifest.temp_dir:
            with contextlib.suppress(OSError):  # The killed run's janitor may be at it too.
                clear_up(Path(manifest.temp_dir))

        def prepare() -> tuple[RunFolder, Earlier]:
            folder = RunFolder(run_dir, plan, lock)
            invocation = invocation_of(plan, Path(manifest.invocation.cwd))
            invocation = invocation.model_copy(update={"argv": manifest.invocation.argv})
            folder.manifest = manifest.model_copy(update={"invocation": invocation})
            _sort_out(RunReader(run_dir), plan, errors=errors)
            earlier = earlier_results(RunReader(run_dir), plan)
            undo.pop_all()  # The folder has the lock now.
            return folder, earlier

        return carry_out(plan, prepare, owns_process=owns_process)


def _plan_again(manifest: Manifest, changes: Mapping[str, Any]) -> Plan:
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
    options = parse_json(text) | {
        name: value for name, value in changes.items() if value is not None
    }
    for limit in ("max_cost", "max_total_tokens"):
        if options.get(limit) == math.inf:
            del options[limit]
    cwd = Path(invocation.cwd)
    if manifest.kind == "experiment":
        from trialrun.commands.experiment.planning import ExperimentOptions, plan_experiment

        return plan_experiment(ExperimentOptions.of(**options), cwd).plan
    if manifest.kind != "eval":
        raise TrialrunError(
            f"`{manifest.kind}` ran no agent, so there is nothing to resume; repeat it"
        )
    return plan_eval(EvalOptions.of(**options), cwd)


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


def _trial_in(line: Line) -> StoredTrial | None:
    try:
        return line.trial() if line.is_trial else None
    except TrialrunError:
        return None


def _sort_out(run: RunReader, plan: Plan, *, errors: bool) -> None:
    """Leave one result for each finished slot, and move every other line aside."""
    slots, kept = {slot.id for slot in plan.slots}, set[str]()
    aside = run.path / SUPERSEDED
    for name in run.result_files:
        path = run.path / name
        dropped, ends_well = [], True
        with path.open("rb") as stream:
            for line in read_lines(stream, name):
                trial = _trial_in(line)
                redo = errors and trial and (trial.status == "error" or trial.blame)
                if trial and trial.item_id in slots and trial.item_id not in kept and not redo:
                    kept.add(trial.item_id)
                    ends_well = line.raw.endswith(b"\n")
                else:
                    dropped.append(line.number)
                    if (line.document or {}).get("type") != "run-summary":
                        _set_aside(aside, line)
        if dropped or not ends_well:
            _rewrite(path, set(dropped))


def earlier_results(run: RunReader, plan: Plan) -> Earlier:
    slots = {slot.id: slot for slot in plan.slots}
    spent, grades = _spent(run)
    with contextlib.suppress(ValueError):
        return Earlier(_kept(run, slots), spent, grades, run.facts())
    return Earlier(_kept(run, slots), spent, grades)


def _set_aside(aside: Path, line: Line) -> None:
    text = line.raw.rstrip(b"\r\n")
    if line.document is None:
        text = to_json({"type": "damaged-line", "text": text.decode(errors="replace")})
    with writing(aside), aside.open("a+b") as file:
        # This file may have a torn last line too.
        torn = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
        file.write(b"\n" * bool(torn) + text + b"\n")


def _rewrite(path: Path, dropped: set[int]) -> None:
    draft = path.with_name(f".{path.name}.new")
    with writing(path):
        with path.open("rb") as old, draft.open("wb") as new:
            for line in read_lines(old, path.name):
                if line.number not in dropped:
                    new.write(line.raw.rstrip(b"\r\n") + b"\n")
            new.flush()
            os.fsync(new.fileno())
        draft.replace(path)


def _spent(run: RunReader) -> tuple[list[Usage | None], dict[str, Grade]]:
    """What all results so far have used, and the grades of those that were set aside."""
    spent: dict[tuple[object, ...], Usage | None] = {}
    grades: dict[str, Grade] = {}
    aside = run.path / SUPERSEDED
    for reader in [RunReader(aside), run] if aside.is_file() else [run]:
        for trial in filter(None, map(_trial_in, reader.lines())):
            if trial.grade and trial.item_id and reader is not run:
                grades[trial.item_id] = trial.grade
            # A re-graded trial repeats its trajectory, and a kill can repeat a line.
            if trial.trajectory:
                spent[trial.item_id, trial.trajectory.id] = trial.trajectory.metrics.token_usage
            spent[trial.item_id, trial.attempts, "judge"] = trial.judge_usage
            spent[trial.item_id, trial.attempts, "retries"] = trial.retry_usage
    return list(spent.values()), grades


def _kept(
    run: RunReader, slots: Mapping[str, Slot]
) -> Iterator[tuple[Slot, TrialResult, bytes, Location]]:
    for line in run.lines():
        trial, facts = line.trial(), {}
        with contextlib.suppress(ValueError, TrialrunError):
            facts = run.facts(trial.trial_dir)
        where = Location(file=str(run.path / line.file), line=line.number)
        yield slots[trial.item_id or ""], trial.to_result(facts), line.raw, where
