"""Opening files of the workspace, and no others.

The file tools run in Trialrun's own process, outside any sandbox, so this is their only fence.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from trialrun_executor_api.tool import Refusal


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


def read_all(descriptor: int, limit: int = 16 << 20) -> bytes:
    with open(descriptor, "rb", closefd=False) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise Refusal(f"The file is over {limit >> 20} MB; use bash.")
    return data


def write_all(descriptor: int, data: bytes) -> None:
    with open(descriptor, "wb", closefd=False) as file:
        file.seek(0)
        file.write(data)
        file.truncate()
