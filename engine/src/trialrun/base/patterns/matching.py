"""The match itself. Run as a script, it serves searches on stdin until that closes.

It imports next to nothing of ours, so that the server starts quickly.
"""

import json
import re
import sys
from functools import lru_cache

import regress

from trialrun.base import posix

Found = tuple[int, list[str | None]]


# JavaScript matches UTF-16 units, so `.` takes half an emoji. The engine here matches code
# points and holds no surrogates, so each half becomes a stand-in from a private plane.
_STAND_IN = 0xF0000 - 0xD800
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_ESCAPE = re.compile(r"\\u(d[89a-f][0-9a-f]{2})|\\.", re.IGNORECASE)


def _to_units(text: str) -> str:
    def halves(found: re.Match[str]) -> str:
        high, low = divmod(ord(found[0]) - 0x10000, 0x400)
        return chr(_STAND_IN + 0xD800 + high) + chr(_STAND_IN + 0xDC00 + low)

    return text if text.isascii() else _ASTRAL.sub(halves, text)


def _from_units(data: bytes) -> str:
    text = data.decode()
    if text.isascii():
        return text
    units = _ASTRAL.sub(lambda found: chr(ord(found[0]) - _STAND_IN), text)
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@lru_cache(maxsize=1024)
def _compiled(source: str, flags: str) -> regress.Regex:
    def escaped(found: re.Match[str]) -> str:
        return chr(_STAND_IN + int(found[1], 16)) if found[1] else found[0]

    return regress.Regex(_ESCAPE.sub(escaped, _to_units(source)), flags)


def find(source: str, flags: str, text: str) -> Found | None:
    text = _to_units(text)
    match = _compiled(source, flags).find(text)
    if match is None:
        return None
    data = text.encode()  # Its ranges count bytes.
    spans = [match.group(index) for index in range(_group_count(source) + 1)]
    groups = [None if span is None else _from_units(data[span]) for span in spans]
    return len(_from_units(data[: match.range().start])), groups


@lru_cache(maxsize=1024)
def _group_count(source: str) -> int:
    bare = re.sub(r"\\.|\[(?:\\.|[^\]\\])*\]", "x", source, flags=re.DOTALL)
    return len(re.findall(r"\((?!\?)|\(\?<(?![=!])", bare))


def serve(seconds: float) -> None:
    # Nothing can interrupt a match, so the kernel ends us: on CPU time, which load cannot skew.
    for line in sys.stdin.buffer:
        posix.limit_cpu(seconds)
        found = find(*json.loads(line))
        posix.limit_cpu(0)
        print(json.dumps(found), flush=True)


if __name__ == "__main__":
    serve(float(sys.argv[1]))
