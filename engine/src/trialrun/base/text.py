"""Making any text safe to store, and short enough to show."""

import json
import re
import time
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

CUT_MARK = "[… trialrun cut "


def timestamp() -> str:
    """Now, as in the result files: `2026-01-02T03:04:05.678Z`."""
    second, milliseconds = divmod(time.time_ns() // 1_000_000, 1000)
    return f"{_to_the_second(second)}.{milliseconds:03}Z"


@lru_cache(maxsize=1)  # Each event and each grader is stamped.
def _to_the_second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


def storable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold."""
    return (
        text
        if text.isascii()
        else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )


def storable_value(value: Any) -> Any:
    """`storable` on every string in a JSON value."""
    if isinstance(value, dict):
        return {storable_value(key): storable_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable_value(item) for item in value]
    return storable(value) if isinstance(value, str) else value


def parse_json(data: bytes | str) -> Any:
    """Parse one document. Raises ValueError, also for nesting beyond 200 levels."""
    try:
        return from_json(data)
    except ValueError as error:
        # JavaScript writes half a surrogate pair when it cuts a string. That is still JSON.
        if "surrogate" not in str(error) and "hex escape" not in str(error):
            raise
    try:
        return from_json(storable(json.dumps(json.loads(data), ensure_ascii=False)))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def cut_mark(count: int, unit: str) -> str:
    return f"\n{CUT_MARK}{count:,} {unit} …]\n"


def cut_middle(text: str, limit: int) -> str:
    """Keep the start and the end, and say how much went."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return text[:half] + cut_mark(len(text) - 2 * half, "characters") + text[-half:]


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def printable(text: str) -> str:
    """Without the control codes that a terminal would act on."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", storable(text))
