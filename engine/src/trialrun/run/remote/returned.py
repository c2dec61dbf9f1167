"""Storing what a worker sends back from one trial.

The worker has redacted its own secrets. Ours never went there, so they are redacted here.
"""

from contextlib import suppress
from pathlib import Path

from trialrun.base.redaction import Redactor
from trialrun.model.work import Outcome, WorkItem
from trialrun.record.errors import writing
from trialrun.record.manifest import CHECKPOINT, PATCH
from trialrun.record.replays import Checkpoint
from trialrun.run.remote.transfer import Entry
from trialrun.stages.workspace import files
from trialrun.trial.output import TrialOutput
from trialrun.trial.worker import not_run
from trialrun_core import Trajectory

RECORD = "record"
WORKSPACE = "workspace"


class Returned:
    def __init__(self, work: WorkItem, folder: Path | None, redactor: Redactor) -> None:
        self._work, self._folder, self._redactor = work, folder, redactor
        self._output = TrialOutput(folder, work, redactor)
        self._patch = b""
        self._saved: Trajectory | None = None

    async def take(self, entry: Entry) -> None:
        """Raises `RecordError` if it cannot be written."""
        area, _, name = entry.name.partition("/")
        if area == WORKSPACE and (kept := self._work.workspace):
            with writing(kept / name):
                if not name:  # What is there is an earlier attempt's: see `claim_workspaces`.
                    files.remove(kept)
                    kept.mkdir(parents=True)
                await entry.save(kept, name)
        elif name == PATCH:
            self._patch = entry.read()
            self._output.save_patch(self._patch)
        elif name == CHECKPOINT:
            with suppress(ValueError):  # It was being written again, and will be sent again.
                checkpoint = Checkpoint.model_validate_json(entry.read())
                self._saved = self._stored(checkpoint.trajectory)
                self._output.save_checkpoint(self._saved, checkpoint.facts)
        elif self._folder and entry.target is None:
            with writing(self._folder / name):
                await entry.save(self._folder, self._redactor.text(name), self._redactor.copy)

    def outcome(self, data: bytes) -> Outcome:
        outcome = Outcome.model_validate_json(data)
        trajectory = outcome.result.trajectory
        result = self._redactor.model(outcome.result.model_copy(update={"trajectory": None}))
        result = result.model_copy(update={"trajectory": trajectory and self._stored(trajectory)})
        return outcome.model_copy(update={"result": result})

    def failure(self, message: str, *, retryable: bool) -> Outcome:
        """It keeps what the agent did and spent, if that had arrived."""
        outcome = not_run(
            self._work, self._folder, self._redactor, "harness", message, retryable=retryable
        )
        result = outcome.result.model_copy(update={"trajectory": self._saved})
        return outcome.model_copy(update={"result": result})

    def _stored(self, trajectory: Trajectory) -> Trajectory:
        theirs = trajectory.alterations.secrets if trajectory.alterations else {}
        # The spec as it was written, not as it was changed to suit the worker.
        own = trajectory.model_copy(update={"stimulus": self._work.item.stimulus})
        stored = self._output.stored(own, self._patch)
        if not (theirs and stored.alterations):
            return stored
        # One name for two values: neither may be put back where the other was.
        checks = {
            label: check if theirs.get(label, check) == check else ""
            for label, check in stored.alterations.secrets.items()
        }
        alterations = stored.alterations.model_copy(update={"secrets": checks})
        return stored.model_copy(update={"alterations": alterations})
