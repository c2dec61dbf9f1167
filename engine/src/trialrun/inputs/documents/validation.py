"""Validating data against a model, with pydantic's errors put in a spec author's words."""

import json
import re
import typing
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from trialrun.base.text import shorten
from trialrun.inputs.documents.document import Key
from trialrun.inputs.documents.site import Site

M = TypeVar("M", bound=BaseModel)
Path = tuple[Key, ...]
Problem = tuple[Path, ErrorDetails]

_EXPECTED = {
    "string_type": "a string",
    "int_type": "a whole number",
    "int_from_float": "a whole number",
    "int_parsing": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "a map",
    "model_type": "a map",
    "model_attributes_type": "a map",
}


def validate(
    model: type[M],
    data: Any,
    site: Site,
    code: str | Callable[[Path], str],
    *,
    closed: bool = False,
) -> M | None:
    """Report every problem at its place; None if there is no usable value.

    An unknown key is a warning, unless it looks like a typo or the model is `closed`.
    """
    try:
        open_ended = model.model_config.get("extra") == "allow"
        return model.model_validate(data, extra=None if open_ended else "forbid")
    except ValidationError as error:
        problems = _choose([(detail["loc"], detail) for detail in error.errors()], data, ())

    unknown = [path for path, detail in problems if detail["type"] == "extra_forbidden"]
    meant = set()
    for path in unknown:
        known = sorted(_known_keys(model, path[:-1]))
        near = near_miss(str(path[-1]), known)
        meant.add((*path[:-1], near))
        hint = f'did you mean "{near}"?' if near else f"the keys here are {', '.join(known)}"
        if closed or near:
            named = (code if isinstance(code, str) else code(path)) if closed else "unknown-key"
            site.at(*path).error(named, f'unknown key "{path[-1]}"', hint if known else None)
        else:
            site.at(*path).warn("unknown-key", f'unknown key "{path[-1]}" is ignored')

    by_path: dict[Path, list[ErrorDetails]] = defaultdict(list)
    for path, detail in problems:
        if detail["type"] != "extra_forbidden":
            by_path[path].append(detail)
    for path, details in by_path.items():
        if not (details[0]["type"] == "missing" and path in meant):
            site.at(*path).error(code if isinstance(code, str) else code(path), *_word(details))
    if by_path or closed:
        return None
    try:
        return model.model_validate(data, extra="ignore")
    except ValidationError as error:  # Checks on a whole model wait until its keys are right.
        for path, detail in _choose([(one["loc"], one) for one in error.errors()], data, ()):
            site.at(*path).error(code if isinstance(code, str) else code(path), *_word([detail]))
        return None


def near_miss(word: str, known: Iterable[str]) -> str | None:
    def squeeze(text: str) -> str:
        return re.sub(r"[-_ ]", "", text.lower())

    squeezed = {squeeze(key): key for key in known}
    swapped = [key for key in squeezed if sorted(key) == sorted(squeeze(word))]
    found = swapped or get_close_matches(squeeze(word), squeezed, n=1, cutoff=0.8)
    return squeezed[found[0]] if found else None


def _choose(problems: Sequence[Problem], data: Any, path: Path) -> list[Problem]:
    """Turn pydantic's locations into paths in the data.

    A location also names each member of a union that was tried. Only the member that the
    author evidently meant is kept.
    """
    chosen: list[Problem] = []
    children: dict[Key, list[Problem]] = defaultdict(list)
    members: dict[Key, list[Problem]] = defaultdict(list)
    for rest, detail in problems:
        if not rest or (len(rest) == 1 and detail["type"] == "missing"):
            chosen.append((path + rest, detail))
        else:
            inside = isinstance(rest[0], int) or (isinstance(data, dict) and rest[0] in data)
            (children if inside else members)[rest[0]].append((rest[1:], detail))
    for key, inner in children.items():
        child = data[key] if isinstance(data, dict | list) else None  # type: ignore[index]
        chosen += _choose(inner, child, (*path, key))

    options = [_choose(inner, data, path) for inner in members.values()]
    fitting = [one for one in options if not (one[0][0] == path and _wanted(one[0][1]))]
    if fitting:
        return chosen + min(fitting, key=len)
    return chosen + [problem for one in options for problem in one]


def _wanted(detail: ErrorDetails) -> str | None:
    """What was expected, if the value is of the wrong sort altogether."""
    if detail["type"] == "expected":
        return detail["msg"].removeprefix("expected ")
    if detail["type"] == "literal_error":
        return str(detail["ctx"]["expected"]).replace("'", '"')
    return _EXPECTED.get(detail["type"])


def _word(details: list[ErrorDetails]) -> tuple[str, str | None]:
    first = details[0]
    value = first["input"]
    if first["type"] == "missing":
        return "is required", None
    if first["type"] in ("too_short", "string_too_short") and not value:
        return "must not be empty", None
    if first["type"] in ("value_error", "assertion_error"):
        return str(first.get("ctx", {}).get("error", first["msg"])), None
    if first["type"].startswith("union_tag"):
        tags = first.get("ctx", {}).get("expected_tags")
        return f'"type" must be one of {tags}' if tags else '"type" is required', None
    found = (
        "nothing"
        if value is None
        else shorten(json.dumps(value, ensure_ascii=False, default=str), 60)
    )
    wanted = list(dict.fromkeys(filter(None, map(_wanted, details))))
    if not wanted:
        return f"{first['msg'].replace('Input should', 'must')}, but is {found}", None
    hint = None
    if "a string" in wanted and isinstance(value, int | float):
        hint = "put it in quotes"
    elif "a list" in wanted and isinstance(value, str):
        hint = f"write [{found}]"
    return f"expected {' or '.join(wanted)}, found {found}", hint


def _known_keys(model: type[BaseModel], path: Path) -> set[str]:
    models = [model]
    for key in path:
        fields = [
            info
            for one in models
            for name, info in one.model_fields.items()
            if key in (name, info.alias)
        ]
        if fields:  # Otherwise the key is a list's index or a map's own key.
            models = [inner for info in fields for inner in _models_in(info.annotation)]
    return {info.alias or name for one in models for name, info in one.model_fields.items()}


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)
