"""Writing the files of a run folder so that a kill cannot damage them."""

import os
import time
from pathlib import Path

from trialrun.base.text import timestamp
from trialrun.record.errors import writing
from trialrun_core import Location


def replace_file(path: Path, data: bytes) -> None:
    """Readers see the old content or the new, whenever we are killed."""
    draft = path.with_name(f".{path.name}.new")
    with writing(path):
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def new_run_dir(root: Path) -> Path:
    """Named for this moment. Making it claims it, so two runs never share one."""
    with writing(root):
        root.mkdir(parents=True, exist_ok=True)
        while True:
            path = root / timestamp().replace(":", "-").replace(".", "-")
            try:
                path.mkdir()
            except FileExistsError:
                time.sleep(0.001)
            else:
                return path


class LinesFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with writing(path):
            path.parent.mkdir(exist_ok=True)
            self.descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            with path.open("rb") as file:
                self._lines = sum(1 for _ in file)
                self._size = file.tell()

    def append(self, line: bytes) -> Location:
        with writing(self.path):
            try:
                rest = memoryview(line)
                while rest:
                    rest = rest[os.write(self.descriptor, rest) :]
            except OSError:
                os.ftruncate(self.descriptor, self._size)  # Leave no half line.
                raise
        self._lines, self._size = self._lines + 1, self._size + len(line)
        return Location(file=str(self.path), line=self._lines)

    def sync(self) -> None:
        """A written line outlives our process at once, and the machine after this."""
        with writing(self.path):
            os.fsync(self.descriptor)

    def close(self) -> None:
        os.close(self.descriptor)
