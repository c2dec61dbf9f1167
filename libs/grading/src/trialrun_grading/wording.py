"""Results, default names and bounded excerpts."""

import string
from collections.abc import Mapping, Sequence
from typing import Any

from trialrun_core import GraderResult, Pointer

__all__ = [
    "around",
    "brief",
    "count",
    "head",
    "listing",
    "tail",
    "tally",
    "verdict",
]

_EXCERPT = 300
# Secrets are redacted by their whole value, so a cut must not leave half of one behind.
_TOKEN = string.ascii_letters + string.digits + "_-+/=."


def verdict(
    passed: bool,
    evidence: str,
    *,
    wanted: str,
    found: str,
    rests_on: Pointer | None = None,
    **more: Any,
) -> GraderResult:
    """A labelled result. `wanted`, `found` and `rests_on` are kept only if it failed."""
    more.setdefault("label", "correct" if passed else "incorrect")
    if not passed:
        more |= {"wanted": wanted, "found": found, "rests_on": rests_on}
    return GraderResult(passed=passed, evidence=evidence, **more)


def brief(value: str, limit: int = 20) -> str:
    """A config value as default names show it. Names with two values use a limit of 14."""
    value = " ".join(value.split())
    return value if len(value) <= limit else value[: limit - 1] + "…"


def _window(text: str, start: int, end: int, keep: tuple[int, int]) -> str:
    """`text[start:end]` less any split token at either edge, but never less than `keep`."""
    before, after = text[start : keep[0]], text[keep[1] : end]
    if start > 0:
        before = "…" + (before.lstrip(_TOKEN) if text[start - 1] in _TOKEN else before)
    if end < len(text):
        after = (after.rstrip(_TOKEN) if text[end] in _TOKEN else after) + "…"
    return before + text[keep[0] : keep[1]] + after


def head(text: str, limit: int = _EXCERPT) -> str:
    return _window(text, 0, limit, (0, 0))


def tail(text: str, limit: int = _EXCERPT) -> str:
    return _window(text, max(0, len(text) - limit), len(text), (len(text), len(text)))


def around(text: str, position: int) -> str:
    """The text at `position`, from the start of its line if that is near."""
    position = min(position + text.startswith("\n", position), len(text))
    line = text.rfind("\n", 0, position) + 1
    text, position = text[line : position + _EXCERPT], position - line
    at_token = len(text[:position].rstrip(_TOKEN))
    at = at_token if position - at_token <= 80 else position
    return _window(text, max(0, at - 80), position + _EXCERPT // 2, (at, at)).rstrip()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listing(items: Sequence[str], limit: int = 8, separator: str = ", ") -> str:
    shown = separator.join(head(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown}{separator}and {len(items) - limit:,} more"


def tally(counts: Mapping[str, int]) -> str:
    """`bash ×3, view`, most frequent first."""
    ranked = sorted(counts.items(), key=lambda pair: -pair[1])
    return listing([name if times == 1 else f"{name} ×{times:,}" for name, times in ranked])
