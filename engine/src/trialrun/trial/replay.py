"""Grading saved evidence, in place of running the agent."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from trialrun.calling import blocking
from trialrun.grade.evidence import Evidences, identity
from trialrun.redaction import placeholders, restore
from trialrun.text import parse_json
from trialrun.trial.attempt import Attempt
from trialrun.trial.setup import set_up
from trialrun.trial.work import Replay
from trialrun.workspace.differ import GitFailed
from trialrun_core import Evidence, GraderResult, Trajectory
from trialrun_core.trajectory import Alterations

_AS_IT_WAS = Alterations()


class ReplayAttempt(Attempt):
    async def gather_evidence(self) -> Evidences:
        replay = self.work.replay
        assert replay
        self.trial.watcher.phase("preparing")
        self.trial.facts.by_name.update(replay.facts)
        self.stored = self._save(replay)

        trajectory, patch = replay.trajectory, replay.patch
        alterations = trajectory.alterations or _AS_IT_WAS
        unrestored: set[Evidence] = set()
        if alterations.redacted:
            values = self.trial.services.redactor.restorable(alterations.secrets)
            trajectory, patch = _restored(trajectory, patch, values)
            unrestored = _still_redacted(trajectory, patch, alterations)
        diff = trajectory.diff if patch is None else patch.decode(errors="replace")
        evidence = Evidences(
            trajectory,
            replay.workspace,
            diff,
            trajectory.diff_error,
            {one.turn: one for one in trajectory.turn_diffs or ()},
            frozenset(alterations.cut),
            frozenset(unrestored - ({"workspace"} if replay.workspace else set())),
            stored=_stored_results(replay),
        )
        needs_files = any(
            one.info.reads is None or "workspace" in one.info.reads for one in self.graders
        )
        if (
            replay.rebuild
            and (needs_files or self.item.stimulus.artifacts)
            and replay.workspace is None
        ):
            with self.stage("setup", "setup"):
                await self._rebuild(evidence, patch, alterations)
        if evidence.workspace:
            self.trial.folder.workspace = evidence.workspace
            self.trial.folder.kept = self.trial.folder.kept or replay.workspace
            assets = self.trial.folder.assets or trajectory.assets_dir
            places = {"work_dir": str(evidence.workspace), "assets_dir": assets and str(assets)}
            evidence.trajectory = trajectory.model_copy(update=places)
        return evidence

    def _save(self, replay: Replay) -> Trajectory:
        """Copy the evidence into this attempt's folder, so that the new record stands alone."""
        changes: dict[str, Any] = {"stimulus": self.item.stimulus}
        if self.output.folder and replay.patch is not None:
            changes["diff_path"] = self.output.save_patch(replay.patch)
        if self.output.folder and replay.trajectory.turn_diffs:
            changes["turn_diffs"] = tuple(
                one.model_copy(
                    update={"diff_path": self.output.save_patch(one.diff.encode(), one.turn)}
                )
                if one.diff is not None
                else one
                for one in replay.trajectory.turn_diffs
            )
        return self.output.stored(replay.trajectory.model_copy(update=changes), replay.patch or b"")

    async def _rebuild(
        self, evidence: Evidences, patch: bytes | None, alterations: Alterations
    ) -> None:
        if patch is None:
            evidence.workspace_problem = "the record has no patch to rebuild the workspace from"
            return
        await set_up(self.trial)
        workspace: Path = self.trial.folder.workspace
        try:
            if patch.strip():
                await blocking(self.trial.services.storage.differ.apply, patch, workspace)
        except GitFailed as error:
            evidence.workspace_problem = f"the saved patch does not fit the environment: {error}"
        evidence.workspace, evidence.missing = workspace, alterations.left_out


def _restored(
    trajectory: Trajectory, patch: bytes | None, values: Mapping[str, str]
) -> tuple[Trajectory, bytes | None]:
    in_json = {label: to_json(value).decode()[1:-1] for label, value in values.items()}
    document = parse_json(restore(trajectory.to_json().decode(), in_json))
    if patch is not None:
        patch = restore(patch.decode(errors="surrogateescape"), values).encode(
            errors="surrogateescape"
        )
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


def _stored_results(replay: Replay) -> dict[bytes, GraderResult]:
    results = replay.grade.details if replay.grade else ()
    pairs = zip(replay.trajectory.stimulus.graders, results, strict=False)
    return {identity(entry): result for entry, result in pairs if result.grader_type == entry.type}
