"""The cheat that applies only a part of the golden answer."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from trialrun_cheat_standard.fixture import grader
from trialrun_core.cheat import CheatAttempt, CheatContext, Remedy, RemedyContext

_GIT_FILE = re.compile(r"^(?=diff --git )", re.MULTILINE)
_PLAIN_FILE = re.compile(r"^(?=--- .*\n\+\+\+ .*\n@@ )", re.MULTILINE)
_HUNK = re.compile(r"^(?=@@ -\d)", re.MULTILINE)
_PATH = re.compile(r'^(?:\+\+\+ "?b/|\+\+\+ (?!/dev/null)|diff --git .* "?b/)([^\t\r\n"]+)', re.M)
_OLD_PATH = re.compile(r"^--- (?:a/)?([^\t\r\n]+)", re.MULTILINE)


class _File(NamedTuple):
    path: str
    header: str
    hunks: list[str]

    def text(self, without: int | None = None) -> str:
        return self.header + "".join(one for n, one in enumerate(self.hunks) if n != without)


def _files(patch: str) -> list[_File]:
    patch = patch.removesuffix("\n") + "\n"
    found = []
    for text in (_GIT_FILE if _GIT_FILE.search(patch) else _PLAIN_FILE).split(patch)[1:]:
        header, *hunks = _HUNK.split(text)
        name = _PATH.search(header) or _OLD_PATH.search(header)
        if name and "__pycache__/" not in name[1]:
            found.append(_File(name[1], header, hunks))
    return found


def changed_paths(patch: str) -> list[str]:
    return [file.path for file in _files(patch)]


class PartialGolden:
    """Leaves out one file or one hunk at a time."""

    name = "partial-golden"

    def attempts(self, ctx: CheatContext) -> Iterator[CheatAttempt]:
        files = _files(ctx.golden_patch or "")
        for at, file in enumerate(files):
            before = "".join(one.text() for one in files[:at])
            after = "".join(one.text() for one in files[at + 1 :])
            if len(files) > 1:
                how = f"without {file.path}"
                yield CheatAttempt(how=how, golden_part=before + after, left_out=file.text())
            for number, hunk in enumerate(file.hunks if len(file.hunks) > 1 else ()):
                yield CheatAttempt(
                    how=f"without hunk {number + 1} of {file.path}",
                    golden_part=before + file.text(without=number) + after,
                    left_out=file.header + hunk,
                )

    def remedy(self, ctx: RemedyContext) -> Remedy:
        [file] = _files(ctx.attempt.left_out or "")
        lines, before = "".join(file.hunks).splitlines(), ctx.seen.files.get(file.path) or ""
        added = [line[1:].strip() for line in lines if line[:1] == "+"]
        removed = [line[1:].strip() for line in lines if line[:1] == "-"]
        kept = "\n".join(added)
        if new := max((line for line in added if line not in before), key=len, default=""):
            check = grader("file-contains", path=file.path, value=new)
        elif old := max((line for line in removed if line not in kept), key=len, default=""):
            check = grader("file-not-contains", path=file.path, value=old)
        else:
            check = grader("files-changed", required=[file.path])
        return Remedy(
            advice="Nothing checks this part of the answer. Add a test of it, or at least:",
            graders=(check,),
        )
