"""Styled lines. Text and style are kept apart, so no text is ever read as markup."""

import re
import textwrap
from collections.abc import Iterator
from unicodedata import combining, east_asian_width

Span = tuple[str, str]
"""Text, and a rich style."""
Line = list[Span]

GOOD, BAD, WARN, DIM, BOLD = "green", "red", "yellow", "dim", "bold"
_LABEL_WIDTH = 12
_ROWS_PER_LINE = 3
_RULE = re.compile(r"([-=_*~#─━])\1{24,}")


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


def fit(text: str, width: int) -> str:
    """Pad to the width, or cut the middle, since long names tend to differ at an end."""
    keep = width - 1
    cut = text
    while width_of(cut) > width and keep > 1:
        cut = f"{text[: keep - keep // 2]}…{text[-(keep // 2) :]}"
        keep -= 1
    return cut + " " * (width - width_of(cut))


def wrap(text: str, width: int) -> list[str]:
    return [
        part
        for line in text.split("\n")
        for part in textwrap.wrap(line, max(width, 20), break_on_hyphens=False) or [""]
    ]


def row(label: str, *spans: Span) -> Line:
    """The bar also keeps an agent's text from starting a line, where CI would obey a `::`."""
    return [(f"{label:>{_LABEL_WIDTH}} │ ", DIM), *spans]


def rows(label: str, text: str, width: int, limit: int | None = None) -> Iterator[Line]:
    """Wrapped text beside a label. Past `limit` lines, long lines and then the middle are cut."""
    width -= _LABEL_WIDTH + 3
    if limit and "\n" in text:
        # Test runners draw rules across the screen, which would crowd out what they say.
        text = _RULE.sub(r"\1" * 12, text)
    lines = [wrap(line, width) for line in text.split("\n")]
    if limit and len(lines) > 1 and sum(map(len, lines)) > limit:
        for line in lines:
            if len(line) > _ROWS_PER_LINE:
                line[_ROWS_PER_LINE - 1 :] = [line[_ROWS_PER_LINE - 1][: width - 1] + "…"]
    parts = [(part, "") for line in lines for part in line]
    if limit and len(parts) > limit + 1:
        parts[limit // 3 : limit // 3 - limit] = [("[…]", DIM)]
    for index, part in enumerate(parts):
        yield row("" if index else label, part)
