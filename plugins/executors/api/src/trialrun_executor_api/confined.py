"""Opening files of the workspace, and no others.

The file tools run in Trialrun's own process, outside any sandbox, so this is their only fence.
"""

import asyncio
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from trialrun_executor_api.tool import Refusal

LARGEST_FILE = 16 << 20


@contextmanager
def open_inside(root: Path, path: str, flags: int) -> Iterator[int]:
    """A descriptor of a regular file or a folder. With O_CREAT, missing folders are made."""
    target = Path(os.path.realpath(root / path))
    if not target.is_relative_to(root):
        raise Refusal(f"{path} is outside the working folder.")
    *folders, name = target.relative_to(root).parts or (".",)
    with ExitStack() as stack:
        # No link is left in the path. One that a process has put there since is refused.
        def step(part: str | Path, how: int, parent: int | None) -> int:
            opened = os.open(part, how | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=parent)
            stack.callback(os.close, opened)
            return opened

        parent = step(root, os.O_DIRECTORY, None)
        for folder in folders:
            if flags & os.O_CREAT:
                with suppress(FileExistsError):
                    os.mkdir(folder, dir_fd=parent)
            parent = step(folder, os.O_DIRECTORY, parent)
        descriptor = step(name, flags, parent)
        if stat.S_IFMT(os.fstat(descriptor).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            raise Refusal(f"{path} is not a regular file.")
        yield descriptor


def read_all(descriptor: int) -> bytes:
    with open(descriptor, "rb", closefd=False) as file:
        return within_limit(file.read(LARGEST_FILE + 1))


def within_limit(data: bytes) -> bytes:
    if len(data) > LARGEST_FILE:
        raise Refusal(f"The file is over {LARGEST_FILE >> 20} MB; use bash.")
    return data


class WorkspaceFiles:
    def __init__(self, workspace: Path) -> None:
        self._root = workspace.resolve()

    async def read(self, path: str) -> bytes | list[str]:
        """A file's content, or the names in a folder."""
        return await asyncio.to_thread(self._read, path)

    async def write(self, path: str, data: bytes) -> None:
        job = asyncio.ensure_future(asyncio.to_thread(self._write, path, data))
        try:
            await asyncio.shield(job)
        finally:  # Also on a cancel, so that no write lands after the diff is taken.
            await asyncio.gather(job, return_exceptions=True)

    def _read(self, path: str) -> bytes | list[str]:
        with open_inside(self._root, path, os.O_RDONLY) as opened:
            if not stat.S_ISDIR(os.fstat(opened).st_mode):
                return read_all(opened)
            with os.scandir(opened) as entries:
                names = [one.name + "/" * one.is_dir(follow_symlinks=False) for one in entries]
        return [os.fsencode(name).decode(errors="replace") for name in names]

    def _write(self, path: str, data: bytes) -> None:
        with (
            open_inside(self._root, path, os.O_WRONLY | os.O_CREAT) as opened,
            open(opened, "wb", closefd=False) as file,
        ):
            file.write(data)
            file.truncate()
