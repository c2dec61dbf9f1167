"""The kinds of value in a Compose file. Any may be written as text, to take a variable."""

import re
import shlex
from collections.abc import Collection
from typing import Any

from trialrun_backend_docker.stacks.model import Refusal

_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_NUMBER = r"[0-9]{1,18}(?:\.[0-9]{1,18})?"
_PART_OF_DURATION = re.compile(rf"({_NUMBER})([muµn]?s|h|m)")


def text(value: Any) -> str:
    if isinstance(value, list | dict | None):
        raise Refusal("it must be text or a number")
    if "\0" in str(value):
        raise Refusal("it must not hold a NUL character")
    return str(value).lower() if isinstance(value, bool) else str(value)


def matching(value: Any, pattern: str, what: str) -> str:
    if not re.fullmatch(pattern, found := text(value)):
        raise Refusal(f'"{found}" is not {what}')
    return found


def name(value: Any) -> str:
    return matching(value, r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}", "a valid name")


def variable(value: Any) -> str:
    return matching(value, r"[^=\s#*][^=\s*]*", "a variable's name")


def image(value: Any) -> str:
    # Podman would also take a path, after a prefix such as "dir:".
    pattern = r"(?!(docker-|oci-)?(archive|dir|oci|sif|tarball):)(\w[\w.-]*(:[0-9]+)?/)?\w[\w./-]*"
    return matching(value, rf"{pattern}(:\w[\w.-]*)?(@\w+:\w+)?", "an image's name")


def target(value: Any) -> str:
    return matching(value, r"/[^:\n]*", "an absolute path without a colon")


def flag(value: Any) -> bool:
    word = matching(value, "(?i)true|false|yes|no|on|off|y|n", "true or false")
    return word.lower() in ("true", "yes", "on", "y")


def number(value: Any) -> float:
    return float(matching(value, f"-1|{_NUMBER}", "a number"))


def size(value: Any) -> float:
    found = matching(value, rf"(?i){_NUMBER} ?([kmgt]i?)?b?", "a size such as 512m").lower()
    digits = found.rstrip("kmgtib ")
    return float(digits) * 1024.0 ** "bkmgt".index((found.removeprefix(digits).strip() or "b")[0])


def nanoseconds(value: Any) -> float:
    found = matching(value, f"0|({_PART_OF_DURATION.pattern})+", "a duration such as 1m30s")
    return 1e9 * sum(float(n) * _SECONDS[unit] for n, unit in _PART_OF_DURATION.findall(found))


def items(value: Any) -> list[Any]:
    """One item may stand for a list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def words(value: Any) -> list[str]:
    try:
        return list(map(text, value)) if isinstance(value, list) else shlex.split(text(value))
    except ValueError as error:
        raise Refusal(f"it cannot be split into words: {error}") from None


def table(value: Any, keys: Collection[str] | None = None) -> dict[str, Any]:
    """With `keys`, it may have only those, and the `x-` keys that Compose ignores."""
    if not isinstance(value, dict | None):
        raise Refusal("it must be a map")
    if keys is None:
        return dict(value or {})
    found = {key: one for key, one in (value or {}).items() if not key.startswith("x-")}
    if unknown := sorted(found.keys() - keys):
        raise Refusal(f'the key "{unknown[0]}" is not supported; use only {", ".join(keys)}')
    return {key: one for key, one in found.items() if one is not None}


def pairs(value: Any) -> dict[str, Any]:
    """A map, or a list of `name=value`. A name without a value has None."""
    if not isinstance(value, list):
        return table(value)
    split = (text(one).partition("=") for one in value)
    return {key: rest if equals else None for key, equals, rest in split}
