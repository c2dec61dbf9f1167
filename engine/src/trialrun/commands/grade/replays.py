"""Gathering what a subject is graded on: its patch, its workspace and its other folders."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trialrun.base.hashing import hash_path
from trialrun.base.redaction import Redactor
from trialrun.commands.grade.subjects import Subject
from trialrun.commands.grade.targets import Target
from trialrun.model.work import Replay
from trialrun.record.replays import SavedFiles, load_replay, with_turn_diffs
from trialrun.stages.grade.file_changes import from_diff
from trialrun_core import Environment, Trajectory, TrialrunError
from trialrun_core.environment import GitClone

_NOTHING = Environment()
_ESCAPE = re.compile(rb"\\[u/]")
IMPORTED = "imported"
"""A key of a record that we made from another tool's."""


@dataclass(frozen=True, kw_only=True)
class GivenPaths:
    """The flags of these names, as absolute paths."""

    run_dir: Path | None = None
    workspace: Path | None = None
    artifact_dir: Path | None = None
    assets_dir: Path | None = None
    diff_file: Path | None = None

    def check(self) -> None:
        for name, path in vars(self).items():
            kind = "file" if name == "diff_file" else "folder"
            if path and not (path.exists() if kind == "file" else path.is_dir()):
                raise TrialrunError(f"--{name.replace('_', '-')}: there is no {kind} {path}")


def is_imported(subject: Subject) -> bool:
    return subject.trial.trial_dir is None or bool(subject.fields.get(IMPORTED))


class ReplayMaker:
    def __init__(
        self, places: GivenPaths, cwd: Path, redactor: Redactor, hashes: Mapping[str, str]
    ) -> None:
        """`hashes` are those of the first run's inputs."""
        self._places, self._cwd, self._redactor, self._hashes = places, cwd, redactor, hashes
        self._files = SavedFiles(places.run_dir or cwd)
        self._diff = places.diff_file.read_bytes() if places.diff_file else None
        self._changed: dict[str, bool] = {}

    def replay_of(self, subject: Subject, target: Target) -> Replay:
        """A subject that cannot be graded gets one that carries its error."""
        try:
            replay = self._load(subject, target)
        except (OSError, TrialrunError) as error:
            subject.refuse(str(error))
            replay = Replay(trajectory=Trajectory(stimulus=target.stimulus))
        if subject.trial.status != "error":
            return replay
        why = subject.trial.error or "the trial had ended in an error"
        return replay.model_copy(update={"error": why, "blame": subject.trial.blame})

    def _load(self, subject: Subject, target: Target) -> Replay:
        places, files, trial = self._places, self._files, subject.trial
        trajectory = trial.trajectory or Trajectory(stimulus=target.stimulus)
        fields: dict[str, Any] = {"grade": trial.grade}
        if places.run_dir and subject.kind == "record":
            home = trial.trial_dir or files.trial_dirs.get(trial.item_id or "")
            fields = dict(load_replay(files, trajectory, home, trial.grade, files.facts(home)))
            trajectory = fields.pop("trajectory")
            fields["omits_ignored"] = is_imported(subject)
            fields["workspace_problem"] = self._misfit(trajectory, target)
        elif subject.kind == "record":
            # The current folder may be the run's. If not, only a grader of the diff will mind.
            with suppress(TrialrunError):
                trajectory = with_turn_diffs(files, trajectory)
                if trajectory.diff is None:
                    fields["patch"] = files.read(trajectory.diff_path)

        changes: dict[str, Any] = {}
        if self._diff is not None:
            fields["patch"] = self._diff
            diff = self._diff.decode(errors="replace")
            # It replaces the record's diff, so the record's list of files no longer holds.
            changes |= {"diff": diff, "diff_error": None, "file_changes": from_diff(diff, None)}
        if places.artifact_dir:
            changes |= {"artifact_dir": str(places.artifact_dir), "artifact_dir_strict": True}
        if places.assets_dir:
            changes["assets_dir"] = str(places.assets_dir)
        workspace = places.workspace
        if not workspace and not (fields.get("rebuild") and fields["patch"] is not None):
            workspace = self._own_workspace(subject, trajectory)
        if workspace and (places.workspace or subject.kind != "record"):
            changes["work_dir"] = str(workspace)
        fields["trajectory"] = trajectory.model_copy(update=changes) if changes else trajectory
        fields |= {"workspace": workspace, "events_are_clean": self._is_clean(subject.events_json)}
        return Replay(**fields)

    def _own_workspace(self, subject: Subject, trajectory: Trajectory) -> Path | None:
        if subject.kind == "record" or trajectory.work_dir:
            path = subject.trial.workspace_path or trajectory.work_dir
            return self._cwd / path if os.path.isdir(path) else None
        return self._cwd

    def _is_clean(self, events: bytes | None) -> bool:
        if events is None or not self._redactor.has_secrets:
            return events is not None
        # An escape, or a cut, could hide a secret from a search of the bytes.
        hides = _ESCAPE.search(events) or (not events.isascii() and "…".encode() in events)
        return not hides and not self._redactor.holds_secret(events)

    def _misfit(self, recorded: Trajectory, target: Target) -> str | None:
        """Why today's environment and the patch would not make what the agent left."""
        then, now = recorded.stimulus.environment, target.stimulus.environment
        # Some records give only their stimulus's name and prompt.
        if (then or recorded.stimulus.graders) and self._shape(then) != self._shape(now):
            return "the spec's git, files, skills or commands are not those of the run"
        work = target.planned.work
        for file in now.files if now else ():
            path = os.path.normpath(work.spec_dir / file.src)
            if file.dest_root != "assets" and path in self._hashes:
                if path not in self._changed:
                    hashed = hash_path(Path(path), work.never_staged)
                    self._changed[path] = hashed != self._hashes[path]
                if self._changed[path]:
                    return f"{file.src} has changed since the run"
        return None

    def _shape(self, environment: Environment | None) -> object:
        """Without the folders of its sources, which change when a spec is moved."""
        environment = self._redactor.model(environment or _NOTHING)
        git = environment.git
        files = [
            (Path(file.src).name, file.dest)
            for file in environment.files
            if file.dest_root != "assets"
        ]
        source = git and (git.ref, git.url if isinstance(git, GitClone) else None)
        skills = {Path(skill).name for skill in environment.skills or ()}
        return files, skills, environment.commands, source
