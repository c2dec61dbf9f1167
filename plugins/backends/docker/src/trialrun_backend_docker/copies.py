"""Copying files into and out of a running container, whose processes are not to be trusted."""

import asyncio
import os
import shlex
import shutil
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from subprocess import DEVNULL, PIPE
from typing import IO

from trialrun.backend import Mount
from trialrun_backend_docker.engine import Engine, call, last_words
from trialrun_core import SetupError

Owner = tuple[int, int]
ROOT: Owner = 0, 0
Entry = tuple[Path, PurePosixPath]
"""A file, link or folder here, and its place in the container."""

_SECONDS = 900
_LARGEST = 4 << 30
_ABSENT = ("no such container:path", "could not find the file", "no such file", "not a directory")
# `docker cp` would follow a link, perhaps to where a mount hides what it writes.
_CLEAR = """set -e
folder() { [ -d "$1" ] && [ ! -L "$1" ] || { rm -f "$1"; mkdir -p "$1"; chown $owner "$1"; }; }
file() { [ ! -d "$1" ] || rm -rf "$1"; }
"""


class Copies:
    def __init__(self, engine: Engine, container: str, present: Iterable[Path] = ()) -> None:
        """`present` are the paths that the container has mounted."""
        self._engine, self._container = engine, container
        self._present = set(present)
        self._sent: dict[Path, tuple[int, int] | None] = {}

    async def show(self, mounts: Sequence[Mount]) -> None:
        """A running container takes no more mounts, so it gets copies of what it lacks."""
        if new := [one for one in mounts if one.access == "read" and self._lacks(one.path)]:
            hidden = {one.path for one in mounts if one.access == "hide"} | self._present
            await self._send(
                (entry for one in new for entry in _tree(one.source, one.path, hidden)), ROOT
            )
            self._present |= {one.path for one in new}

    def made(self, folders: Iterable[Path]) -> None:
        self._sent |= dict.fromkeys(folders)

    def news_in(self, folders: Iterable[Path]) -> list[Entry]:
        """What has been written here, in folders that the container has only a copy of."""
        news = []
        for folder in filter(self._lacks, folders):
            for path, place in _tree(folder, folder):
                status = path.lstat()
                version = None if _is_folder(path) else (status.st_ctime_ns, status.st_size)
                if self._sent.get(path, ()) != version:
                    self._sent[path] = version
                    news.append((path, place))
        return news

    async def update(self, news: Sequence[Entry], owner: Owner) -> None:
        await self._send(news, owner)

    async def put(
        self, source: Path, dest: PurePosixPath, only: Sequence[str] | None, owner: Owner
    ) -> None:
        entries = await asyncio.to_thread(_chosen, source.resolve(strict=True), dest, only)
        lines = [f"owner={owner[0]}:{owner[1]}"]
        lines += [
            f"{'folder' if _is_folder(path) else 'file'} {shlex.quote(str(place))}"
            for path, place in entries
        ]
        with tempfile.TemporaryFile() as script:
            script.write(os.fsencode(_CLEAR + "\n".join(lines)))
            script.seek(0)
            options = "--interactive", "--user=0", "--workdir=/", self._container
            await call(self._engine.program, "exec", *options, "/bin/sh", stdin=script)
        # Folders that were there keep their owner and mode.
        if files := [entry for entry in entries if not _is_folder(entry[0])]:
            await self._send(files, owner)

    async def get(self, source: str, dest: Path) -> bool:
        with tempfile.TemporaryFile() as archive:
            if problem := await self._receive(source, archive):
                if any(words in problem.lower() for words in _ABSENT):
                    return False
                raise SetupError(f"cannot copy {source} out of the container: {problem}")
            return await asyncio.to_thread(_unpack, archive, dest)

    def _lacks(self, path: Path) -> bool:
        return self._present.isdisjoint((path, *path.parents))

    async def _send(self, entries: Iterable[Entry], owner: Owner) -> None:
        keep_owner = ["--archive=false"] if self._engine.is_podman else []
        with tempfile.TemporaryFile() as archive:
            await asyncio.to_thread(_pack, entries, owner, archive)
            argv = self._engine.program, "cp", *keep_owner, "-", f"{self._container}:/"
            await call(*argv, stdin=archive, seconds=_SECONDS)

    async def _receive(self, source: str, archive: IO[bytes]) -> str | None:
        """Returns what went wrong."""
        argv = self._engine.program, "cp", f"{self._container}:{source}", "-"
        client = await asyncio.create_subprocess_exec(
            *argv, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, cwd="/", start_new_session=True
        )
        assert client.stdout
        try:
            async with asyncio.timeout(_SECONDS):
                while chunk := await client.stdout.read(1 << 20):
                    if archive.write(chunk) and archive.tell() > _LARGEST:
                        return f"it is over {_LARGEST >> 30} GiB"
                _, said = await client.communicate()
        except TimeoutError:
            return f"it took over {_SECONDS}s"
        finally:
            if client.returncode is None:
                client.kill()
                await client.communicate()
        return (last_words(said) or "the engine failed") if client.returncode else None


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _tree(path: Path, place: os.PathLike[str], hidden: Iterable[Path] = ()) -> Iterator[Entry]:
    if Path(place) not in hidden:
        yield path, PurePosixPath(place)
        for child in sorted(path.iterdir()) if _is_folder(path) else ():
            yield from _tree(child, Path(place, child.name), hidden)


def _chosen(source: Path, dest: PurePosixPath, only: Sequence[str] | None) -> list[Entry]:
    if only is None:
        return list(_tree(source, dest))
    entries = {dest: source}
    for name in map(Path, only):
        entries |= {dest / folder: source / folder for folder in reversed(name.parents)}
        entries |= {place: path for path, place in _tree(source / name, dest / name)}
    return [(path, place) for place, path in entries.items()]


def _pack(entries: Iterable[Entry], owner: Owner, archive: IO[bytes]) -> None:
    def owned(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        (member.uid, member.gid), member.uname, member.gname = owner, "", ""
        if owner == ROOT:  # For whoever the user is there.
            member.mode |= 0o555 if member.mode & 0o100 else 0o444
        return None if member.isdev() else member

    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, place in entries:
            tar.add(path, str(place), recursive=False, filter=owned)
    archive.seek(0)


def _unpack(archive: IO[bytes], dest: Path) -> bool:
    """It makes no link, so none can lead a later member elsewhere. False if it made nothing."""
    archive.seek(0)
    made: dict[str, Path] = {}
    with tarfile.open(fileobj=archive, mode="r:") as tar:
        top = None
        for member in tar:
            parts = PurePosixPath("/", member.name).parts
            top = top or parts
            if ".." in parts or parts[: len(top)] != top:
                continue
            target = dest.joinpath(*parts[len(top) :])
            if member.isdir():
                target.mkdir(parents=True, exist_ok=True)
            elif member.isfile() or (member.islnk() and member.linkname in made):
                target.parent.mkdir(parents=True, exist_ok=True)
                target.unlink(missing_ok=True)
                _write(tar, member, target, made.get(member.linkname))
            else:
                continue
            made[member.name] = target
    return bool(made)


def _write(tar: tarfile.TarFile, member: tarfile.TarInfo, target: Path, same: Path | None) -> None:
    if same:
        os.link(same, target)
    elif content := tar.extractfile(member):
        with content, target.open("xb") as file:
            shutil.copyfileobj(content, file)
        target.chmod(member.mode & 0o755 | 0o600)
