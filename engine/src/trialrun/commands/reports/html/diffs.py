"""Preparing a diff for its template."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from markupsafe import Markup

from trialrun.base.patches import PatchFile, PatchLine, parse_patch
from trialrun.commands.reports.html.highlight import highlight, language_of
from trialrun.commands.reports.html.nodes import Diff, FileNote

_MOST_LINES = 5_000
_MOST_LINES_A_FILE = 1_500
_MOST_COLOURED_LINES = 1_500
_CONTEXT = 3


@dataclass(slots=True)
class ShownFile:
    file: PatchFile
    id: str
    noted: bool
    notes: list[FileNote] = field(default_factory=list)
    """Those that are about none of its rows."""
    rows: list[tuple[PatchLine, Markup, list[FileNote]]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return " → ".join(filter(None, (self.file.renamed_from, self.file.path)))


def _row_of(note: FileNote, lines: list[PatchLine]) -> int | None:
    numbers = [one.old if note.removed else one.new for one in lines]
    return numbers.index(note.line) if note.line and note.line in numbers else None


def _excerpt(lines: list[PatchLine], room: int, noted: list[int]) -> Iterator[int | PatchLine]:
    """The first lines and those around a note, by their index, and a remark for each gap."""
    kept = {*range(room), *(n for at in noted for n in range(at - _CONTEXT, at + _CONTEXT + 1))}
    last = -1
    for index in [*sorted(n for n in kept if 0 <= n < len(lines)), len(lines)]:
        if gap := index - last - 1:
            text = f"{gap:,} more lines are not shown. The run folder has the whole patch."
            yield PatchLine("note", None, None, text)
        if index < len(lines):
            yield (last := index)


def shown_files(node: Diff, unique: Callable[[str], str]) -> list[ShownFile]:
    found, used = [], 0
    for file in parse_patch(node.patch):
        lines = [one for one in file.lines if one.text[:12] != "rename from " or one.kind != "note"]
        notes = [one for one in node.notes if one.file in (file.path, file.renamed_from)]
        id = unique("-".join(["file", *re.findall("[A-Za-z0-9]+", file.path)]) + "_").rstrip("_")
        shown = ShownFile(file, id, noted=bool(notes))
        at: dict[int, list[FileNote]] = {}
        for note in notes:
            row = _row_of(note, lines)
            (shown.notes if row is None else at.setdefault(row, [])).append(note)

        room = min(len(lines), _MOST_LINES_A_FILE, _MOST_LINES - used)
        rows = [
            (lines[one], at.get(one, [])) if isinstance(one, int) else (one, [])
            for one in _excerpt(lines, room, list(at))
        ]
        language = language_of(file.path) if used < _MOST_COLOURED_LINES else None
        code = "\n".join("" if one.kind in ("hunk", "note") else one.text for one, _ in rows)
        sources = zip(rows, highlight(code, language), strict=False)
        shown.rows = [(line, source, own) for (line, own), source in sources]
        used += room
        found.append(shown)
    return found
