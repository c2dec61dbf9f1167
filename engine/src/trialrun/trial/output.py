"""The files in a trial's folder of the record. All that is written here is redacted."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from pydantic_core import to_json

from trialrun.base.redaction import Redactor
from trialrun.base.text import timestamp
from trialrun.model.facts import facts_json
from trialrun.model.work import Replay, WorkItem
from trialrun.record.errors import writing
from trialrun.record.manifest import CHECKPOINT, FACTS, LEFTOVERS, PATCH
from trialrun.record.replays import Checkpoint
from trialrun_core import Evidence, Fact, Trajectory, TrialResult
from trialrun_core.trajectory import Alterations

LOG = "events.jsonl"
METADATA = "metadata.json"
EVERYTHING = "./"


class TrialOutput:
    def __init__(self, folder: Path | None, work: WorkItem, redactor: Redactor) -> None:
        """With no folder, nothing is written."""
        self.folder, self._work, self._redactor = folder, work, redactor
        self._started_at = timestamp()
        self.has_log = self.has_checkpoint = False

    def open_log(self) -> IO[bytes] | None:
        if self.folder is None:
            return None
        mode, self.has_log = "ab" if self.has_log else "wb", True  # Each step opens it.
        with writing(self.folder / LOG):
            return (self.folder / LOG).open(mode)

    def save_patch(self, data: bytes, turn: int | None = None) -> str | None:
        """Returns its path in the run folder."""
        name = PATCH if turn is None else f"turn-{turn}.patch"
        self._write(name, self._redactor.data(data))
        return f"{self._work.trial_dir}/{name}" if self.folder else None

    def stored(self, trajectory: Trajectory, patch: bytes) -> Trajectory:
        """The trajectory as it is recorded: redacted, and saying where."""
        if (
            not self._work.inline_diffs
            and self.folder
            and (trajectory.diff or trajectory.turn_diffs)
        ):
            turns = [one.model_copy(update={"diff": None}) for one in trajectory.turn_diffs or ()]
            trajectory = trajectory.model_copy(
                update={"diff": None, "turn_diffs": tuple(turns) or None}
            )
        safe, safe_patch = self._redactor.model(trajectory), self._redactor.data(patch)
        if safe is trajectory and safe_patch == patch:
            return safe
        changed: dict[Evidence, bool] = {
            "output": safe.output != trajectory.output,
            "events": safe.events is not trajectory.events,
            "diff": safe_patch != patch or safe.turn_diffs is not trajectory.turn_diffs,
            "workspace": safe_patch != patch,
        }
        before = safe.alterations or Alterations()
        alterations = Alterations(
            redacted=tuple(name for name, was in changed.items() if was or name in before.redacted),
            secrets={**before.secrets, **self._redactor.checks(safe.to_json(), safe_patch)},
            cut=before.cut,
            left_out=before.left_out,
        )
        return safe.model_copy(update={"alterations": alterations})

    def copy_in(self, replay: Replay) -> Trajectory:
        """Copy the evidence into this attempt's folder, so that the new record stands alone."""
        trajectory = replay.trajectory
        changes: dict[str, Any] = {"stimulus": self._work.item.stimulus}
        if self.folder:
            patch = replay.patch
            changes["diff_path"] = None if patch is None else self.save_patch(patch)
        if self.folder and trajectory.turn_diffs:
            changes["turn_diffs"] = tuple(
                one.model_copy(update={"diff_path": self.save_patch(one.diff.encode(), one.turn)})
                if one.diff is not None
                else one
                for one in trajectory.turn_diffs
            )
        if replay.workspace_problem:
            # The new record names today's environment, so it must say that this does not fit.
            before = trajectory.alterations or Alterations()
            changes["alterations"] = before.model_copy(update={"left_out": (EVERYTHING,)})
        if replay.events_are_clean:
            changes["events"] = ()
        stored = self.stored(trajectory.model_copy(update=changes), replay.patch or b"")
        if replay.events_are_clean:
            return stored.model_copy(update={"events": trajectory.events})
        return stored

    def save_checkpoint(self, stored: Trajectory, facts: Mapping[str, Fact]) -> None:
        safe, replay = self._redactor.value(dict(facts)), self._work.replay
        origin = replay.reused_from if replay else None
        checkpoint = Checkpoint(trajectory=stored, facts=safe, reused_from=origin)
        self._write(CHECKPOINT, checkpoint.to_json())
        self.has_checkpoint = True

    def save_leftovers(self, packed: bytes) -> None:
        self._write(LEFTOVERS, packed)

    def save_result(self, result: TrialResult) -> None:
        if self.folder is None:
            return
        item, trajectory = self._work.item, result.trajectory
        if result.facts:
            self._write(FACTS, facts_json(result.facts))
        metadata = {
            "evalName": item.eval_name,
            "evalFilePath": item.eval_file_path,
            "variant": item.variant,
            "stimulusName": item.stimulus.name,
            "trialId": item.id,
            "executorName": item.run.executor,
            "model": item.model,
            "trialIndex": item.trial_index if item.total_trials > 1 else None,
            "attemptIndex": result.attempt - 1,
            "startedAt": self._started_at,
            "status": result.status,
            "error": result.error,
            "trajectoryId": trajectory and trajectory.id,
            "executorSessionId": trajectory and trajectory.metadata.session_id,
            "completedAt": timestamp(),
            "logSource": "native" if self.has_log else "none",
            "eventsPath": LOG if self.has_log else None,
        }
        present = {key: value for key, value in metadata.items() if value is not None}
        self._write(METADATA, to_json(present, indent=2))

    def _write(self, name: str, data: bytes) -> None:
        if self.folder:
            path = os.path.join(self.folder, name)
            with writing(path), open(path, "wb") as file:
                file.write(data)
