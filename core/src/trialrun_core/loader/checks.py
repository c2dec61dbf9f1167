"""Checking a registered item against its kind, before it is used."""

import inspect
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel

from trialrun_core.errors import PluginError
from trialrun_core.loader.kinds import Kind


def argument_count(method: Callable[..., Any], arguments: tuple[str, ...]) -> int | None:
    """How many of the arguments to pass, or None if it cannot be called with them."""
    least = sum(not name.endswith("?") for name in arguments)
    signature = inspect.signature(method)
    for count in range(len(arguments), least - 1, -1):
        try:
            signature.bind(*arguments[:count])
        except TypeError:
            continue
        return count
    return None


def _spelled(name: str, arguments: tuple[str, ...]) -> str:
    return f"{name}({', '.join(argument.rstrip('?') for argument in arguments)})"


def _near_misses(kind: Kind, item: object) -> dict[str, str]:
    """Map each absent method to an attribute that looks like a typo of it."""
    known = {**kind.required, **kind.optional}
    misses = {}
    for own in dir(item):
        if not own.startswith("_") and own not in known and callable(getattr(item, own, None)):
            for wanted in get_close_matches(own.lower(), known, n=1, cutoff=0.85):
                if not hasattr(item, wanted):
                    misses[wanted] = own
    return misses


def check_item(kind: Kind, item: object) -> list[str]:
    """Raise `PluginError` if the item cannot serve as this kind. Return any warnings."""
    if isinstance(item, type):
        raise PluginError(f"register an instance, {item.__name__}(), and not the class")
    who = type(item).__name__
    name = getattr(item, "name", None)
    if kind.named and not (isinstance(name, str) and name.strip()):
        raise PluginError(f'{who} needs a name, such as name = "my-{kind.name}"')
    config = getattr(item, "Config", None)
    if config is not None and not (isinstance(config, type) and issubclass(config, BaseModel)):
        raise PluginError(f"{who}.Config must be a pydantic model class")

    misses = _near_misses(kind, item)
    for method, arguments in {**kind.required, **kind.optional}.items():
        found = getattr(item, method, None)
        if found is None and method in kind.required:
            hint = f'; rename "{misses[method]}"' if method in misses else ""
            raise PluginError(f"{who} lacks the method {_spelled(method, arguments)}{hint}")
        if found is not None and (not callable(found) or argument_count(found, arguments) is None):
            raise PluginError(f"{who}.{method} cannot be called as {_spelled(method, arguments)}")
    return [
        f'{who}.{own} is never called; did you mean "{wanted}"?' for wanted, own in misses.items()
    ]
