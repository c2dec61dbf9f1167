"""Git as a plain diff tool.

It only ever sees copies of regular files, through an empty repository of ours. So no config,
hook or attribute that an agent planted has any effect.
"""

import hashlib
import os
import re
import stat
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from trialrun.base import posix
from trialrun.stages.workspace import files
from trialrun_core import TrialrunError

_TIMEOUT_SECONDS = 300
# With --no-index, git names an added file b/… twice and a removed one a/… twice.
_HEADER = re.compile(rb'^diff --git ("?)[ab]/(.*) \1[ab]/\2$', re.MULTILINE)
_SHA256 = "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"

Content = tuple[int, bytes]
"""A file's mode, and its bytes or a link's target."""


class GitFailed(TrialrunError):
    pass


class Differ:
    def __init__(self, temp_dir: Path) -> None:
        self._temp_dir = temp_dir
        self._repository = temp_dir / "git"
        self._lock = threading.Lock()

    def ignored(
        self, rules: Mapping[str, bytes], paths: Iterable[str], folders: Iterable[str] = ()
    ) -> set[str]:
        """The paths that these .gitignore files match. `folders` says which are folders."""
        # "./" stops a name that starts with ":" from being read as pathspec magic.
        listed = b"".join(b"./%b\0" % os.fsencode(path) for path in paths)
        if not rules or not listed:
            return set()
        with self._folder() as folder:
            for path, text in rules.items():
                _write(f"{folder}/{path}", (0o100644, text))
            for path in folders:
                with suppress(OSError):  # A file of rules has that name.
                    os.makedirs(f"{folder}/{path}", exist_ok=True)
            check = (f"--work-tree={folder}", "check-ignore", "--no-index", "--stdin", "-z")
            found = self._git(check, folder, listed)
        return {os.fsdecode(path[2:]) for path in found.split(b"\0") if path}

    def tracked(self, index_files: Mapping[str, bytes], *options: str) -> list[str]:
        """The paths in a repository's index, from copies of it and of its shared parts."""
        if not index_files:
            return []
        with self._folder() as folder:
            for name, data in index_files.items():
                _write(f"{folder}/{name}", (0o100644, data))
            # An index does not name its hash, but all of it fits only one.
            index = index_files["index"]
            is_sha256 = hashlib.sha256(index[:-32]).digest() == index[-32:]
            _make_repository(Path(folder), _SHA256 if is_sha256 else "")
            listing = f"--git-dir={folder}", "ls-files", "-z", *options
            found = self._git(listing, folder, may_differ=False)
        return os.fsdecode(found).split("\0")[:-1]

    def diff(
        self, changes: Iterable[tuple[str, Content | None, Content | None]], binary: bool
    ) -> bytes:
        with self._folder() as folder:
            os.mkdir(f"{folder}/a")
            os.mkdir(f"{folder}/b")
            for path, old, new in changes:
                for side, content in (("a", old), ("b", new)):
                    if content:
                        _write(f"{folder}/{side}/{path}", content)
            options = ["--no-index", "--no-prefix", "--no-renames", *(["--binary"] * binary)]
            patch = self._git(("diff", *options, "a", "b"), folder)
        return _HEADER.sub(rb"diff --git \1a/\2 \1b/\2", patch)

    def apply(self, patch: bytes, workspace: Path) -> None:
        """Raises `GitFailed` unless all of it applies."""
        command = (f"--work-tree={workspace}", "apply", "--whitespace=nowarn", "-")
        self._git(command, str(workspace), patch, may_differ=False)

    @contextmanager
    def _folder(self) -> Iterator[str]:
        folder = tempfile.mkdtemp(prefix="diff-", dir=self._temp_dir)
        try:
            yield folder
        finally:
            files.remove(folder)

    def _git(
        self, arguments: tuple[str, ...], cwd: str, stdin: bytes = b"", may_differ: bool = True
    ) -> bytes:
        with self._lock:
            if not self._repository.exists():
                _make_repository(self._repository)
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_DIR": str(self._repository),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
        }
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        try:
            with posix.tagging(posix.HELPER):
                git = subprocess.Popen(
                    ["git", *arguments], cwd=cwd, env=env, **pipes, **posix.DETACHED
                )
            with git:
                try:
                    output, said = git.communicate(stdin, _TIMEOUT_SECONDS)
                finally:
                    git.kill()
        except (FileNotFoundError, subprocess.TimeoutExpired) as error:
            raise GitFailed(f"git is needed for patches, and did not run: {error}") from None
        # Exit code 1 is an answer from diff and check-ignore, unless it comes with an error.
        if git.returncode and not (may_differ and git.returncode == 1 and b"error:" not in said):
            why = said.decode(errors="replace").strip()[-2000:]
            raise GitFailed(why or f"git exited with {git.returncode}")
        return bytes(output)


def _make_repository(folder: Path, settings: str = "") -> None:
    for name in ("objects", "refs", "info"):
        (folder / name).mkdir(parents=True)
    (folder / "HEAD").write_text("ref: refs/heads/main\n")
    (folder / "config").write_text(f"[core]\nquotepath = false\n{settings}")
    (folder / "info/attributes").write_text("* !diff -text -filter -ident -working-tree-encoding\n")


def _write(path: str, content: Content) -> None:
    mode, data = content
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if stat.S_ISLNK(mode):
        os.symlink(data, path)
    else:
        with open(path, "wb") as file:
            file.write(data)
            if mode & 0o100:
                os.chmod(file.fileno(), 0o755)
