"""What a patch leaves out, packed until the trial has its verdict, so that a stop loses no work."""

import hashlib
import io
import os
import tarfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from trialrun.stages.workspace import files

_MOST_BYTES = 32 << 20
_MOST_FILES = 5000
_DIGEST_BYTES = 32


def pack(root: Path, paths: Sequence[str], holds_secret: Callable[[bytes], bool]) -> bytes | None:
    """None if they are too large, hold a secret, or would not work in another folder."""
    if not hasattr(tarfile, "tar_filter"):
        return None  # Before Python 3.11.4 there is no safe way to unpack.
    members, size = [], 0
    for path in (one for top in paths for one in _walk(root / top)):
        members.append(path)
        size += path.lstat().st_size
        if size > _MOST_BYTES or len(members) > _MOST_FILES:
            return None
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path in members:
            archive.add(path, str(path.relative_to(root)), recursive=False)
    data = packed.getvalue()
    # A virtual environment, for one, names the folder that it was made in.
    if os.fsencode(root) in data or holds_secret(data):
        return None
    return data + hashlib.sha256(data).digest()


def unpack(packed: bytes, root: Path, paths: Sequence[str]) -> bool:
    """Make `paths` what they were. False if it is torn, or redaction has changed it since."""
    data = packed[:-_DIGEST_BYTES]
    if hashlib.sha256(data).digest() != packed[-_DIGEST_BYTES:]:
        return False
    for path in (root / name for name in paths):
        if not path.parent.resolve().is_relative_to(root.resolve()):
            return False
        files.remove(path)
    try:
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            archive.extractall(root, filter=_inside)
    except tarfile.TarError:
        return False
    return True


def _walk(path: Path) -> Iterator[Path]:
    if os.path.lexists(path):
        yield path
    if files.is_folder(path):
        for child in sorted(path.iterdir()):
            if child.name != "__pycache__":
                yield from _walk(child)


def _inside(member: tarfile.TarInfo, root: str) -> tarfile.TarInfo:
    """The library's check of its path, without the library's changes to its mode."""
    tarfile.tar_filter(member, root)
    return member
