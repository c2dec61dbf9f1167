"""Grading saved evidence, in place of running the agent."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from trialrun.base.calling import blocking
from trialrun.base.redaction import placeholders, restore
from trialrun.base.text import parse_json
from trialrun.model.facts import InheritedFacts
from trialrun.model.verdict import limit_exceeded
from trialrun.model.work import Replay
from trialrun.stages.grade.evidence import TrialEvidence, identity
from trialrun.stages.workspace.differ import GitFailed
from trialrun.trial.attempt import Attempt
from trialrun.trial.setup import set_up
from trialrun.trial.unfinished import unforgiven
from trialrun_core import Evidence, GraderResult, Trajectory, TrialrunError
from trialrun_core.trajectory import Alterations

_AS_IT_WAS = Alterations()


class ReplayAttempt(Attempt):
    async def gather_evidence(self) -> TrialEvidence:
        replay = self.work.replay
        assert replay
        self.trial.watcher.phase("preparing")
        if replay.facts:
            self.trial.facts = InheritedFacts(replay.facts)
        if replay.error is None or replay.trajectory.id or replay.trajectory.events:
            self.stored = self.output.copy_in(replay)
        if replay.error is not None:
            with self.stage("agent", replay.blame or "agent"):
                raise TrialrunError(replay.error)
        if why := unforgiven(replay.trajectory, self.graders):
            late = replay.trajectory.end_reason == "timeout"
            with self.stage("agent", "timeout" if late else "agent"):
                raise TrialrunError(why)

        evidence, patch = self._restore(replay)
        needs_files = any(one.may_read_workspace for one in self.graders)
        keeps_files = self.item.stimulus.artifacts and self.output.folder
        if replay.workspace:
            self.trial.folder.workspace = replay.workspace
            self.trial.folder.kept = self.trial.folder.kept or replay.workspace
            if needs_files:
                await self._stage_assets()
        elif replay.rebuild and (needs_files or keeps_files):
            with self.stage("setup", "setup"):
                await self._rebuild(evidence, patch, replay)

        trajectory = evidence.trajectory
        changes: dict[str, Any] = {"diff": evidence.diff}
        if evidence.workspace:
            changes["work_dir"] = str(evidence.workspace)
        if (assets := self.trial.folder.assets) and not os.path.isdir(trajectory.assets_dir or ""):
            changes["assets_dir"] = str(assets)
        # A run checks these as it goes, but Vally's did not, and the spec may have changed.
        if limit := limit_exceeded(self.item, trajectory.metrics):
            changes["end_reason"] = limit
        evidence.trajectory = trajectory.model_copy(update=changes)
        return evidence

    def _is_worth_saving(self, trajectory: Trajectory) -> bool:
        return False  # It was saved when the agent ran.

    def _restore(self, replay: Replay) -> tuple["_SavedEvidence", bytes | None]:
        """Put back the secrets that are still to hand, and note where some are not."""
        trajectory, patch = replay.trajectory, replay.patch
        alterations = trajectory.alterations or _AS_IT_WAS
        unrestored: set[Evidence] = set()
        if alterations.redacted:
            values = self.trial.services.redactor.restorable(alterations.secrets)
            trajectory, patch = _restored(trajectory, patch, values)
            unrestored = _still_redacted(trajectory, patch, alterations)
        no_diff = trajectory.diff_error
        if trajectory.diff_path and not no_diff:
            where = "is missing" if replay.rebuild else "is in the run folder; pass --run-dir"
            no_diff = f"the diff, {trajectory.diff_path}, {where}"
        evidence = _SavedEvidence(
            trajectory,
            replay.workspace,
            trajectory.diff if patch is None else patch.decode(errors="replace"),
            no_diff,
            {one.turn: one for one in trajectory.turn_diffs or ()},
            frozenset(alterations.cut),
            frozenset(unrestored - ({"workspace"} if replay.workspace else set())),
            stored=self._stored_results(replay),
        )
        return evidence, patch

    def _stored_results(self, replay: Replay) -> dict[bytes, GraderResult]:
        if replay.grade is None:
            return {}
        then = replay.trajectory.stimulus
        same_rubric = then.rubric == self.item.stimulus.rubric
        # A result with no fingerprint cannot show that grading files had no part in it.
        had_files = then.grading_environment and not self.item.stimulus.grading_environment
        return {
            identity(entry): result
            for entry, result in zip(then.graders, replay.grade.details, strict=False)
            if result.grader_type == entry.type
            and (same_rubric or result.kind != "llm")
            and (result.fingerprint or not had_files)
        }

    async def _stage_assets(self) -> None:
        environment, folder = self.item.stimulus.environment, self.work.spec_dir
        files = environment.files if environment else ()
        assets = [(folder / file.src, file.dest) for file in files if file.dest_root == "assets"]
        await self.trial.folder.stage(assets)

    async def _rebuild(
        self, evidence: "_SavedEvidence", patch: bytes | None, replay: Replay
    ) -> None:
        if patch is None or replay.workspace_problem:
            no_patch = "there is no patch to rebuild the workspace from"
            evidence.workspace_problem = replay.workspace_problem or no_patch
            return
        await set_up(self.trial)
        workspace, differ = self.trial.folder.workspace, self.trial.services.storage.differ
        try:
            if patch.strip():
                await blocking(differ.apply, patch, workspace)
        except GitFailed as error:
            evidence.workspace_problem = f"the saved patch does not fit the environment: {error}"
            return
        evidence.workspace = workspace
        evidence.missing = (replay.trajectory.alterations or _AS_IT_WAS).left_out
        if replay.leftovers:
            from trialrun.stages.workspace.leftovers import unpack

            paths = evidence.missing_for_commands()
            if await blocking(unpack, replay.leftovers, workspace, paths):
                evidence.missing = tuple(path for path in evidence.missing if path not in paths)
        if replay.omits_ignored and (rules := await blocking(_ignore_rules, workspace)):
            evidence.ignored = lambda paths: differ.ignored(rules, paths)


@dataclass
class _SavedEvidence(TrialEvidence):
    ignored: Callable[[list[str]], set[str]] | None = None
    """Set where the patch may lack any path that git ignores."""

    def missing_for_glob(self, pattern: str) -> list[str]:
        if self.ignored and self.ignored(_samples(pattern)):
            return [f"whatever git ignores, such as {pattern}"]
        return super().missing_for_glob(pattern)


def _ignore_rules(workspace: Path) -> dict[str, bytes]:
    files = (file for file in workspace.rglob(".gitignore") if not file.is_symlink())
    return {str(file.relative_to(workspace)): file.read_bytes() for file in files if file.is_file()}


def _samples(pattern: str) -> list[str]:
    """Paths that a glob would match, one for each choice in its first braces."""
    braces = re.search(r"\{([^{}]*)\}", pattern)
    choices = [pattern.replace(braces[0], one, 1) for one in braces[1].split(",")] if braces else []
    paths = (re.sub(r"[*?]+", "x", one.replace("**/", "")) for one in choices or [pattern])
    return [path for path in map(os.path.normpath, paths) if not path.startswith(("/", ".."))]


def _restored(
    trajectory: Trajectory, patch: bytes | None, values: Mapping[str, str]
) -> tuple[Trajectory, bytes | None]:
    if not values:
        return trajectory, patch
    in_json = {label: to_json(value).decode()[1:-1] for label, value in values.items()}
    document = parse_json(restore(trajectory.to_json().decode(), in_json))
    if patch is not None:
        # In a patch, each line of a value would need a sign before it.
        one_line = {label: value for label, value in values.items() if "\n" not in value}
        text = restore(patch.decode(errors="surrogateescape"), one_line)
        patch = text.encode(errors="surrogateescape")
    return Trajectory.model_validate({**document, "stimulus": trajectory.stimulus}), patch


def _still_redacted(
    trajectory: Trajectory, patch: bytes | None, alterations: Alterations
) -> set[Evidence]:
    diffs = [trajectory.diff or "", *(one.diff or "" for one in trajectory.turn_diffs or ())]
    patch_text = (patch or b"").decode(errors="replace")
    texts: dict[Evidence, str] = {
        "output": trajectory.output,
        "events": to_json(trajectory.events).decode(),
        "diff": "".join(diffs) + patch_text,
        "workspace": patch_text,
    }
    return {name for name in alterations.redacted if placeholders(texts.get(name, ""))}
