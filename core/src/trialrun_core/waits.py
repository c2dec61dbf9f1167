"""How long a service asks its caller to wait, in each of the ways that services say it."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

_SECONDS = {"ms": 0.001, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?) ?(ms|h|m|s)"


def wait_asked(headers: Mapping[str, str], message: str) -> float | None:
    """In seconds. The headers' names are in lower case."""
    if (milliseconds := number(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    if (seconds := _from_now(headers.get("retry-after", ""))) is not None:
        return seconds
    if said := re.search(rf"(?:try again|retry) (?:in|after) ((?:{_PART} ?)+)", message, re.I):
        return _from_now(said[1].lower())
    # Every allowance has a reset time, but only one that has run out holds the caller up.
    resets = [
        _from_now(value)
        for name, value in headers.items()
        if "ratelimit" in name
        and "reset" in name
        and headers.get(name.replace("reset", "remaining")) == "0"
    ]
    return max((wait for wait in resets if wait is not None), default=None)


def number(text: Any) -> float | None:
    try:
        value = float(text)
    except (TypeError, ValueError):
        return None
    return value if 0 <= value < math.inf else None


def _from_now(text: str) -> float | None:
    """Seconds, a span such as 6m30s, a Unix time in seconds or milliseconds, or a date."""
    from email.utils import parsedate_to_datetime

    if (value := number(text)) is not None:
        return value if value < 1e9 else max(value / (1000 if value > 1e12 else 1) - time.time(), 0)
    if re.fullmatch(rf"(?:{_PART} ?)+", text):
        return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, text))
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            return max(parse(text).timestamp() - time.time(), 0)
    return None
