"""Writing a report without holding it in memory, and without leaving half of one."""

import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile

Extent = tuple[int, int]


class Spool:
    """Text that waits on disk until the run ends. The file has no name, so a kill leaves none."""

    def __init__(self, folder: Path) -> None:
        # In the run folder, since the system's temporary folder may be held in memory.
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        self._size = 0

    def add(self, text: str) -> Extent:
        start = self._size
        self._size += self._file.write(text.encode())
        return start, self._size - start

    def read(self, extent: Extent) -> str:
        self._file.flush()
        return os.pread(self._file.fileno(), extent[1], extent[0]).decode()

    def close(self) -> None:
        self._file.close()


def write_atomically(path: Path, parts: Iterable[str]) -> None:
    draft = path.with_name(f".{path.name}.tmp")
    try:
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(parts)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
