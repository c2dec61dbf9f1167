"""A trial's volumes. What it may write of the task's folder is a copy of its own."""

import asyncio
import csv
import io
import os
import shutil
import tarfile
import tempfile
from pathlib import Path
from typing import IO

from trialrun_backend_docker.engine import call
from trialrun_backend_docker.stacks.guard import Guard
from trialrun_backend_docker.stacks.model import Layout, Volume


class Mounts:
    """Two sources never share a copy, even if one lies in the other.

    Otherwise a container could turn the inner one into a link, for the engine to follow here.
    """

    def __init__(self, layout: Layout, guard: Guard, program: str) -> None:
        self._layout, self._guard, self._program = layout, guard, program
        used = [one for service in layout.services.values() for one in service.volumes]
        written = {one.source for one in used if not one.read_only}
        self._files: dict[tuple[str, str], Path] = {}
        self._volumes: dict[tuple[str, str], str] = {}
        for number, (kind, source) in enumerate(
            dict.fromkeys((one.kind, one.source) for one in used)
        ):
            is_copy = kind == "own" and (source in written or not os.path.exists(source))
            if kind == "text" or (is_copy and os.path.isfile(source)):
                self._files[kind, source] = guard.folder / f"file-{number}"
            elif is_copy or kind in ("named", "folder"):
                self._volumes[kind, source] = f"{guard.name}-{number}"

    @property
    def has_volumes(self) -> bool:
        return bool(self._volumes)

    async def create(self, image: str) -> None:
        for (kind, source), path in self._files.items():
            if kind == "text":
                path.write_bytes(os.fsencode(source))
                path.chmod(0o444)
            else:
                await asyncio.to_thread(shutil.copy, source, path)
        filled = {}
        for (kind, source), name in self._volumes.items():
            options = self._layout.volumes[source] if kind == "named" else ()
            await self._guard.create("volume", *options, name)
            if kind != "named":
                filled[name] = source if kind == "own" and os.path.exists(source) else None
        if not filled:
            return
        # The engine copies only into a container, but that need never start.
        holder, mounts = f"{self._guard.name}.files", (f"--volume={one}:/{one}" for one in filled)
        await self._guard.create(
            "container", f"--name={holder}", "--network=none", *mounts, image, "-"
        )
        with tempfile.TemporaryFile() as archive:
            await asyncio.to_thread(_pack, filled, archive)
            await call(self._program, "cp", "-", f"{holder}:/", stdin=archive, seconds=3600)

    def option(self, volume: Volume) -> str:
        key = volume.kind, volume.source
        if volume.kind == "anonymous":
            return f"--volume={volume.target}"
        if key in self._volumes or volume.kind == "external":
            is_copy = volume.kind in ("own", "folder")
            modes = ["ro" if volume.read_only else "rw"] + ["nocopy"] * (
                is_copy or volume.starts_empty
            )
            name = self._volumes.get(key, volume.source)
            return f"--volume={name}:{volume.target}:{','.join(modes)}"
        return bind_option(self._files.get(key, volume.source), volume.target, volume.read_only)


def bind_option(source: Path | str, target: Path | str, read_only: bool) -> str:
    text = io.StringIO()
    fields = ["type=bind", f"source={source}", f"target={target}"] + ["readonly"] * read_only
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="").writerow(fields)
    return f"--mount={text.getvalue()}"


def _pack(folders: dict[str, str | None], archive: IO[bytes]) -> None:
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, source in folders.items():
            if source:
                tar.add(source, name, filter=lambda member: None if member.isdev() else member)
            else:
                empty = tarfile.TarInfo(name)
                empty.type, empty.mode = tarfile.DIRTYPE, 0o777
                tar.addfile(empty)
    archive.seek(0)
