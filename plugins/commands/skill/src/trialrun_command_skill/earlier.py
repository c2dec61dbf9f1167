"""A skill as it was at an earlier commit. The repository itself is only read."""

import os
import subprocess
import tempfile
from pathlib import Path

from trialrun_core import TrialrunError


def _git(folder: Path, *arguments: str, problem: str, index: Path | None = None) -> str:
    env = {**os.environ, **({"GIT_INDEX_FILE": str(index)} if index else {})}
    command = ["git", "-C", str(folder), "--literal-pathspecs", *arguments]
    try:
        done = subprocess.run(command, env=env, capture_output=True, check=False)
    except OSError as error:
        raise TrialrunError(f"--against needs git: {error.strerror}") from None
    if done.returncode:
        said = os.fsdecode(done.stderr).strip().removeprefix("fatal: ")
        raise TrialrunError(f"--against: {problem}" + f" ({said})" * bool(said))
    return os.fsdecode(done.stdout).removesuffix("\n")


def commit_of(ref: str, folder: Path) -> str:
    problem = (
        f'the repository of {folder} has no commit "{ref}"; in a shallow clone, fetch it first'
    )
    arguments = "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"
    return _git(folder, *arguments, problem=problem)


def check_out(skill: Path, commit: str, store: Path) -> Path:
    """The copy's path depends only on the commit and the skill, so a resume finds it again."""
    unreadable = f"git cannot read {skill} at {commit[:7]}"
    top = Path(_git(skill, "rev-parse", "--show-toplevel", problem=unreadable))
    inside = skill.resolve().relative_to(top.resolve())
    home = store / commit / (inside.as_posix().replace("/", "+") if inside.parts else "+")
    # A skill at the top has the name of the folder that it is checked out in.
    tree = Path("tree" if inside.parts else skill.name)
    if not home.exists():
        absent = f"{skill} was no skill at {commit[:7]}; test it without --against"
        _git(top, "cat-file", "-e", f"{commit}:{(inside / 'SKILL.md').as_posix()}", problem=absent)
        home.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
            draft = Path(scratch, "draft")
            _fill(draft / tree, top, commit, inside, Path(scratch, "index"), unreadable)
            (draft / ".git").mkdir()  # It marks how far the skill's links may lead.
            try:
                draft.rename(home)
            except OSError:
                if not home.exists():  # Else another run has just made the same.
                    raise
    return home / tree / inside


def _fill(tree: Path, top: Path, commit: str, start: Path, index: Path, problem: str) -> None:
    """With whatever it links to in the repository."""
    tree.mkdir(parents=True)
    waiting, seen = [start], {start}
    while waiting:
        path = waiting.pop()
        if not _git(top, "ls-tree", commit, "--", str(path), problem=problem):
            continue  # Planning names the broken link.
        restore = "restore", f"--source={commit}", "--overlay", "--ignore-skip-worktree-bits"
        _git(top, f"--work-tree={tree}", *restore, "--", str(path), problem=problem, index=index)
        for link in filter(Path.is_symlink, [tree / path, *(tree / path).rglob("*")]):
            target = Path(os.path.normpath(link.parent / os.readlink(link)))
            if target.is_relative_to(tree) and not os.path.lexists(target):
                waiting += {target.relative_to(tree)} - seen
                seen.update(waiting)
