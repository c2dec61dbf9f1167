"""A trial in which the golden inputs, or a cheat, stand in for the agent."""

import json
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from trialrun.base.calling import blocking
from trialrun.base.text import cut_middle
from trialrun.inputs.atif.reading import from_atif
from trialrun.model import defaults
from trialrun.model.work import Golden
from trialrun.stages.execute.agent import AgentOutcome
from trialrun.stages.grade.evidence import TrialEvidence
from trialrun.stages.workspace.differ import GitFailed
from trialrun.trial import golden_container
from trialrun.trial.attempt import Attempt
from trialrun.trial.patches import Patches
from trialrun.trial.setup import set_up
from trialrun.trial.survey import SURVEY, survey_of
from trialrun_core import GraderInfo, GraderResult, SetupError, Stimulus, Trajectory
from trialrun_core.trajectory import TrajectoryMetadata

_COMMAND_SECONDS = 300.0
_EPOCH = "1970-01-01T00:00:00.000Z"
_METRICS_FILE = "custom_metrics.json"


class GoldenAttempt(Attempt):
    _made: Trajectory
    """The same for every step."""

    async def gather_evidence(self) -> TrialEvidence:
        trial, golden = self.trial, self.work.golden
        assert golden
        trial.watcher.phase("preparing")
        with self.stage("setup", "setup"):
            await set_up(trial)
            if golden.survey and self.output.folder:
                found = await survey_of(trial, golden.survey)
                (self.output.folder / SURVEY).write_bytes(found.model_dump_json().encode())
        patches = Patches(trial, self.output, self.graders)
        run = await self.in_steps(partial(self._act, golden), patches)
        with self.stage("setup", "setup"):
            if run.error:
                raise run.error
            turns = len(self.item.stimulus.prompts)
            for turn in range(turns) if patches.by_turn else ():
                await patches.end_turn(turn)  # The first has all the changes.
            evidence = await patches.finish(self._made, turns)
            changes: dict[str, Any] = {"diff": evidence.diff}
            if golden.metrics is not None and self.item.run.skip_grade:
                _write_metrics(golden.metrics, self.item.stimulus, trial.folder.workspace)
            elif golden.metrics is not None:
                folder = trial.folder.scratch("grading") / "golden"
                _write_metrics(golden.metrics, self.item.stimulus, folder)
                changes |= {"artifact_dir": str(folder), "artifact_dir_strict": True}
        evidence.trajectory = evidence.trajectory.model_copy(update=changes)
        self.stored = self.output.stored(evidence.trajectory, patches.data)
        return evidence

    async def _act(self, golden: Golden) -> AgentOutcome:
        trial, live = self.trial, self.trial.container("task")
        with self.stage("setup", "setup"):
            if golden.files and live:
                await golden_container.write_files(trial, live, golden.files)
            elif golden.files:
                await blocking(_write_files, golden.files, trial.folder.workspace)
            if golden.patch and golden.patch.strip():
                apply = partial(self._apply, golden.patch)
                if live:
                    await golden_container.apply_patch(trial, live, golden.patch, apply)
                else:
                    await apply(trial.folder.workspace)
            if golden.command:
                await self._run(golden.command, may_fail=golden.is_part)
            if live and golden.scripts and (script := trial.work.item.stimulus.golden_script):
                await golden_container.run_script(trial, live, script)
            self._made = self._trajectory(golden)
        return AgentOutcome(self._made, None, produced_nothing=False)

    def _is_worth_saving(self, trajectory: Trajectory) -> bool:
        return False  # It costs nothing to make again.

    async def _grade(self, evidence: TrialEvidence) -> dict[str, Any]:
        fields = await super()._grade(evidence)
        if self.work.golden and self.work.golden.control and (grade := fields.get("grade")):
            held = not unsound(grade.details, [one.info for one in self.graders])
            fields |= {"grade": grade.model_copy(update={"passed": held}), "passed": held}
        return fields

    async def _apply(self, patch: str, workspace: Path) -> None:
        # YAML's `|-` drops the last newline, without which git takes a patch for corrupt.
        data = (patch.removesuffix("\n") + "\n").encode()
        try:
            await blocking(self.trial.services.storage.differ.apply, data, workspace)
        except GitFailed as error:
            endings = "; it has CRLF line endings" * patch.partition("\n")[0].endswith("\r")
            raise SetupError(f"golden_patch does not apply: {error}{endings}") from None

    async def _run(self, command: str, *, may_fail: bool) -> None:
        began = time.monotonic()
        done = await self.trial.scope("setup").run(command, timeout=_COMMAND_SECONDS)
        self.trial.log_command("setup", command, done, began)
        if done.timed_out:
            raise SetupError(f"golden_command ran for over {_COMMAND_SECONDS:g}s")
        if done.exit_code and not may_fail:
            said = cut_middle(done.stderr.strip() or done.stdout.strip(), 2000)
            message = f"golden_command exited with {done.exit_code}: {said}"
            raise SetupError(message.removesuffix(": "))

    def _trajectory(self, golden: Golden) -> Trajectory:
        stimulus, folder = self.item.stimulus, self.trial.folder
        assets = folder.assets and str(folder.assets)
        places = {"work_dir": str(folder.workspace), "assets_dir": assets}
        if golden.trajectory is not None:
            return from_atif(golden.trajectory, stimulus).model_copy(update=places)
        name = f"oracle-{stimulus.name}"
        metadata = TrajectoryMetadata(
            model="oracle",
            executor="oracle",
            session_id=name,
            started_at=_EPOCH,
            completed_at=_EPOCH,
        )
        output = golden.patch or ""
        made_up = Trajectory(id=name, stimulus=stimulus, output=output, metadata=metadata)
        return made_up.model_copy(update=places)


def unsound(results: Sequence[GraderResult], infos: Sequence[GraderInfo]) -> list[GraderResult]:
    """The results that spoil the negative control: errors, and passes for no work."""
    pairs = zip(results, infos, strict=False)
    return [one for one, info in pairs if one.errored or (one.passed and not info.asserts_absence)]


def _write_files(files: Mapping[str, str | None], workspace: Path) -> None:
    for name, text in files.items():
        file = workspace / name
        if not file.parent.resolve().is_relative_to(workspace.resolve()):
            continue  # A link leads to files that are not this trial's to change.
        if text is None or file.is_symlink():
            file.unlink(missing_ok=True)
        if text is not None and not file.is_dir():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode())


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
