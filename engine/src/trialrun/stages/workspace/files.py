"""Copying and removing trees without following links."""

import contextlib
import os
import shutil
import stat
from collections.abc import Container, Iterator
from pathlib import Path

from trialrun.base import posix


def open_regular(path: str | Path) -> int:
    """A descriptor for reading. Raises OSError for a link or anything else but a file."""
    descriptor = posix.open_to_read(path)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(f"{path} is not a regular file")
    return descriptor


def read_regular(path: str | Path) -> bytes:
    with open(open_regular(path), "rb", buffering=0) as file:
        return file.readall()


def copy_file(source: str, target: str) -> None:
    """Never a hard link: a write to one would show in the other. `target` must not exist."""
    with open(open_regular(source), "rb", buffering=0) as reader, open(target, "xb", 0) as writer:
        status = os.fstat(reader.fileno())
        if not posix.reflink(reader.fileno(), writer.fileno(), status.st_dev):
            shutil.copyfileobj(reader, writer, 1 << 18)
        os.chmod(writer.fileno(), status.st_mode & 0o777)
        os.utime(writer.fileno(), ns=_times(status))


def _times(status: os.stat_result) -> tuple[int, int]:
    """The source's access time is not copied, since it tells who read it last."""
    return status.st_mtime_ns, status.st_mtime_ns


@contextlib.contextmanager
def copying_folder(source: str, target: str) -> Iterator[list[str]]:
    """Make `target`, and give the names to fill it with, in the same order each time."""
    status = os.lstat(source)
    os.mkdir(target, status.st_mode & 0o777 | 0o700)
    yield sorted(os.listdir(source))
    os.utime(target, ns=_times(status))


def overlay(source: str, target: str, skip: Container[str] = (), *, fresh: bool = False) -> None:
    """Copy a file, link or folder over `target`. Links, on either side, are not followed.

    `skip` holds source paths to leave out. `fresh` promises that there is no `target` yet.
    """
    status = os.lstat(source)
    mode = status.st_mode
    merging = not fresh and stat.S_ISDIR(mode) and is_folder(target)
    if not (fresh or merging):
        remove(target)
    if stat.S_ISDIR(mode):
        existing = contextlib.nullcontext(os.listdir(source)) if merging else None
        with existing or copying_folder(source, target) as names:
            for name in names:
                if f"{source}/{name}" not in skip:
                    overlay(f"{source}/{name}", f"{target}/{name}", skip, fresh=not merging)
    elif stat.S_ISLNK(mode):
        os.symlink(os.readlink(source), target)
        os.utime(target, ns=_times(status), follow_symlinks=False)
    elif stat.S_ISREG(mode):
        copy_file(source, target)


def place(source: Path, root: Path, dest: str, skip: Container[str] = ()) -> None:
    """Copy to `root/dest`, through real folders only: a link on the way is replaced."""
    source, target = source.resolve(), root
    for name in Path(dest).parent.parts:
        target /= name
        if not is_folder(target):
            remove(target)
            target.mkdir()
    target = root / dest
    if target == root and not source.is_dir():
        target /= source.name
    overlay(str(source), str(target), skip)


def repository_at(dot_git: Path) -> Path:
    """In a submodule or a worktree, .git is a file that says where the repository is."""
    try:
        pointer = read_regular(dot_git).removeprefix(b"gitdir: ").strip()
    except OSError:
        return dot_git
    return dot_git.parent / os.fsdecode(pointer.partition(b"\0")[0])


def is_folder(path: str | Path) -> bool:
    try:
        return stat.S_ISDIR(os.lstat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return False


def remove(path: str | Path) -> None:
    """Remove whatever is there, read-only folders included."""
    if not is_folder(path):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)
        return
    posix.remove_tree(path)
