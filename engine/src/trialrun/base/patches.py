"""Splitting a unified diff into files and numbered lines."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")


class PatchLine(NamedTuple):
    kind: Literal["hunk", "add", "del", "same", "note"]
    old: int | None
    new: int | None
    text: str


@dataclass(slots=True)
class PatchFile:
    path: str
    change: str = "modified"
    added: int = 0
    removed: int = 0
    lines: list[PatchLine] = field(default_factory=list)
    renamed_from: str | None = None
    is_named: bool = True

    def note(self, text: str) -> None:
        self.lines.append(PatchLine("note", None, None, text))


def _unquoted(text: str) -> str:
    """Git quotes an unusual name and writes its bytes as escapes."""
    text = text.partition("\t")[0].rstrip("\r")
    if not text.startswith('"'):
        return text
    escaped = codecs.decode(text.strip('"').encode(), "unicode_escape", "replace")
    return escaped.encode("latin-1", "replace").decode(errors="replace")


def parse_patch(patch: str) -> Iterator[PatchFile]:
    file: PatchFile | None = None
    old = new = old_left = new_left = 0
    in_header = False
    for line in patch.removesuffix("\n").split("\n") if patch else ():
        # Counting a hunk's lines keeps content such as "--- a/x" from passing as a header.
        if file and (old_left > 0 or new_left > 0) and line[:1] in ("+", "-", " ", ""):
            left, right = line[:1] != "+", line[:1] != "-"
            kind: Literal["add", "del", "same"] = (
                "same" if left == right else "del" if left else "add"
            )
            file.lines.append(
                PatchLine(kind, old if left else None, new if right else None, line[1:])
            )
            old, new, old_left, new_left = (
                old + left,
                new + right,
                old_left - left,
                new_left - right,
            )
            file.added += kind == "add"
            file.removed += kind == "del"
        elif line.startswith("diff --git ") or (line.startswith("--- ") and not in_header):
            if file:
                yield file
            names = line.removeprefix("diff --git ")
            name = names[len(names) // 2 + 1 :] if names != line else line[4:]
            file = PatchFile(re.sub("^[ab]/", "", _unquoted(name)))
            in_header, old_left, new_left = True, 0, 0
        elif file is None:
            file = PatchFile("(not a unified diff)", is_named=False)
            file.note(line)
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            file.lines.append(PatchLine("hunk", None, None, line))
            in_header = False
        elif in_header:
            _read_header(file, line)
        else:
            file.note(line)
    if file:
        yield file


def _read_header(file: PatchFile, line: str) -> None:
    if line.startswith(("new file mode", "--- /dev/null")):
        file.change = "added"
    elif line.startswith(("deleted file mode", "+++ /dev/null")):
        file.change = "deleted"
    elif line.startswith("+++ "):
        file.path = _unquoted(line[4:]).removeprefix("b/")
    elif line.startswith("rename to "):
        file.path, file.change = _unquoted(line.removeprefix("rename to ")), "renamed"
    elif line.startswith(("rename from ", "old mode ", "new mode ")):
        file.note(line)
        if line.startswith("rename from "):
            file.renamed_from = _unquoted(line.removeprefix("rename from "))
    elif line.startswith(("GIT binary patch", "Binary files ")):
        file.note("binary file")
