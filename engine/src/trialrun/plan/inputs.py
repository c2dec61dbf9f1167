"""The files that results depend on, and their hashes."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from trialrun.base.hashing import PathHashes, short_hash
from trialrun.base.programs import relative_paths
from trialrun.inputs.documents.params import sidecar_of
from trialrun.inputs.project.skill_links import outward_links
from trialrun.inputs.spec.dependencies import files_depended_on
from trialrun.inputs.spec.golden import golden_paths
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun.plan.commits import commit_of, source_of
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
        names |= dict.fromkeys(file.src for step in stimulus.steps or () for file in step.files)
        names |= dict.fromkeys([*golden_paths(stimulus), *planned.work.grader_files])
        for one in stimulus.containers:  # The spec's whole folder would hold too much.
            root = None if os.path.normpath(one.root) == "." else one.root
            names |= dict.fromkeys(filter(None, (one.build, one.compose, root)))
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
    for one in plan.evals:
        if one.stimuli and (depended_on := hash_dependencies(plan, one.loaded)):
            hashes[f"{one.loaded.path} (what it depends on)"] = depended_on
    for work in works:
        git = work.item.stimulus.environment and work.item.stimulus.environment.git
        if isinstance(git, GitWorktree):
            source = source_of(git, work.spec_dir)
            if f"{source}@{git.ref}" not in hashes:
                hashes[f"{source}@{git.ref}"] = commit_of(git, work.spec_dir)
    return hashes


def hash_dependencies(plan: Plan, loaded: LoadedSpec) -> str | None:
    """None if the spec has no `depends_on`."""
    if loaded.spec.depends_on is None:
        return None
    own = filter(None, (plan.output_root, plan.options.workspace))
    files = files_depended_on(loaded, {*map(os.path.realpath, own)})
    names = (os.fsencode(os.path.relpath(file, loaded.path.parent)) for file in files)
    hashes = (plan.hashes.of(file).encode() for file in files)
    return short_hash(b"\0".join([*names, *hashes]))


def changed_meanwhile(plan: Plan, before: Mapping[str, str]) -> list[str]:
    """The inputs that trials read as they go, and that are no longer as `hash_inputs` saw them."""
    specs = {one.loaded.path for one in plan.evals}
    read_once = {*map(str, (*plan.inputs, *specs, *map(sidecar_of, specs)))}
    now = hash_inputs(replace(plan, hashes=PathHashes()))
    return [path for path in before if path not in read_once and before[path] != now.get(path)]
