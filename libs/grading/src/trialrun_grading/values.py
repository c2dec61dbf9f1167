"""Config value types, and JSON written as JavaScript writes it, which spec regexes expect."""

import json
import math
from typing import Annotated, Any

from pydantic import AfterValidator, Discriminator, Field

from trialrun_core import Pattern

__all__ = ["BY_SHAPE", "Filled", "FilledPattern", "as_text", "compact_json"]


def _not_empty(pattern: Pattern) -> Pattern:
    if not pattern.source:
        raise ValueError("an empty regex matches everything; write the pattern to look for")
    return pattern


Filled = Annotated[str, Field(min_length=1)]
FilledPattern = Annotated[Pattern, AfterValidator(_not_empty)]

BY_SHAPE = Discriminator(lambda value: "list" if isinstance(value, list) else "string")
"""With these tags, pydantic reports a mistake once, and not for each member of a union."""

_encode = json.JSONEncoder(ensure_ascii=False).encode


def _number(value: float) -> str:
    if not math.isfinite(value):
        return "null"
    digits, _, exponent = repr(value + 0.0).partition("e")
    if not exponent:
        return digits.removesuffix(".0")
    power = int(exponent)
    if not -7 < power < 21:
        return f"{digits}e{power:+d}"
    sign, figures = "-" * (value < 0), digits.lstrip("-").replace(".", "")
    if power < 0:
        return f"{sign}0.{'0' * (-power - 1)}{figures}"
    return sign + figures.ljust(power + 1, "0")


def compact_json(value: Any, *, sort_keys: bool = False) -> str:
    """No spaces, no escaped letters, and `2` for 2.0."""
    if isinstance(value, dict):
        keys = sorted(value) if sort_keys else value
        pairs = [f"{_encode(key)}:{compact_json(value[key], sort_keys=sort_keys)}" for key in keys]
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ",".join([compact_json(item, sort_keys=sort_keys) for item in value]) + "]"
    return _number(value) if isinstance(value, float) else _encode(value)


def as_text(value: Any) -> str:
    """A string as it is, nothing for None, and anything else as JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else compact_json(value)
