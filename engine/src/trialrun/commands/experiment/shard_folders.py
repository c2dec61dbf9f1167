"""Reading shards' folders, and checking that together they are one whole experiment."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import ValidationError

from trialrun.commands.experiment.files import SNAPSHOT
from trialrun.record import StoredRun, StoredSlot, open_run
from trialrun.record.manifest import SHARD_MANIFEST
from trialrun.record.reader import first_problem
from trialrun_core import GraderSpec, PlannedEval, TrialrunError
from trialrun_core.models import JsonMap, Model

M = TypeVar("M", bound=Model)


class _ShardState(Model):
    index: int
    total: int
    selected_shard_keys: tuple[str, ...]
    status: str


class _ShardManifest(Model):
    version: Literal[1, 2]
    experiment: JsonMap
    shard: _ShardState


class _SnapshotStimulus(Model):
    name: str
    graders: tuple[GraderSpec, ...] = ()


class SnapshotEval(PlannedEval):
    eval_file_path: str = ""
    eval_file: str
    stimuli: tuple[_SnapshotStimulus, ...] = ()
    shard_keys: tuple[str, ...] | None = None

    def keys_of_trials(self) -> Sequence[str]:
        if self.shard_keys is not None:
            return self.shard_keys
        # Vally's snapshot does not list them.
        stem, width = (
            f"{self.eval_file}::{self.variant}::{self.model or '_'}",
            len(str(self.runs - 1)),
        )
        names = self.planned_stimulus_names
        return [f"{stem}::{name}::trial-{n:0{width}}" for name in names for n in range(self.runs)]


class _Snapshot(Model):
    evals: tuple[SnapshotEval, ...]


@dataclass(frozen=True)
class Place:
    """Where a trial is."""

    run: StoredRun
    slot: StoredSlot


@dataclass(frozen=True)
class Shards:
    first: StoredRun
    identity: JsonMap
    evals: Sequence[SnapshotEval]
    places: dict[str, Place]
    """By shard key."""


def read_shards(folders: Sequence[Path]) -> Shards:
    manifests = [_read(_ShardManifest, folder / SHARD_MANIFEST) for folder in folders]
    first = manifests[0]
    for folder, one in zip(folders, manifests, strict=True):
        keys = {**first.experiment, **one.experiment}
        differing = [key for key in keys if one.experiment.get(key) != first.experiment.get(key)]
        if differing := differing + ["the number of shards"] * (
            one.shard.total != first.shard.total
        ):
            hint = "; planDigest covers specs, params, fixtures and skills" * (
                "planDigest" in differing
            )
            raise TrialrunError(f"{folder} and {folders[0]} differ in {', '.join(differing)}{hint}")
        if one.shard.status != "complete":
            raise TrialrunError(f"{folder} is unfinished; run: trialrun resume {folder}")
    given = Counter(one.shard.index for one in manifests)
    for index in range(1, first.shard.total + 1):
        if given[index] != 1:
            problem = "is given twice" if given[index] else "is missing"
            raise TrialrunError(
                f"shard {index} of {first.shard.total} {problem}; name each folder once"
            )

    places: dict[str, Place] = {}
    runs = [open_run(folder) for folder in folders]
    for run, one in zip(runs, manifests, strict=True):
        _add_places(run, one, places)
    evals = _read(_Snapshot, folders[0] / SNAPSHOT).evals
    for key in places.keys() ^ {key for one in evals for key in one.keys_of_trials()}:
        problem = "is not in the plan" if key in places else "is in no shard"
        raise TrialrunError(f"trial {key} {problem}; run all shards with one --shard-strategy")
    return Shards(runs[0], first.experiment, evals, places)


def _add_places(run: StoredRun, manifest: _ShardManifest, places: dict[str, Place]) -> None:
    waiting, advice = set(manifest.shard.selected_shard_keys), f"run: trialrun resume {run.path}"
    problems = [*filter(None, [run.damage]), *run.damaged_lines]
    problems += [f"{issue}: a trial is repeated" for one in run.evals for issue in one.issues]
    if problems:
        raise TrialrunError(f"{run.path}/{problems[0]}; {advice}")
    for slot in run.recorded:
        try:
            trial = slot.trial()
        except TrialrunError as error:
            raise TrialrunError(f"{run.path}/{error}; {advice}") from None
        key = slot.shard_key or ""
        if key not in waiting or key in places or trial.run_id != manifest.experiment.get("runId"):
            raise TrialrunError(
                f"{run.path}/{slot.line().where}: this trial is repeated, or is another run's"
            )
        waiting.remove(key)
        places[key] = Place(run, slot)
    if waiting:
        raise TrialrunError(f"{run.path} lacks {min(waiting)}; {advice}")


def _read(model: type[M], path: Path) -> M:
    if not path.is_file():
        raise TrialrunError(
            f"there is no {path}; name the folders that `experiment run --shard` wrote"
        )
    try:
        return model.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise TrialrunError(f"{path} is damaged: {first_problem(error)}") from None
