"""Reading a workspace that is a container."""

import os
from collections.abc import Sequence
from pathlib import Path

from trialrun.base.calling import blocking
from trialrun.stages.workspace import files
from trialrun.stages.workspace.trial_folder import TrialFolder
from trialrun_core import LiveContainer
from trialrun_core.environment import StagedFile


async def copy_of(container: LiveContainer, folder: TrialFolder) -> Path:
    """Its working folder as it is now. The copy is good until the next is made."""
    if container.workdir == "/":
        raise OSError("the working folder is /, which is too much to copy; set container.workdir")
    copy = folder.scratch("copy") / os.path.basename(container.workdir)
    await blocking(files.remove, copy)
    # An empty folder would pass every check for a file's absence.
    if not await container.get(container.workdir, copy):
        raise OSError(f"the container has no {container.workdir}")
    return copy


async def put_files(
    container: LiveContainer, staged: Sequence[StagedFile], base: Path, *, owned: bool = False
) -> None:
    for file in staged:
        source = base / file.src
        is_named = file.dest != "." or source.is_dir()
        await container.put(source, file.dest if is_named else source.name, owned=owned)
