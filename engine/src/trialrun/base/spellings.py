"""The ways in which programs write a secret: escaped, URL-encoded, or as part of base64."""

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

LONGEST_LETTER = 40
"""The most bytes that one byte of a secret is looked for in."""

# Each level of JSON doubles the backslashes.
_BACKSLASH = r"(?:\\{1,8}|%5[Cc])"
_BREAK = rf"(?:\r?\n|(?:{_BACKSLASH}r)?{_BACKSLASH}n|%0[Aa])[ \t+-]{{0,80}}?"
_NAMED = {"\n": ["n"], "\r": ["r"], "\t": ["t"], "\b": ["b"], "\f": ["f"], "\xa0": ["_"]}
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
_OTHERWISE = {
    " ": (r"\+", "%2[Bb]", _BREAK),  # A form's field, or a folded line of YAML.
    "\n": (r"\r\n|(?:\r?\n){1,2}[ +-]{1,80}",),  # Indented in YAML, or in a patch.
    "'": ("''", rf"'{_BACKSLASH}''", "'\"'\"'"),  # YAML and SQL, then shells.
    '"': ('""',),
    "$": (r"\$\$",),
}
# No encoder escapes a letter or digit, but YAML lets its author, and lets a word go over two lines.
SPLIT_WORD = r"\\(?:(?:x|u00|U000000)(?:3[0-9]|[46][1-9a-fA-F]|[57][0-9aA])|(?<=\w\\)\r?\n)"


@dataclass(frozen=True)
class Spelling:
    """A text with any of its characters escaped in any usual way."""

    text: str
    is_base64: bool = False

    @cached_property
    def anchors(self) -> tuple[str, ...]:
        """One of these is in every match, but for a `SPLIT_WORD`. They are far quicker to find."""
        parts = [self.text]
        if self.is_base64:  # A line break may fall in either half, but lines are too long for both.
            half = min(len(self.text) // 2, 24)
            parts = [self.text[:half], self.text[half : 2 * half]]
        return tuple(max(re.split("[^A-Za-z0-9]", part), key=len) for part in parts)

    @cached_property
    def in_text(self) -> re.Pattern[str]:
        if self.is_base64:
            return re.compile(f"(?:{_BREAK})?".join(map(_base64_digit, self.text)))
        return re.compile(r"(?:\\\r?\n[ \t]{0,80})?".join(map(_letter, self.text)))

    @cached_property
    def in_bytes(self) -> re.Pattern[bytes]:
        return re.compile(self.in_text.pattern.encode())


def exact_forms(value: str) -> Iterator[str]:
    """The commonest spellings. Being known in advance, these can be put back for a re-grade."""
    yield value
    yield json.dumps(value)[1:-1]
    yield quote(value, safe="")
    # Whole groups of three bytes encode the same whatever follows them.
    yield base64.b64encode(value.encode()[: len(value.encode()) // 3 * 3]).decode()
    yield from _long_lines(value)
    yield from _base64_cores(value)


def spellings(value: str) -> Iterator[Spelling]:
    yield from map(Spelling, (value, *_long_lines(value)))
    yield from (Spelling(core, is_base64=True) for core in _base64_cores(value))


def _long_lines(value: str) -> Iterator[str]:
    """A patch puts a sign before each line of a key file."""
    return (line.strip() for line in value.splitlines() if len(line.strip()) >= 20)


def _base64_cores(value: str) -> Iterator[str]:
    """For each place in a group of three bytes, the digits that depend on the value alone."""
    for before in range(3):
        data = bytes(before) + value.encode()
        yield base64.b64encode(data).decode()[-(-before * 8 // 6) : len(data) * 8 // 6]


def _base64_digit(digit: str) -> str:
    url_safe = {"+": "-", "/": "_"}.get(digit)
    return f"(?:{url_safe}|{_letter(digit)})" if url_safe else digit


def _letter(letter: str) -> str:
    """No two of its ways match the same text, or a near miss would try every mix of them."""
    code, data = ord(letter), letter.encode()
    escapes = [f"x{code:02x}"] * (code < 256) + [f"u(?:{code:04x}|{code:08x})"]
    if letter.isascii() and letter.isalnum():
        return f"(?:{letter}|{_BACKSLASH}(?i:{'|'.join(escapes)}))"
    escapes += [rf"u\{{{code:x}\}}", _BACKSLASH.join(f"{byte:03o}" for byte in data)]
    if len(data) > 1:
        escapes.append(_BACKSLASH.join(f"x{byte:02x}" for byte in data))
    if code > 0xFFFF:
        halves = letter.encode("utf-16-be").hex(" ", 2).split()
        escapes.append(_BACKSLASH.join(f"u{half}" for half in halves))
    ways = [
        f"{_BACKSLASH}(?i:{'|'.join(escapes + _NAMED.get(letter, []))})",
        "(?:%5[Cc])?" + "".join(f"%(?:25)?(?i:{byte:02x})" for byte in data),
        f"&(?i:#0*{code}|#x0*{code:x}|{_ENTITIES.get(letter, '(?!)')});",
        *_OTHERWISE.get(letter, ()),
        r"\\{4}|\\{2}|\\" if letter == "\\" else rf"\\{{0,7}}{re.escape(letter)}",
    ]
    return f"(?:{'|'.join(ways)})"
