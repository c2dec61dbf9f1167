"""Git environments: a worktree of a local repository, or a clone."""

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING

from trialrun.base.calling import to_the_end
from trialrun.base.process.scope import Scope
from trialrun.stages.workspace import files
from trialrun_core import SetupError
from trialrun_core.environment import GitClone, GitWorktree

if TYPE_CHECKING:
    from trialrun.stages.workspace.trial_folder import TrialFolder

_TIMEOUT_SECONDS = 300.0
_NOTE = ".worktree"
# Under a git hook these are set, and would point every command at the user's repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_ENV: dict[str, str | None] = {**dict.fromkeys(_REPOSITORY_VARIABLES), "GIT_TERMINAL_PROMPT": "0"}


class Git:
    def __init__(self) -> None:
        # `worktree add` reads the other worktrees' records, and trips over a half-written one.
        self._adding = asyncio.Lock()

    async def check_out(
        self, source: GitWorktree | GitClone, spec_dir: Path, folder: "TrialFolder", scope: Scope
    ) -> None:
        workspace = folder.workspace
        timeout = source.timeout.seconds if source.timeout else _TIMEOUT_SECONDS

        async def git(*arguments: str, seconds: float = timeout) -> str:
            done = await scope.run(["git", *arguments], env=_ENV, timeout=seconds)
            if done.exit_code:
                why = f"it ran for over {seconds:g}s" if done.timed_out else done.stderr.strip()
                raise SetupError(f"git {' '.join(arguments)} failed: {why[-2000:]}")
            return done.stdout.strip()

        if isinstance(source, GitWorktree) and scope.trial_is_confined:
            # A worktree keeps its objects in the user's repository, which a sandbox hides.
            ask = ("-C", os.path.normpath(spec_dir / source.source), "rev-parse")
            where = await git(*ask, "--show-object-format", "--absolute-git-dir")
            hashes, repository = where.split("\n", 1)
            # In two steps, since a suffix would become part of a ref such as ":/message".
            named = await git(*ask, "--verify", "--end-of-options", source.ref)
            commit = await git(*ask, "--verify", f"{named}^{{commit}}")
            await git("init", "--quiet", f"--object-format={hashes}")
            # With a ref to store it in, git also brings the tags of its history.
            await git("fetch", "--quiet", "--update-shallow", repository, f"{commit}:refs/source")
            await git("checkout", "--quiet", "--detach", commit)
            return

        if isinstance(source, GitWorktree):
            repository = os.path.normpath(spec_dir / source.source)
            add = ("worktree", "add", "--quiet", "--detach", "--no-checkout", "--force")

            async def register() -> None:
                await git("-C", repository, *add, str(workspace), source.ref)
                record = (workspace / ".git").read_text().removeprefix("gitdir: ").rstrip("\n")
                if not folder.kept:
                    _note_of(folder.root).symlink_to(workspace / record)

            async with self._adding:
                await to_the_end(register())
            await git("reset", "--quiet", "--hard")
            return

        await git("init", "--quiet")
        await git("remote", "add", "origin", source.url)
        if source.sparse:
            await git("sparse-checkout", "set", "--cone", "--", *source.sparse)
        depth = [f"--depth={int(source.shallow)}"] if source.shallow else []
        fetch = ("fetch", "--quiet", "--no-tags", *depth, "origin", source.ref or "HEAD")
        await git(*fetch, seconds=max(timeout, _TIMEOUT_SECONDS))
        await git("checkout", "--quiet", "--detach", "FETCH_HEAD")


def _note_of(trial: Path) -> Path:
    # Beside the trial's folder, where the agent cannot remove it along with its workspace.
    return trial.with_name(trial.name + _NOTE)


def forget_worktree(trial: Path) -> None:
    """Remove the source repository's record of this trial's worktree, and no other.

    Git itself would refuse if the agent has damaged the worktree.
    """
    note = _note_of(trial)
    if note.is_symlink():
        if (record := note.resolve()).parent.name == "worktrees":
            files.remove(record)
        note.unlink()


def forget_worktrees(temp_dir: Path) -> None:
    for note in temp_dir.glob(f"*{_NOTE}"):
        forget_worktree(note.with_suffix(""))
