"""Saying why two texts that look the same are not. Matching itself stays exact."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter

__all__ = ["difference", "fold", "is_plain", "lookalike", "unfolded"]

_SPACE = re.compile("[\t\xa0\u1680\u2000-\u200a\u202f\u205f\u3000]")
# Colour codes, controls, and what Unicode calls ignorable by default.
_UNSEEN = re.compile(
    "\x1b\\[[0-9;]{0,20}m|[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5"
    "\u180b-\u180f\u200b-\u200f\u2028-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
_PLAIN = bytes([10, *range(32, 127)])
_CONTROL_NAMES = {"\t": "TAB", "\r": "CARRIAGE RETURN", "\x1b": "ESCAPE", "\0": "NULL"}
_MOST_NAMED = 6


def is_plain(text: str) -> bool:
    """Whether it is sure to be what it looks like."""
    return text.isascii() and not text.encode().translate(None, _PLAIN)


def fold(text: str) -> str:
    """The text as it looks: in NFC, with plain spaces, and without what does not show."""
    if is_plain(text):
        return text
    return unicodedata.normalize("NFC", _SPACE.sub(" ", _UNSEEN.sub("", text)))


def unfolded(text: str, folded: str, start: int, end: int) -> str:
    """The part of `text` that became `folded[start:end]`, with what is unseen at its edges."""
    # Folding keeps the lines, which narrows the search.
    first, last = folded.count("\n", 0, start), folded.count("\n", 0, end)
    lines = "\n".join(text.split("\n", last + 1)[first : last + 1])
    offset, places = folded.rfind("\n", 0, start) + 1, range(len(lines) + 1)

    def size(place: int) -> int:
        return offset + len(fold(lines[:place]))

    return lines[bisect_left(places, start, key=size) : bisect_right(places, end, key=size) - 1]


def difference(wanted: str, found: str) -> str:
    """A sentence that names the code points. It quotes neither text, which may hold a secret."""
    theirs, ours = (Counter(c for c in text if not is_plain(c)) for text in (found, wanted))
    if theirs != ours:  # Otherwise it is their order that differs.
        theirs, ours = theirs - ours, ours - theirs
    sides = [
        f"the {side} has {_named(list(letters))}"
        for side, letters in (("text found", theirs), ("text wanted", ours))
        if letters
    ]
    if unicodedata.normalize("NFC", wanted + found) == fold(wanted + found):
        return f"It would match in Unicode NFC: {', and '.join(sides)}."
    return f"It would match but for Unicode characters that do not show: {', and '.join(sides)}."


def lookalike(wanted: str, text: str, *, whole: bool = False) -> str:
    """For a text that lacks `wanted`: why it seems to have it, or else nothing."""
    if is_plain(wanted) and is_plain(text):
        return ""
    needle, folded = fold(wanted), fold(text)
    if whole:
        return difference(wanted, text) if needle == folded and wanted != text else ""
    at = folded.find(needle) if needle.strip() else -1
    return "" if at < 0 else difference(wanted, unfolded(text, folded, at, at + len(needle)))


def _named(letters: list[str]) -> str:
    names = (
        f"U+{ord(c):04X} {unicodedata.name(c, _CONTROL_NAMES.get(c, ''))}".rstrip()
        for c in letters[:_MOST_NAMED]
    )
    return ", ".join(names) + (" and more" if len(letters) > _MOST_NAMED else "")
