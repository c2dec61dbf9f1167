"""The files that results depend on, and their hashes."""

import hashlib
import os
import stat
import subprocess
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from trialrun.base.git import git_environment
from trialrun.inputs.documents.params import sidecar_of
from trialrun.inputs.spec.golden import golden_paths
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun.plan.model import Plan, StimulusPlan
from trialrun_core.environment import GitWorktree


def inputs_of(loaded: LoadedSpec, stimuli: Iterable[StimulusPlan]) -> list[Path]:
    folder, sidecar = loaded.path.parent, sidecar_of(loaded.path)
    names: dict[str | Path, None] = dict.fromkeys([loaded.path, *loaded.inputs])
    if sidecar.is_file():
        names[sidecar] = None
    for planned in stimuli:
        stimulus = planned.work.item.stimulus
        if stimulus.environment:
            names |= dict.fromkeys(file.src for file in stimulus.environment.files)
        if stimulus.grading_environment:
            names |= dict.fromkeys(file.src for file in stimulus.grading_environment.files)
        names |= dict.fromkeys([*planned.work.skills, *(stimulus.attachments or ())])
        names |= dict.fromkeys(golden_paths(stimulus))
        # The agent's own script, for one.
        scripts = _relative_paths(planned.work.executor.config)
        names |= dict.fromkeys(name for name in scripts if os.path.isfile(folder / name))
    return list(dict.fromkeys(Path(os.path.normpath(folder / name)) for name in names))


def _relative_paths(value: Any) -> Iterator[str]:
    if isinstance(value, str) and value.startswith(("./", "../")):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _relative_paths(item)


def hash_inputs(plan: Plan) -> dict[str, str]:
    paths = dict.fromkeys([*plan.inputs, *(path for one in plan.evals for path in one.inputs)])
    works = [stimulus.work for one in plan.evals for stimulus in one.stimuli]
    skip = frozenset().union(*{work.never_staged for work in works})
    hashes = {str(path): hash_path(path, skip) for path in paths}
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


def hash_path(path: Path, skip: Container[str] = ()) -> str:
    """Covers names, contents, link targets and execute bits."""
    digest = hashlib.sha256()
    root = os.path.realpath(path)
    waiting = [root]
    while waiting:
        here = waiting.pop()
        try:
            mode = os.lstat(here).st_mode
            digest.update(b"%b\0%o\0" % (os.fsencode(here[len(root) :]), mode & 0o170100))
            if stat.S_ISDIR(mode):
                names = sorted(set(os.listdir(here)) - {"__pycache__"})
                inside = (f"{here}/{name}" for name in names)
                # Python and `git status` rewrite these without any change of substance.
                waiting += [
                    one for one in inside if one not in skip and not one.endswith("/.git/index")
                ]
            elif stat.S_ISLNK(mode):
                digest.update(os.fsencode(os.readlink(here)))
            elif stat.S_ISREG(mode):
                with open(here, "rb", buffering=0) as file:
                    while chunk := file.read(1 << 16):
                        digest.update(chunk)
        except OSError as error:  # Staging will report it.
            digest.update(b"unreadable %d" % (error.errno or 0))
    return digest.hexdigest()


def _commit(repository: str, ref: str) -> str:
    command = ["git", "-C", repository, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}"]
    try:
        done = subprocess.run(command, env=git_environment(), capture_output=True, check=False)
        return done.stdout.decode().strip()
    except OSError:  # The trial will report it.
        return ""
