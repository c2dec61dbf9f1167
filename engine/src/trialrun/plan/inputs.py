"""The files that results depend on, and their hashes."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from trialrun.base.git import git_environment
from trialrun.base.programs import relative_paths
from trialrun.inputs.documents.params import sidecar_of
from trialrun.inputs.project.skill_links import outward_links
from trialrun.inputs.spec.golden import golden_paths
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun.plan.model import Plan, StimulusPlan
from trialrun_core.environment import GitWorktree


def inputs_of(loaded: LoadedSpec, stimuli: Iterable[StimulusPlan]) -> list[Path]:
    folder, sidecar = loaded.path.parent, sidecar_of(loaded.path)
    names: dict[str | Path, None] = dict.fromkeys([loaded.path, *loaded.inputs])
    if sidecar.is_file():
        names[sidecar] = None
    skills: dict[Path, None] = {}
    for planned in stimuli:
        skills |= dict.fromkeys(planned.work.skills)
        stimulus = planned.work.item.stimulus
        if stimulus.environment:
            names |= dict.fromkeys(file.src for file in stimulus.environment.files)
        if stimulus.grading_environment:
            names |= dict.fromkeys(file.src for file in stimulus.grading_environment.files)
        names |= dict.fromkeys([*planned.work.skills, *(stimulus.attachments or ())])
        names |= dict.fromkeys(golden_paths(stimulus))
        # The agent's own script, for one.
        scripts = relative_paths(planned.work.executor.config)
        names |= dict.fromkeys(name for name in scripts if os.path.isfile(folder / name))
    names |= dict.fromkeys(link.target for skill in skills for link in outward_links(skill))
    return list(dict.fromkeys(Path(os.path.normpath(folder / name)) for name in names))


def hash_inputs(plan: Plan) -> dict[str, str]:
    paths = dict.fromkeys([*plan.inputs, *(path for one in plan.evals for path in one.inputs)])
    works = [stimulus.work for one in plan.evals for stimulus in one.stimuli]
    skip = frozenset().union(*{work.never_staged for work in works})
    hashes = {str(path): plan.hashes.of(path, skip) for path in paths}
    for loaded in (one.loaded for one in plan.evals):
        if loaded.provided_hash:
            hashes[f"{loaded.path} (provided as {loaded.spec.name})"] = loaded.provided_hash
    for work in works:
        git = work.item.stimulus.environment and work.item.stimulus.environment.git
        if isinstance(git, GitWorktree):
            source = os.path.normpath(work.spec_dir / git.source)
            if f"{source}@{git.ref}" not in hashes:
                hashes[f"{source}@{git.ref}"] = _commit(source, git.ref)
    return hashes


def _commit(repository: str, ref: str) -> str:
    command = ["git", "-C", repository, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}"]
    try:
        done = subprocess.run(command, env=git_environment(), capture_output=True, check=False)
        return done.stdout.decode().strip()
    except OSError:  # The trial will report it.
        return ""
