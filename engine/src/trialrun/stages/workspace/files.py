"""Copying and removing trees without following links. Reflinks are POSIX-only and live here."""

import contextlib
import fcntl
import os
import shutil
import stat
import sys
from collections.abc import Container
from pathlib import Path

_FICLONE = 0x40049409
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # A FIFO must not block us.
_no_reflink: set[tuple[int, int]] = set()


def open_regular(path: str | Path) -> int:
    """A descriptor for reading. Raises OSError for a link or anything else but a file."""
    descriptor = os.open(path, _READ)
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
        if not _reflink(reader.fileno(), writer.fileno(), status.st_dev):
            shutil.copyfileobj(reader, writer, 1 << 18)
        os.fchmod(writer.fileno(), status.st_mode & 0o777)
        os.utime(writer.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))


def _reflink(source: int, target: int, device: int) -> bool:
    devices = device, os.fstat(target).st_dev
    if sys.platform == "linux" and devices not in _no_reflink:
        try:
            fcntl.ioctl(target, _FICLONE, source)
        except OSError:
            _no_reflink.add(devices)
        else:
            return True
    return False


def overlay(source: str, target: str, skip: Container[str] = (), *, fresh: bool = False) -> None:
    """Copy a file, link or folder over `target`. Links, on either side, are not followed.

    `skip` holds source paths to leave out. `fresh` promises that there is no `target` yet.
    """
    mode = os.lstat(source).st_mode
    merging = not fresh and stat.S_ISDIR(mode) and is_folder(target)
    if not (fresh or merging):
        remove(target)
    if stat.S_ISDIR(mode):
        if not merging:
            os.mkdir(target, mode & 0o777 | 0o700)
        for name in os.listdir(source):
            if f"{source}/{name}" not in skip:
                overlay(f"{source}/{name}", f"{target}/{name}", skip, fresh=not merging)
    elif stat.S_ISLNK(mode):
        os.symlink(os.readlink(source), target)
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
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        import subprocess

        # These two cope with any depth, and change no link's target.
        subprocess.run(["chmod", "-R", "u+rwX", path], capture_output=True, check=False)
        subprocess.run(["rm", "-rf", path], capture_output=True, check=False)
        if os.path.lexists(path):
            raise OSError(f"cannot remove {path}") from None
