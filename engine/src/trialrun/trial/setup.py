"""Preparing a workspace: git, files, skills, commands, and then the diff's baseline."""

import os
import time
from collections.abc import Sequence

from trialrun.base.process.scope import Scope
from trialrun.base.text import cut_middle
from trialrun.model.work import WorkItem
from trialrun.stages.state import TrialState
from trialrun.stages.workspace import files
from trialrun.stages.workspace.git import Checkout
from trialrun.stages.workspace.pool import Staging
from trialrun_core import Environment, SetupError

_COMMAND_SECONDS = 60.0
_NOTHING = Environment()


def staging_of(work: WorkItem) -> Staging:
    environment = work.item.stimulus.environment or _NOTHING
    own = [file for file in environment.files if file.dest_root != "assets"]
    return Staging(
        files=tuple((work.spec_dir / file.src, file.dest) for file in own),
        skills=() if work.container else work.skills,
        never=work.never_staged,
        not_in_skills=work.not_in_skills if work.skills else frozenset(),
    )


async def set_up(trial: TrialState) -> None:
    work, folder = trial.work, trial.folder
    environment = work.item.stimulus.environment or _NOTHING
    if work.workspace and not work.in_place and os.path.lexists(work.workspace):
        # It is an earlier attempt's or run's: see `claim_workspaces`.
        files.remove(work.workspace)
    await folder.create(cloned=environment.git is None)

    live = None
    if work.container:
        from trialrun.trial.container import start_container

        live = await start_container(trial, work.container)

    checkout = None
    if environment.git:
        # The sources are on the host, so git runs outside any sandbox.
        folders = [folder.workspace, folder.scratch("setup")]
        scope = Scope(trial.services.processes, "setup", lambda: folders, on_host=True)
        trial.scopes.append(scope)
        checkout = Checkout(environment.git, work.spec_dir, folder, scope)
        await checkout.make()

    assets = [file for file in environment.files if file.dest_root == "assets"]
    await folder.stage([(work.spec_dir / file.src, file.dest) for file in assets])
    await run_commands(trial, environment.commands)
    if live and work.container:
        if work.container.healthcheck:  # Only now, since a command may start what it checks.
            await live.until_healthy(work.container.healthcheck)
        return
    if checkout:
        checkout.check_submodules()
    await folder.take_baseline(has_git=bool(checkout), ran_commands=bool(environment.commands))


async def run_commands(trial: TrialState, commands: Sequence[str]) -> None:
    """They run for every trial: a virtual environment, for one, works only where it was made."""
    if not commands:
        return
    scope = trial.scope("setup")  # It stays open, so a server that they start serves the agent.
    limit = (trial.work.item.stimulus.environment or _NOTHING).command_timeout
    seconds = limit.seconds if limit else _COMMAND_SECONDS
    for command in commands:
        began = time.monotonic()
        done = await scope.run(command, env=trial.fence, timeout=seconds)
        trial.log_command("setup", command, done, began)
        if done.timed_out:
            raise SetupError(
                f"setup command `{command}` ran for over {seconds:g}s; raise commandTimeout"
            )
        if done.exit_code:
            said = cut_middle(done.stderr.strip() or done.stdout.strip(), 2000)
            message = f"setup command `{command}` exited with {done.exit_code}: {said}"
            raise SetupError(message.removesuffix(": "))
