"""The commit that a git environment, or the project, stands at."""

import os
import re
import subprocess
from pathlib import Path

from trialrun.base.git import git_environment
from trialrun.base.posix import DETACHED
from trialrun.base.text import storable
from trialrun_core.environment import GitClone, GitWorktree

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SECONDS = 30.0


def source_of(git: GitWorktree | GitClone, spec_dir: Path) -> str:
    return git.url if isinstance(git, GitClone) else os.path.normpath(spec_dir / git.source)


def commit_of(git: GitWorktree | GitClone, spec_dir: Path) -> str:
    """Empty if git cannot tell, which the trial will report."""
    ref, seconds = (
        git.ref or "HEAD",
        min(git.timeout.seconds if git.timeout else _SECONDS, _SECONDS),
    )
    if isinstance(git, GitWorktree):
        # In two steps, since a suffix would become part of a ref such as ":/message".
        parse = "-C", source_of(git, spec_dir), "rev-parse", "--verify", "--quiet"
        named = _git(seconds, *parse, "--end-of-options", ref)
        return named and _git(seconds, *parse, f"{named}^{{commit}}")
    if _COMMIT.fullmatch(ref):
        return ref
    rows = _git(seconds, "ls-remote", "--", git.url, ref, f"{ref}^{{}}").splitlines()
    listed = {name: commit for commit, _, name in (row.partition("\t") for row in rows)}
    # The order in which a fetch tries them. An annotated tag's commit is listed under `^{}`.
    places = ("", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/")
    names = (f"{place}{ref}{peeled}" for place in places for peeled in ("^{}", ""))
    return next((listed[name] for name in names if name in listed), "")


def checked_out(folder: Path) -> tuple[str | None, str | None]:
    """The commit and branch of the repository that holds it. Outside one, no process starts."""
    if not any(os.path.exists(one / ".git") for one in (folder, *folder.parents)):
        return None, None
    said = _git(_SECONDS, "-C", str(folder), "rev-parse", "HEAD", "--abbrev-ref", "HEAD")
    commit, _, branch = said.partition("\n")
    return commit or None, None if branch in ("", "HEAD") else storable(branch)


def _git(seconds: float, *arguments: str) -> str:
    try:
        done = subprocess.run(
            ["git", *arguments],
            env={**git_environment(), "GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=seconds,
            check=True,
            **DETACHED,  # So that ssh cannot ask for a password.
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(done.stdout).strip()
