"""The context that a grader is given."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from trialrun.base.calling import blocking
from trialrun.base.globs import find_files
from trialrun.base.process.scope import Scope
from trialrun.inputs.spec.golden import read_golden_patch
from trialrun.model.work import NO_JUDGES
from trialrun.stages.context import BaseContext
from trialrun.stages.grade import lookalikes
from trialrun.stages.grade.evidence import TrialEvidence
from trialrun.stages.grade.trust import shows_absence, watched
from trialrun.stages.state import TrialState
from trialrun.stages.workspace.container import copy_of
from trialrun_core import (
    CommandResult,
    Evidence,
    FileChanges,
    GraderError,
    GraderResult,
    LiveContainer,
    Match,
    Trajectory,
)
from trialrun_core.context import Command

if TYPE_CHECKING:
    from trialrun_core.judge import JudgeAnswer, JudgeRequest


class GradingContext(BaseContext):
    def __init__(
        self,
        trial: TrialState,
        config: Any,
        scope: Scope,
        evidence: TrialEvidence,
        trajectory: Trajectory,
        turn: int | None,
        step_results: Sequence[GraderResult] = (),
    ) -> None:
        super().__init__(trial, config, "grading", scope)
        self._scope, self._evidence = scope, evidence
        self.trajectory, self.turn, self.step_results = trajectory, turn, step_results
        self.judge_provider = trial.work.judge_provider
        if trajectory.assets_dir:
            self.assets_dir = Path(trajectory.assets_dir)

        # The rest is the engine's.
        self.read: set[Evidence] = set()
        self.altered: str | None = None
        """How something that the grader asked for differs from what the agent left."""
        self.seen: set[Evidence] = set()
        """The parts of the trajectory that it looked at. Noted only if some are not whole."""
        self.claims_absence = False
        self.lookalike = ""
        """Why a search missed something that looks like a match."""
        self._globbed = False
        self._copy: Path | None = None
        self._missed: str | None = None
        if evidence.lost:
            self.trajectory = watched(trajectory, self.seen)

    @property
    def container(self) -> LiveContainer | None:
        if not self._trial.work.container:
            return None
        self.read.add("workspace")
        return self._trial.container("grading") or self._refuse("the trial's container is gone")

    @property
    def workspace(self) -> Path:
        if self.container:
            if self._copy is None:
                raise GraderError("the workspace is a container; ctx.glob makes a copy to read")
            return self._copy
        # After a glob, it is only reading the matches.
        return self._folder(() if self._globbed else self._evidence.missing_for_commands())

    @property
    def artifact_dir(self) -> Path:
        self._trial.grader_artifacts = self._trial.folder.scratch("artifacts")
        return self._trial.grader_artifacts

    def atif(self) -> dict[str, Any]:
        from trialrun.inputs.atif.writing import to_atif

        return to_atif(self.trajectory)

    async def search(self, pattern: str, text: str) -> Match | None:
        searcher = self._trial.services.searcher
        match = await searcher.search(pattern, text)
        if match and pattern == self._missed:
            self.lookalike, self._missed = "", None  # It was found after all.
        if match and self._evidence.lost:
            whole_diff = match.text == self._evidence.diff  # Its cuts need not be marked.
            self.claims_absence |= whole_diff or shows_absence(pattern, match)
        elif not (match or self.lookalike):
            self.lookalike = await lookalikes.for_regex(searcher, pattern, text)
            self._missed = pattern
        return match

    async def glob(self, pattern: str) -> Sequence[str]:
        try:
            if container := self.container:
                folder = self._copy = self._copy or await copy_of(container, self._trial.folder)
            else:
                folder = self._folder(self._evidence.missing_for_glob(pattern))
            self._globbed = True
            return await blocking(self._find, folder, pattern)
        except (OSError, ValueError) as error:
            raise GraderError(f"cannot list the workspace: {error}") from None

    def _find(self, folder: Path, pattern: str) -> list[str]:
        paths = find_files(folder, pattern)
        if not (paths or self.lookalike):
            self.lookalike = lookalikes.for_glob(folder, pattern)
        return paths

    async def run(self, command: Command, **options: Any) -> CommandResult:
        if self.container:
            self._copy = None  # The command may change files.
        else:
            self._folder(self._evidence.missing_for_commands())
        began = time.monotonic()
        options["env"] = {**self._trial.fence, **(options.get("env") or {})}
        done = await self._scope.run(command, **options)
        self._trial.log_command("grading", command, done, began)
        return done

    async def diff(self) -> str:
        self.read.add("diff")
        evidence = self._evidence
        if self.turn is None:
            if evidence.diff is None:
                raise GraderError(evidence.diff_error or "the record has no diff")
            return evidence.diff
        own = evidence.turn_diffs.get(self.turn)
        if own is None or own.diff is None:
            raise GraderError((own and own.error) or f"the record has no diff of turn {self.turn}")
        return own.diff

    async def file_changes(self, pattern: str = "**") -> FileChanges:
        from trialrun.stages.grade.file_changes import from_diff, matching, paths_in

        self.read.add("diff")
        whole = self._evidence.trajectory
        own = whole if self.turn is None else self._evidence.turn_diffs.get(self.turn)
        if not (changes := own and own.file_changes):
            changes = from_diff(await self.diff(), whole.alterations)
            changes = changes.model_copy(update={"from_diff": True})
        if pattern == "**" or not (paths := paths_in(changes)):
            return changes
        try:
            found = await blocking(matching, changes, pattern)
        except ValueError as error:
            raise GraderError(str(error)) from None
        if not (paths_in(found) or self.lookalike):
            self.lookalike = await blocking(lookalikes.for_paths, paths, pattern)
        return found

    async def golden_patch(self) -> str | None:
        return read_golden_patch(self.stimulus, self.spec_dir)

    async def judge(self, request: "JudgeRequest") -> "JudgeAnswer":
        from trialrun.stages.judging.trial_host import ask_in_trial

        if (golden := self._trial.work.golden) and not golden.asks_judges:
            raise GraderError(NO_JUDGES)
        return await ask_in_trial(self._trial, request, self._trial.judge_usage)

    def _folder(self, missing: Sequence[str]) -> Path:
        evidence = self._evidence
        self.read.add("workspace")
        if evidence.workspace_problem:
            self._refuse(evidence.workspace_problem)
        if missing:
            self._refuse(f"the saved patch leaves out {', '.join(missing[:5])}")
        if evidence.workspace is None:
            raise GraderError("the trial's workspace is gone; pass --run-dir or --workspace")
        return evidence.workspace

    def _refuse(self, why: str) -> NoReturn:
        self.altered = why
        raise GraderError(why)
