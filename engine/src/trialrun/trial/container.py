"""Starting a stimulus's container, and giving it the staged files and skills."""

import os
from pathlib import Path

from trialrun.base import posix
from trialrun.base.calling import blocking
from trialrun.base.process.sandbox import ContainerRequest
from trialrun.base.process.scope import Scope
from trialrun.stages.state import TrialState
from trialrun.stages.workspace import files
from trialrun.stages.workspace.pool import place_skill
from trialrun_core import Container, LiveContainer, SetupError


async def start_container(trial: TrialState, container: Container) -> LiveContainer:
    work, folder, processes = trial.work, trial.folder, trial.services.processes
    confinement, environment = processes.confinement, work.item.stimulus.environment
    if confinement is None or environment is None:
        raise SetupError("a stimulus with a container needs --backend docker")
    confinement.in_container = True
    # A server's paths are the container's. It must not get this machine's file of that name.
    for server in environment.mcp_servers.values():
        words = filter(None, (server.command, server.cwd, *server.args))
        confinement.never_shown.update(map(Path, words))

    folders = [folder.scratch("container")] * 2
    on_host = Scope(processes, "setup", lambda: folders, on_host=True)
    trial.scopes.append(on_host)
    request = ContainerRequest(
        container=container,
        stimulus=work.item.stimulus,
        spec_dir=work.spec_dir,
        shared_dir=folder.scratch("shared"),
        scratch=[folder.scratch("setup"), folder.scratch("agent")],
        folder=folders[0],
        run=on_host.run,
        _view=confinement.view,
    )
    trial.containers = await confinement.sandbox.start_container(request)
    live = trial.containers["task"]
    if os.listdir(folder.workspace):
        await live.put(folder.workspace, live.workdir, owned=True)
    if work.skills or container.skills_dir:
        await _stage_skills(trial, live, container.skills_dir)
    return live


async def _stage_skills(trial: TrialState, live: LiveContainer, in_image: str | None) -> None:
    """A skill of the spec's replaces the image's in a folder of the same name."""
    work = trial.work
    folder = trial.folder.skills = trial.folder.scratch("skills")
    if in_image:
        # `get` would leave out what is a link.
        copy = f"{folder}-image"
        script = 'mkdir -p "$2" && cp -RL "$1/." "$2"'
        done = await live.run([posix.SHELL, "-c", script, "sh", in_image, copy], user="0")
        if done.exit_code:
            trial.warn(f"cannot read all of the container's skills_dir: {done.stderr.strip()}")
        await live.get(copy, folder)
    for skill in work.skills:
        await blocking(files.remove, folder / skill.name)
        await blocking(place_skill, skill, folder, work.never_staged | work.not_in_skills)
