"""Markdown in which text stays text."""

import re
from collections.abc import Sequence

from trialrun_reporting.text import one_line

# Punctuation that starts markup, a link, a mention, an emoji or a formula on GitHub. An
# underscore inside a word starts none, and names are full of them.
_SPECIAL = re.compile(
    r"[\\`*\[\]<>|&~#@$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]", re.I
)
_LIST_NUMBER = re.compile(r"^[0-9]+(?=[.)](?: |$))")


def escape(text: str, limit: int = 200) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", one_line(text, limit))
    return _LIST_NUMBER.sub(r"\g<0>\\", escaped)


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}\n\n"


def table_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |\n"
