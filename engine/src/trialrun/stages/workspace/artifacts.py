"""Copying files out of a trial into the run folder."""

from collections.abc import Callable
from pathlib import Path

from trialrun.base.globs import is_glob, matcher, walk_files
from trialrun.base.redaction import Redactor
from trialrun.stages.workspace.files import open_regular
from trialrun_core.spec import ArtifactGlobs

MAX_TOTAL_BYTES = 1 << 30


def _select(workspace: Path, globs: ArtifactGlobs) -> list[str]:
    include, exclude = (list(map(_rule, one)) for one in (globs.include, globs.exclude))
    return [
        path
        for path in walk_files(workspace, lambda folder: not f"/{folder}".endswith("/.git/"))
        if any(rule(path) for rule in include)
        and not any(rule(path) for rule in exclude)
        and Path(path).name != ".git"
    ]


def _rule(pattern: str) -> Callable[[str], bool]:
    pattern = pattern.replace("\\", "/").removeprefix("./").strip("/")
    if is_glob(pattern):
        return matcher(pattern)
    return lambda path: pattern in ("", ".") or f"{path}/".startswith(f"{pattern}/")


def save_artifacts(
    source: Path, globs: ArtifactGlobs | None, target: Path, redactor: Redactor
) -> list[str]:
    """Copy the files that match, or all, redacted. Returns those over the size limit."""
    room, too_large = MAX_TOTAL_BYTES, []
    for path in sorted(_select(source, globs) if globs else walk_files(source)):
        status = (source / path).lstat()
        if status.st_size > room:
            too_large.append(path)
            continue
        room -= status.st_size
        copy = target / redactor.text(path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with open(open_regular(source / path), "rb") as reader, copy.open("wb") as writer:
            redactor.copy(reader, writer)
        copy.chmod(status.st_mode & 0o777 | 0o600)
    return too_large
