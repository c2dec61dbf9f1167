"""Reading what an agent left behind, without trusting it."""

import os
import posixpath
import stat
from pathlib import Path

from trialrun_core import GraderError

__all__ = ["inside", "path_warnings", "read_text"]

MAX_FILE_BYTES = 64 << 20
_READ_AT_ONCE = 1 << 18


def _climbs_out(relative: str) -> bool:
    return posixpath.isabs(relative) or posixpath.normpath(relative).split("/")[0] == ".."


def path_warnings(key: str, relative: str | None) -> list[tuple[str, str]]:
    """A lint warning if the path can never be inside the workspace."""
    if relative is None or not _climbs_out(relative):
        return []
    message = f'{key} "{relative}" is outside the workspace; write a path relative to it'
    return [("path-outside-workspace", message)]


def inside(root: Path, relative: str) -> Path:
    """The real path of `relative`. Raises `GraderError` if it, or a link on it, leaves `root`."""
    if _climbs_out(relative):
        raise GraderError(f'"{relative}" is outside the workspace; write a path relative to it')
    top = os.path.realpath(root)
    path = os.path.realpath(os.path.join(top, relative))
    if not (path + os.sep).startswith(os.path.join(top, "")):
        raise GraderError(f'"{relative}" is a link that leads out of the workspace')
    return Path(path)


def _read(path: Path, limit: int) -> str | None:
    """The text, or None if the file is over `limit`. A FIFO is refused without waiting."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError("it is not a regular file")
        if status.st_size > limit:
            return None
        with open(descriptor, "rb", closefd=False) as file:
            return file.read(status.st_size).decode("utf-8", "replace")
    finally:
        os.close(descriptor)


async def read_text(root: Path, relative: str) -> str:
    """A file as UTF-8, with its line ends and BOM kept. Raises `GraderError`."""
    import asyncio  # Late, since `lint` loads graders and needs no event loop.

    path = inside(root, relative)
    try:
        # A thread costs more than reading a small file does.
        text = _read(path, _READ_AT_ONCE)
        if text is None:
            text = await asyncio.to_thread(_read, path, MAX_FILE_BYTES)
    except OSError as error:
        raise GraderError(f"cannot read {relative}: {error.strerror or error}") from None
    if text is None:
        raise GraderError(f"cannot read {relative}: it is over {MAX_FILE_BYTES >> 20} MiB")
    return text
