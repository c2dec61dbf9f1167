"""A trial's saved evidence, loaded to be graded again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trialrun.record.manifest import CHECKPOINT, EXECUTOR_ARTIFACTS, PATCH
from trialrun.record.reader import RunReader
from trialrun.trial.output import Checkpoint
from trialrun.trial.work import Replay
from trialrun_core import Fact, Grade, Trajectory, TrialrunError
from trialrun_core.models import EMPTY


def load_replay(
    run: RunReader,
    trajectory: Trajectory,
    trial_dir: str | None,
    grade: Grade | None = None,
    facts: Mapping[str, Fact] = EMPTY,
) -> Replay:
    def read(relative: str | None) -> bytes | None:
        path = run.file(relative) if relative else None
        return path.read_bytes() if path and path.is_file() else None

    changes: dict[str, Any] = {}
    if trajectory.turn_diffs:
        saved = [
            (one, None if one.diff is not None else read(one.diff_path))
            for one in trajectory.turn_diffs
        ]
        changes["turn_diffs"] = tuple(
            one if data is None else one.model_copy(update={"diff": data.decode(errors="replace")})
            for one, data in saved
        )
    if trial_dir and (kept := run.file(f"{trial_dir}/{EXECUTOR_ARTIFACTS}")).is_dir():
        changes["artifact_dir"] = str(kept)
    patch = read(trial_dir and f"{trial_dir}/{PATCH}")
    return Replay(
        trajectory=trajectory.model_copy(update=changes),
        patch=read(trajectory.diff_path) if patch is None else patch,
        rebuild=True,
        grade=grade,
        facts=facts,
    )


def load_checkpoint(run_dir: Path, trial_dir: str, grade: Grade | None) -> Replay | None:
    """None if the attempt saved none, or was killed while saving it."""
    try:
        saved = Checkpoint.model_validate_json((run_dir / trial_dir / CHECKPOINT).read_bytes())
        return load_replay(RunReader(run_dir), saved.trajectory, trial_dir, grade, saved.facts)
    except (OSError, ValueError, TrialrunError):
        return None
