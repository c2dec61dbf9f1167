"""The task's folder, beyond which its containers get no file of this machine."""

import hashlib
import os
import posixpath
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from trialrun_backend_docker.stacks.model import Checker, Refusal

_OUTSIDE = "outside-paths"


class TaskFiles:
    def __init__(self, root: Path, answers: Collection[Path], checker: Checker) -> None:
        self.root = Path(os.path.realpath(root))
        self._answers, self._checker = answers, checker

    def find(self, path: Path | str) -> Path:
        """Its real path. It need not exist."""
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self.root):
            where = "is" if str(real) == os.path.normpath(path) else f"leads to {real}, which is"
            self._checker.need(_OUTSIDE, f"{self.name(path)} {where} outside the task's folder")
        return real

    def file(self, path: Path | str) -> Path:
        if not os.path.isfile(real := self.find(path)):
            raise Refusal(f"there is no file {self.name(path)}")
        return real

    def text(self, path: Path | str) -> str:
        try:
            return self.file(path).read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise Refusal(f"cannot read {self.name(path)} as UTF-8 text: {error}") from None

    def context(self, path: Path | str) -> Path:
        if not os.path.isdir(real := self.find(path)):
            raise Refusal(f"there is no folder {self.name(path)}")
        self.find(real / ".dockerignore")
        self._check_links(real, ignored_in(real))
        return real

    def mounted(self, path: Path | str) -> Path:
        real = self.find(path)
        if real.is_relative_to(self.root):
            for answer in sorted(self._answers):
                if answer.is_relative_to(real) or real.is_relative_to(answer):
                    raise Refusal(
                        f"{self.name(path)} would show the agent {self.name(answer)}, which is "
                        "for grading; mount something else"
                    )
            self._check_links(real)
        return real

    def name(self, path: Path | str) -> str:
        path = Path(os.path.normpath(path))
        return str(path.relative_to(self.root.parent) if path.is_relative_to(self.root) else path)

    def _check_links(self, top: Path, ignored: Collection[str] = ()) -> None:
        for path in filter(os.path.islink, _walk(top, ignored)):
            self.find(path)


def ignored_in(context: Path) -> set[str]:
    """Some of what a build surely leaves out: the plain paths in `.dockerignore`."""
    file = context / ".dockerignore"
    rivals = (one for one in context.glob("?*.*ignore") if one.suffix == ".dockerignore")
    if not os.path.isfile(file) or any(rivals) or (context / ".containerignore").exists():
        return set()
    lines = [line.strip() for line in file.read_text("utf-8-sig", "replace").splitlines()]
    if any(line.startswith("!") for line in lines):
        return set()
    plain = (line for line in lines if not set(line) & set("#*?[\\"))
    return {posixpath.normpath(line).lstrip("/") for line in plain}


def digest(top: Path, ignored: Collection[str] = ()) -> str:
    """Of the names, modes and contents in a file or folder."""
    total = hashlib.sha256()
    for path in [top, *_walk(top, ignored)] if top.exists() else ():
        mode, content = path.lstat().st_mode, ""
        if stat.S_ISLNK(mode):
            content = os.readlink(path)
        elif stat.S_ISREG(mode):
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
        total.update(ascii((str(path.relative_to(top)), mode, content)).encode())
    return total.hexdigest()


def _walk(top: Path, ignored: Collection[str]) -> Iterator[Path]:
    for parent, folders, files in os.walk(top):
        place = Path(parent).relative_to(top)
        folders[:] = sorted(name for name in folders if str(place / name) not in ignored)
        kept = sorted(name for name in files if str(place / name) not in ignored)
        yield from (Path(parent, name) for name in (*folders, *kept))
