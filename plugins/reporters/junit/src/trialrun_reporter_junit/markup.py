"""XML as text. A suite is streamed from pieces, which a tree builder cannot do."""

import re
from collections.abc import Iterable
from html import escape

from trialrun_reporting.text import cut_middle

Value = str | bool | int | float | None

_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# libxml2, behind many CI readers, refuses a node of more than 10 MB.
_TEXT_LIMIT = 1_000_000
_ATTRIBUTE_LIMIT = 50_000


def number(value: float) -> str:
    """As JavaScript prints it, with no `.0`."""
    return repr(value).removesuffix(".0")


def seconds(ms: float) -> str:
    return number(round(ms / 1000, 3))


def attribute(value: Value) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str):
        return number(value or 0)
    text = escape(cut_middle(value, _ATTRIBUTE_LIMIT))
    if text.isprintable():
        return text
    # A parser would turn these three into spaces.
    text = text.replace("\n", "&#10;").replace("\r", "&#13;").replace("\t", "&#9;")
    return _ILLEGAL.sub("\ufffd", text)


def cdata(text: str) -> str:
    legal = _ILLEGAL.sub("\ufffd", cut_middle(text, _TEXT_LIMIT))
    return f"<![CDATA[{legal.replace(']]>', ']]]]><![CDATA[>')}]]>"


def properties(pairs: Iterable[tuple[str, Value]], indent: int) -> str:
    """Names must be escaped already. A value of None is left out."""
    start = " " * indent + '<property name="'
    return "".join(
        [f'{start}{name}" value="{attribute(v)}"/>\n' for name, v in pairs if v is not None]
    )
