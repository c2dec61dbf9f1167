"""`--changed-since`: which evals a change can affect."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from trialrun.base.git import git_environment
from trialrun.inputs.spec.dependencies import Dependency
from trialrun_core import TrialrunError


class Changes:
    """Files that differ from where this branch left a ref, committed or not."""

    def __init__(self, ref: str, folder: Path) -> None:
        def git(*arguments: str) -> str:
            done = subprocess.run(
                ["git", "-C", folder, *arguments],
                env=git_environment(),
                capture_output=True,
                check=False,
            )
            if done.returncode:
                said = done.stderr.decode(errors="replace").strip() or "no common commit"
                raise TrialrunError(
                    f"--changed-since {ref}: {said}; in a shallow clone, fetch the history first"
                )
            return os.fsdecode(done.stdout)

        folder = Path(git("rev-parse", "--show-toplevel").rstrip("\n"))
        base = git("merge-base", "--end-of-options", ref, "HEAD").strip()
        names = git("diff", "--name-only", "--no-renames", "-z", base, "--")
        names += git("ls-files", "--others", "--exclude-standard", "-z")
        self._files = {folder / name for name in names.split("\0") if name}

    def touch(self, inputs: Iterable[Path], but_not: Path) -> bool:
        """A submodule shows as one path, so a change above an input counts too."""
        places = {
            form for path in inputs for form in (path.resolve(), path.parent.resolve() / path.name)
        }
        return any(
            file.is_relative_to(place) or place.is_relative_to(file)
            for file in self._files
            if not file.is_relative_to(but_not.resolve())
            for place in places
        )

    def touch_any(self, dependencies: Iterable[Dependency], but_not: Path) -> bool:
        """It also sees a file that a glob matched until it was deleted."""
        files = [file for file in self._files if not file.is_relative_to(but_not.resolve())]
        return any(one.covers(file) for one in dependencies for file in files)
