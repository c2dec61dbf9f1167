"""Merging shards into one run folder, without the specs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic_core import to_json

from trialrun.commands.experiment.files import ARTIFACT_VERSION, SNAPSHOT, SUMMARY, copy_report
from trialrun.commands.experiment.shard_folders import Place, Shards, SnapshotEval, read_shards
from trialrun.inputs.project import Project
from trialrun.inputs.spec.loading import load_data
from trialrun.model.work import WorkItem
from trialrun.plan.model import EvalPlan, Plan, Slot, StimulusPlan
from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import add_reporters, new_plan
from trialrun.record.errors import writing
from trialrun.record.lock import FolderLock
from trialrun.record.manifest import SOURCES
from trialrun.record.writer import replace_file
from trialrun.run.earlier import take_up
from trialrun.run.folder import RunFolder
from trialrun.run.result import RunResult
from trialrun.run.start import Prepared, carry_out, invocation_of
from trialrun.stages.workspace import files
from trialrun_core import PlannedEval, Stimulus, TrialItem, TrialrunError
from trialrun_core.results import RunSettings
from trialrun_core.spec import ExecutorSpec


def merge_shards(
    folders: Sequence[Path], output: Path, *, require_pass: bool, via: str | None = None
) -> RunResult:
    """The merged results are replayed as in a resume, so verdicts and reports are made anew."""
    output, cwd = Path(os.path.abspath(output)), Path.cwd()
    if any(output.resolve().is_relative_to(folder.resolve()) for folder in folders):
        raise TrialrunError(f"{output} is inside a shard; choose another --output-dir")
    if output.is_dir() and any(output.iterdir()):
        raise TrialrunError(f"{output} is not empty; choose another --output-dir")
    shards = read_shards(folders)

    options = EvalOptions(require_pass=require_pass, output_dir=output, via=via)
    plan = add_reporters(new_plan(options, Project(cwd), cwd, cwd), cwd)
    planned = dict(_plan_trials(plan, shards))
    places = {slot: place for own in planned.values() for slot, place in own.items()}
    plan = replace(plan, kind="merge", by_variant=True, evals=tuple(planned), slots=tuple(places))

    def prepare() -> Prepared:
        with writing(output):
            output.mkdir(parents=True, exist_ok=True)
            folder = RunFolder(output, plan, FolderLock(output), _Report())
            folder.begin(str(shards.identity.get("runId")), invocation_of(plan, cwd), {})
            _copy_trials(folder, places)
            _copy_descriptions(folder, shards)
        return take_up(folder, plan)

    return carry_out(plan, prepare, owns_process=False)


class _Report:
    def begin(self, run_dir: Path, result_files: Mapping[str, str]) -> None: ...

    def end(self, run_dir: Path) -> None:
        copy_report(run_dir)


def _plan_trials(plan: Plan, shards: Shards) -> Iterator[tuple[EvalPlan, dict[Slot, Place]]]:
    # Each machine has the specs at its own path. The first shard's stands for all.
    manifest = shards.first.manifest
    for index, entry in enumerate(shards.evals):
        path = manifest.evals[index].eval_file_path if manifest else entry.eval_file
        known = {name: getattr(entry, name) for name in PlannedEval.model_fields}
        planned = PlannedEval(**{**known, "eval_file_path": path})
        keys: dict[str, list[str]] = {}
        for key in entry.keys_of_trials():
            stem = key.removeprefix(f"{entry.eval_file}::{entry.variant}::{entry.model or '_'}::")
            keys.setdefault(stem.rpartition("::")[0], []).append(key)
        stimuli = {
            name: _stimulus_plan(planned, entry, name, len(own)) for name, own in keys.items()
        }
        owner = EvalPlan(planned, load_data({}, Path(path), plan.project), (*stimuli.values(),))
        places = {
            Slot(
                path + key.removeprefix(entry.eval_file), owner, stimuli[name], number
            ): shards.places[key]
            for name, own in keys.items()
            for number, key in enumerate(own)
        }
        yield owner, places


def _stimulus_plan(planned: PlannedEval, entry: SnapshotEval, name: str, runs: int) -> StimulusPlan:
    graders = next((one.graders for one in entry.stimuli if one.name == name), ())
    executor = planned.executor_name or "unknown"
    item = TrialItem(
        id="",
        eval_name=planned.eval_name,
        eval_file_path=planned.eval_file_path,
        variant=planned.variant,
        model=planned.model,
        stimulus=Stimulus(name=name, graders=graders),
        trial_index=0,
        total_trials=runs,
        retry_eligible=False,
        run=RunSettings(executor=executor, timeout_ms=0, threshold=planned.threshold),
    )
    return StimulusPlan(WorkItem(item=item, executor=ExecutorSpec(name=executor), spec_dir=Path()))


def _copy_trials(folder: RunFolder, places: Mapping[Slot, Place]) -> None:
    for variant, name in folder.result_files.items():
        (folder.path / name).parent.mkdir(exist_ok=True)
        own = [slot for slot in places if slot.eval.planned.variant == variant]
        with (folder.path / name).open("wb") as results:
            for slot in sorted(own, key=lambda slot: slot.id):
                place, planned = places[slot], slot.eval.planned
                line = place.slot.line()
                trial = line.trial()
                changes = {"itemId": slot.id, "evalFilePath": planned.eval_file_path}
                verdict = trial.verdict(planned.threshold)
                stored = {} if verdict is None else {"passed": verdict}
                results.write(to_json({**(line.document or {}), **changes, **stored}) + b"\n")
                # All shards name their folders from the whole plan, so none clash.
                if trial.trial_dir and (source := place.run.files.file(trial.trial_dir)).is_dir():
                    files.place(
                        source, folder.path, str(source.relative_to(place.run.path.resolve()))
                    )


def _copy_descriptions(folder: RunFolder, shards: Shards) -> None:
    first = shards.first
    summaries = [str(Path(name).with_name(SUMMARY)) for name in first.files.result_files]
    for name in (SNAPSHOT, SOURCES, *summaries):
        if (first.path / name).exists():
            files.place(first.files.file(name), folder.path, name)
    if first.manifest:
        own = {"evals": first.manifest.evals, "started_at": first.manifest.started_at}
        folder.manifest = folder.manifest.model_copy(update=own)
    manifests = {id(place.run): place.run.manifest for place in shards.places.values()}.values()
    if changed := [name for one in manifests if one for name in one.changed_meanwhile or ()]:
        folder.manifest = folder.manifest.model_copy(update={"changed_meanwhile": (*changed,)})
    manifest = {
        "type": "experiment-manifest",
        "version": ARTIFACT_VERSION,
        "experiment": shards.identity,
    }
    replace_file(folder.path / "experiment-manifest.json", to_json(manifest, indent=2))
