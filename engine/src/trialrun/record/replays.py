"""A trial's saved evidence, loaded to be graded again."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from trialrun.base.text import parse_json
from trialrun.model.work import Replay
from trialrun.record.manifest import CHECKPOINT, EXECUTOR_ARTIFACTS, FACTS, LEFTOVERS, PATCH
from trialrun_core import Fact, Grade, Trajectory, TrialrunError
from trialrun_core.models import EMPTY, Map, Model
from trialrun_core.results import ReusedFrom


class Checkpoint(Model):
    """What the agent did, saved before slow graders start. It goes once they have a verdict."""

    trajectory: Trajectory
    facts: Map[Fact] = EMPTY
    reused_from: ReusedFrom | None = None


class SavedFiles:
    """What a run folder holds beside its results. Vally's has no results with `--output jsonl`."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def path(self, relative: str) -> Path:
        """Raises `TrialrunError` if it leads out of the folder."""
        with suppress(OSError, RuntimeError, ValueError):
            if (path := (self.root / relative).resolve()).is_relative_to(self.root):
                return path
        raise TrialrunError(f"{relative} is not a path inside {self.root}")

    def read(self, relative: str | None) -> bytes | None:
        path = self.path(relative) if relative else None
        return path.read_bytes() if path and path.is_file() else None

    def facts(self, trial_dir: str | None) -> dict[str, Fact]:
        """No grade rests on them, so damaged ones are left behind."""
        with suppress(ValueError):
            if data := self.read(trial_dir and f"{trial_dir}/{FACTS}"):
                return TypeAdapter(dict[str, Fact]).validate_json(data)
        return {}

    @cached_property
    def trial_dirs(self) -> dict[str, str]:
        """By item id. Vally's records do not name their folder, but each folder names its trial."""
        found = []
        for pattern in ("*/*/*/*/metadata.json", "*/*/*/*/*/metadata.json"):
            for file in self.root.glob(pattern):
                with suppress(OSError, ValueError, KeyError, TypeError):
                    about, folder = parse_json(file.read_bytes()), file.parent
                    place = str(folder.relative_to(self.root))
                    # An agent's own files may be named so too.
                    if not {"artifacts", EXECUTOR_ARTIFACTS} & set(place.split("/")[4:]):
                        found.append((str(about["startedAt"]), str(about["trialId"]), place))
        return {item_id: place for _, item_id, place in sorted(found)}  # The last retry wins.


def load_replay(
    files: SavedFiles,
    trajectory: Trajectory,
    trial_dir: str | None,
    grade: Grade | None = None,
    facts: Mapping[str, Fact] = EMPTY,
) -> Replay:
    # Only the folder's own copy will do: the record's path may be anywhere on this machine.
    kept = files.path(f"{trial_dir}/{EXECUTOR_ARTIFACTS}") if trial_dir else None
    changes: dict[str, Any] = {"artifact_dir": str(kept) if kept and kept.is_dir() else None}
    patch = files.read(trial_dir and f"{trial_dir}/{PATCH}")
    if patch is None and trajectory.diff is None:
        patch = files.read(trajectory.diff_path)
    elif patch is None:
        patch = (trajectory.diff or "").encode()
    return Replay(
        trajectory=with_turn_diffs(files, trajectory).model_copy(update=changes),
        patch=patch,
        rebuild=True,
        grade=grade,
        facts=facts,
    )


def with_turn_diffs(files: SavedFiles, trajectory: Trajectory) -> Trajectory:
    if not trajectory.turn_diffs:
        return trajectory
    turns = []
    for one in trajectory.turn_diffs:
        data = files.read(one.diff_path) if one.diff is None else None
        diff = one.diff if data is None else data.decode(errors="replace")
        turns.append(one.model_copy(update={"diff": diff}))
    return trajectory.model_copy(update={"turn_diffs": tuple(turns)})


@dataclass(frozen=True, slots=True)
class SavedAttempt:
    """An attempt whose agent finished, so that only grading remains."""

    run_dir: Path
    trial_dir: str
    grade: Grade | None = None
    workspace: Path | None = None
    """The folder that it ran in, if that was the user's own."""

    def load(self) -> Replay | None:
        """None if it was killed while saving."""
        try:
            data = (self.run_dir / self.trial_dir / CHECKPOINT).read_bytes()
            saved, files = Checkpoint.model_validate_json(data), SavedFiles(self.run_dir)
            replay = load_replay(files, saved.trajectory, self.trial_dir, self.grade, saved.facts)
            leftovers = files.read(f"{self.trial_dir}/{LEFTOVERS}")
        except (OSError, ValueError, TrialrunError):
            return None
        origin = saved.reused_from and saved.reused_from.model_copy(update={"regraded": True})
        return replay.model_copy(
            update={"leftovers": leftovers, "workspace": self.workspace, "reused_from": origin}
        )
