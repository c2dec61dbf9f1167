"""A trial in which the golden inputs stand in for the agent."""

import json
import time
from pathlib import Path
from typing import Any

from trialrun.base.calling import blocking
from trialrun.base.text import cut_middle
from trialrun.inputs.atif.reading import from_atif
from trialrun.inputs.golden import Golden
from trialrun.model import defaults
from trialrun.stages.grade.evidence import Evidences
from trialrun.stages.state import TrialState
from trialrun.stages.workspace.differ import GitFailed
from trialrun.trial.attempt import Attempt
from trialrun.trial.patches import Patches
from trialrun.trial.setup import set_up
from trialrun_core import SetupError, Stimulus, Trajectory
from trialrun_core.trajectory import TrajectoryMetadata

_COMMAND_SECONDS = 300.0
_EPOCH = "1970-01-01T00:00:00.000Z"
_METRICS_FILE = "custom_metrics.json"


class OracleAttempt(Attempt):
    def __init__(self, trial: TrialState, golden: Golden) -> None:
        super().__init__(trial, None)
        self._golden = golden
        self.patch: bytes | None = None
        """All that the golden inputs changed."""

    async def gather_evidence(self) -> Evidences:
        trial, golden = self.trial, self._golden
        with self.stage("setup", "setup"):
            await set_up(trial)
            if golden.patch and golden.patch.strip():
                await self._apply(golden.patch)
            if golden.command:
                await self._run(golden.command)
            patches = Patches(trial, self.output, self.graders)
            evidence = await patches.finish(self._trajectory(), 1)
            changes: dict[str, Any] = {"diff": evidence.diff}
            if golden.metrics is not None and self.item.run.skip_grade:
                _write_metrics(golden.metrics, self.item.stimulus, trial.folder.workspace)
            elif golden.metrics is not None:
                folder = trial.folder.scratch("grading") / "golden"
                _write_metrics(golden.metrics, self.item.stimulus, folder)
                changes |= {"artifact_dir": str(folder), "artifact_dir_strict": True}
        evidence.trajectory = evidence.trajectory.model_copy(update=changes)
        self.stored = self.output.stored(evidence.trajectory, patches.data)
        self.patch = None if evidence.trajectory.diff_error else patches.data
        return evidence

    async def _apply(self, patch: str) -> None:
        # YAML's `|-` drops the last newline, without which git takes a patch for corrupt.
        data = (patch.removesuffix("\n") + "\n").encode()
        differ, workspace = self.trial.services.storage.differ, self.trial.folder.workspace
        try:
            await blocking(differ.apply, data, workspace)
        except GitFailed as error:
            endings = "; it has CRLF line endings" * patch.partition("\n")[0].endswith("\r")
            raise SetupError(f"golden_patch does not apply: {error}{endings}") from None

    async def _run(self, command: str) -> None:
        began = time.monotonic()
        done = await self.trial.scope("setup").run(command, timeout=_COMMAND_SECONDS)
        self.trial.log_command("setup", command, done, began)
        if done.timed_out:
            raise SetupError(f"golden_command ran for over {_COMMAND_SECONDS:g}s")
        if done.exit_code:
            said = cut_middle(done.stderr.strip() or done.stdout.strip(), 2000)
            message = f"golden_command exited with {done.exit_code}: {said}"
            raise SetupError(message.removesuffix(": "))

    def _trajectory(self) -> Trajectory:
        stimulus, folder = self.item.stimulus, self.trial.folder
        assets = folder.assets and str(folder.assets)
        places = {"work_dir": str(folder.workspace), "assets_dir": assets}
        if self._golden.trajectory is not None:
            return from_atif(self._golden.trajectory, stimulus).model_copy(update=places)
        name = f"oracle-{stimulus.name}"
        metadata = TrajectoryMetadata(
            model="oracle",
            executor="oracle",
            session_id=name,
            started_at=_EPOCH,
            completed_at=_EPOCH,
        )
        output = self._golden.patch or ""
        made_up = Trajectory(id=name, stimulus=stimulus, output=output, metadata=metadata)
        return made_up.model_copy(update=places)


def _write_metrics(metrics: dict[str, Any], stimulus: Stimulus, folder: Path) -> None:
    configs = [
        entry.config or {} for entry in stimulus.graders if entry.type == defaults.METRICS_GRADER
    ]
    for name in {config.get("path", _METRICS_FILE) for config in configs} or {_METRICS_FILE}:
        file = (folder / name).resolve()
        if not file.is_relative_to(folder.resolve()):
            raise SetupError(f'cannot write the golden metrics at "{name}": it leads outside')
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(metrics), "utf-8")
