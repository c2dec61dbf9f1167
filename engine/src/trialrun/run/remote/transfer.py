"""Sending files, folders and links over a link, and putting them in place at its other end."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import IO

from trialrun.base.calling import blocking
from trialrun.run.remote.link import CHUNK_BYTES, Link, Message
from trialrun.stages.workspace import files

Copy = Callable[[IO[bytes], IO[bytes]], object]


def walk(top: str, skip: Container[str] = ()) -> Iterator[str]:
    """`top` and all below it, parents first. Links are not followed."""
    waiting = [top]
    while waiting:
        yield (path := waiting.pop())
        if files.is_folder(path):
            inside = (os.path.join(path, name) for name in os.listdir(path))
            waiting += [one for one in inside if one not in skip]


async def send(
    link: Link,
    trial: int,
    path: str,
    name: str,
    *,
    target: str | None = None,
    content: bytes | None = None,
) -> None:
    """Send the one entry at `path`, as `name`. `target` or `content` replaces its own."""
    await link.make_room()
    status = os.lstat(path)
    if stat.S_ISREG(status.st_mode):
        with open(files.open_regular(path), "rb") if content is None else BytesIO(content) as file:
            link.post("begin", trial)
            while chunk := file.read(CHUNK_BYTES):
                link.post("chunk", trial, body=chunk)
                await link.make_room()
    elif stat.S_ISLNK(status.st_mode):
        target = target or os.readlink(path)
    elif not stat.S_ISDIR(status.st_mode):
        return  # Staging leaves out sockets and devices too.
    link.post("entry", trial, name, status.st_mode, status.st_mtime_ns, target)


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    mode: int
    modified_ns: int
    target: str | None
    content: IO[bytes] | None

    async def save(self, root: Path, name: str, copy: Copy = shutil.copyfileobj) -> None:
        """Put it at `name` below `root`, and never anywhere else: no link is followed."""
        if self.content and self.content.seek(0, os.SEEK_END) > CHUNK_BYTES:
            await blocking(self._save, root, name, copy)
        else:
            self._save(root, name, copy)

    def read(self) -> bytes:
        assert self.content
        with self.content:
            self.content.seek(0)
            return self.content.read()

    def _save(self, root: Path, name: str, copy: Copy) -> None:
        parts, path = [part for part in name.split("/") if part not in ("", ".")], root
        if ".." in parts or not (parts or stat.S_ISDIR(self.mode)):
            raise OSError(f'"{name}" is not a path inside it')
        for part in parts if stat.S_ISDIR(self.mode) else parts[:-1]:
            if not files.is_folder(path := path / part):
                files.remove(path)
                path.mkdir()
        if stat.S_ISDIR(self.mode):
            path.chmod(self.mode & 0o777 | 0o700)
            return
        files.remove(path := path / parts[-1])
        if self.target is not None:
            path.symlink_to(self.target)
        elif self.content:
            with self.content, path.open("xb") as file:
                self.content.seek(0)
                copy(self.content, file)
            path.chmod(self.mode & 0o777 | 0o400)
            os.utime(path, ns=(self.modified_ns, self.modified_ns))


class Inbox:
    """Joins the chunks of files. Each trial has at most one on its way."""

    KINDS = ("begin", "chunk", "entry")

    def __init__(self) -> None:
        self._partial: dict[int, IO[bytes]] = {}

    def take(self, message: Message) -> Entry | None:
        if message.kind == "begin":
            self._partial[message.trial] = tempfile.SpooledTemporaryFile(CHUNK_BYTES)  # noqa: SIM115
        elif message.kind == "chunk":
            self._partial[message.trial].write(message.body)
        else:
            name, mode, modified_ns, target = message.values
            return Entry(name, mode, modified_ns, target, self._partial.pop(message.trial, None))
        return None
