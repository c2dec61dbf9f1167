"""What an exporter is given."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from trialrun.base.git import LIST_INDEX, git_environment, submodules_in
from trialrun.base.redaction import Redactor
from trialrun.inputs.spec.golden import read_golden_file, read_golden_patch
from trialrun.plan.model import EvalPlan
from trialrun.stages.workspace import files
from trialrun.stages.workspace.pool import place_skill
from trialrun_core import Diagnostic, Environment, GraderSpec, Location, Stimulus, TrialrunError
from trialrun_core.environment import GitWorktree
from trialrun_core.export import Part

_MAX_TRAJECTORY_BYTES = 20_000_000


class Context:
    def __init__(self, one: EvalPlan, output_dir: Path, config: Any, redactor: Redactor) -> None:
        self._loaded, self._redactor = one.loaded, redactor
        self._works = {each.work.item.stimulus.name: each.work for each in one.stimuli}
        stimuli = tuple(work.item.stimulus for work in self._works.values())
        merged = {"environment": None, "grading_environment": None, "graders": ()}
        self.spec = one.loaded.spec.model_copy(update={"stimuli": stimuli, **merged})
        self.spec_dir, self.output_dir, self.config = one.loaded.path.parent, output_dir, config
        self.warnings: list[Diagnostic] = []

    def warn(
        self,
        code: str,
        message: str,
        stimulus: Stimulus | None = None,
        grader: GraderSpec | None = None,
    ) -> None:
        part = grader or stimulus
        self.warnings.append(
            Diagnostic(
                severity="warning",
                code=code,
                message=message,
                path=stimulus.name if stimulus else "",
                location=self.locate(part) if part else Location(file=str(self._loaded.path)),
            )
        )

    def locate(self, part: Stimulus | GraderSpec) -> Location:
        return self._loaded.site_of(part).location

    def stage(self, stimulus: Stimulus, part: Part, folder: Path) -> None:
        work, environment = self._works[stimulus.name], stimulus.environment or Environment()
        # The output folder may lie inside a fixture.
        never = work.never_staged | {os.path.realpath(folder)}
        folder.mkdir(parents=True, exist_ok=True)
        if part == "repository":
            if isinstance(environment.git, GitWorktree):
                _check_out(self.spec_dir / environment.git.source, environment.git.ref, folder)
        elif part == "skills":
            for skill in work.skills:
                place_skill(skill, folder, never | work.not_in_skills)
        elif part == "grading":
            for file in stimulus.grading_environment.files if stimulus.grading_environment else ():
                files.place(self.spec_dir / file.src, folder, file.dest, never)
        elif part in ("files", "assets"):
            for file in environment.files:
                if (file.dest_root == "assets") == (part == "assets"):
                    files.place(self.spec_dir / file.src, folder, file.dest, never)
        else:
            raise ValueError(f'there is no part "{part}" to stage')

    def golden_patch(self, stimulus: Stimulus) -> str | None:
        return read_golden_patch(stimulus, self.spec_dir)

    def golden_trajectory(self, stimulus: Stimulus) -> str | None:
        source = stimulus.golden_trajectory
        if source and source.path:
            data = read_golden_file(self.spec_dir, source.path, _MAX_TRAJECTORY_BYTES)
            return data.decode("utf-8-sig", errors="replace")
        return json.dumps(source.inline) if source else None

    def holds_secret(self, text: str) -> bool:
        return self._redactor.holds_secret(text.encode(errors="replace"))


def _check_out(repository: Path, ref: str, folder: Path) -> None:
    """Through an index of its own, so that the repository is left as it is."""
    with tempfile.TemporaryDirectory() as scratch:
        env = git_environment()
        env["GIT_INDEX_FILE"] = f"{scratch}/index"

        def git(*arguments: str, cwd: str | Path) -> str:
            command = ["git", "-C", str(cwd), *arguments]
            done = subprocess.run(command, env=env, capture_output=True, check=False)
            if done.returncode:
                said = done.stderr.decode(errors="replace").strip()
                raise TrialrunError(f"cannot check out {ref} of {repository}: {said}")
            return os.fsdecode(done.stdout).rstrip("\n")

        top = repository / git("rev-parse", "--show-cdup", cwd=repository)
        git("read-tree", ref, cwd=top)
        git(f"--work-tree={folder.absolute()}", "checkout-index", "--all", "--force", cwd=top)
        for path, commit in submodules_in(git(*LIST_INDEX, cwd=top)).items():
            if not (top / path / ".git").exists():
                raise TrialrunError(
                    f'the submodule "{path}" is not checked out in {repository}; '
                    "run `git submodule update --init --recursive` there"
                )
            _check_out(top / path, commit, folder / path)
