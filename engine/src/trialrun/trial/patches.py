"""Taking and saving a trial's patch, and each turn's if a grader asks for it."""

from collections.abc import Sequence
from typing import Any

from trialrun.inputs.plugins import Configured
from trialrun.stages.grade.evidence import TrialEvidence
from trialrun.stages.state import TrialState
from trialrun.stages.workspace.changes import Patch
from trialrun.stages.workspace.differ import GitFailed
from trialrun.trial.output import EVERYTHING, TrialOutput
from trialrun_core import Evidence, Trajectory
from trialrun_core.trajectory import Alterations, TurnDiff

_NO_DIFF = "there is no diff, since the workspace is a container"


class Patches:
    def __init__(
        self, trial: TrialState, output: TrialOutput, graders: Sequence[Configured]
    ) -> None:
        self._trial, self._output = trial, output
        entries = trial.work.item.stimulus.graders
        readers = [
            entry
            for entry, grader in zip(entries, graders, strict=False)  # None with --skip-grade.
            if grader.info.reads is None or "diff" in grader.info.reads
        ]
        self._wanted = bool(readers)
        # A grader that runs a program may hand it the diff.
        self._may_ask = self._wanted or any(
            "workspace" in (one.info.reads or ()) for one in graders
        )
        self.by_turn = not trial.work.container and any(entry.turn is not None for entry in readers)
        self.data = b""
        self._turns: dict[int, TurnDiff] = {}
        self._cut = False

    async def end_turn(self, turn: int) -> None:
        try:
            patch = await self._trial.folder.turn_patch(self._trial.services.redactor.holds_secret)
        except (OSError, GitFailed) as error:
            self._turns[turn] = TurnDiff(turn=turn, error=f"could not take the diff: {error}")
            return
        self._cut |= patch.cut
        path = self._output.save_patch(patch.data, turn)
        self._turns[turn] = TurnDiff(
            turn=turn,
            diff=patch.data.decode(errors="replace"),
            diff_path=path,
            file_changes=patch.files,
        )

    async def finish(self, trajectory: Trajectory, prompts_sent: int) -> TrialEvidence:
        folder, last = self._trial.folder, max(prompts_sent - 1, 0)
        cut: set[Evidence] = set(trajectory.alterations.cut if trajectory.alterations else ())
        if live := self._trial.container("task"):
            lost = Alterations(cut=tuple(sorted(cut)), left_out=(EVERYTHING,))
            own = {"alterations": lost, "work_dir": live.workdir, "diff_error": _NO_DIFF}
            trajectory = trajectory.model_copy(update=own)
            return TrialEvidence(trajectory, folder.workspace, None, _NO_DIFF, cut=frozenset(cut))
        if self.by_turn and last and last - 1 not in self._turns:
            self._turns[last] = TurnDiff(turn=last, error="the executor did not mark its turns")
        elif self.by_turn and last not in self._turns:
            await self.end_turn(last)
        changes: dict[str, Any] = {"turn_diffs": tuple(self._turns.values()) or None}
        patch, diff, problem = Patch(), None, None
        try:
            patch = await folder.patch(self._trial.services.redactor.holds_secret)
        except (OSError, GitFailed) as error:
            problem = f"could not take the diff: {error}"
            changes |= {"diff_error": problem, "workspace_patch_capture_error": problem}
            self._trial.warn(problem)
        else:
            self.data = patch.data
            changes["file_changes"] = patch.files
            diff = patch.data.decode(errors="replace") if self._may_ask else None
            changes["diff"] = diff if self._wanted else None
            changes["diff_path"] = self._output.save_patch(patch.data)

        left_out = (EVERYTHING,) if self._trial.grades_live else patch.left_out
        if patch.cut or self._cut:
            cut.add("diff")
        if cut or left_out:
            changes["alterations"] = Alterations(cut=tuple(sorted(cut)), left_out=left_out)
        trajectory = trajectory.model_copy(update=changes)
        return TrialEvidence(
            trajectory, folder.workspace, diff, problem, self._turns, frozenset(cut)
        )
