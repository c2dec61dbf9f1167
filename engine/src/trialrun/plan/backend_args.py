"""`--backend-args KEY=VALUE`, as a backend's `Config`."""

import typing
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from trialrun.inputs.documents.validation import near_miss
from trialrun_core import TrialrunError
from trialrun_core.models import freeze


def key_of(argument: str) -> str:
    return argument.partition("=")[0].replace("_", "-")


def read_config(backend: Any, arguments: Sequence[str]) -> Any:
    """A repeated key is a list. Raises `TrialrunError`, naming each problem."""
    where, given = f'backend "{backend.name}"', dict[str, list[str]]()
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not (key and equals):
            raise TrialrunError(f'{where}: write the argument "{argument}" as KEY=VALUE')
        given.setdefault(key, []).append(value)
    model = getattr(backend, "Config", None)
    if model is None:
        return freeze({key: one[0] if len(one) == 1 else one for key, one in given.items()})

    fields = {
        info.alias or name.replace("_", "-"): name for name, info in model.model_fields.items()
    }
    values: dict[str, Any] = {}
    problems = []
    for key, texts in given.items():
        if key not in fields:
            near = near_miss(key, fields)
            hint = f'did you mean "{near}"?' if near else f"it takes {', '.join(fields) or 'none'}"
            problems.append(f'no argument "{key}"; {hint}')
        elif _takes_many(model.model_fields[fields[key]].annotation):
            values[fields[key]] = texts
        elif len(texts) > 1:
            problems.append(f"{key} is given {len(texts)} times; give it once")
        else:
            values[fields[key]] = texts[0]
    try:
        # Every value is a string, so even a strict model has to convert.
        config = model.model_validate(values, strict=False, by_name=True)
    except ValidationError as error:
        for problem in error.errors():
            keys = [key_of(str(key)) for key in problem["loc"][:1]]
            why = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
            problems.append(": ".join([*keys, why]))
    if problems:
        raise TrialrunError("\n".join(f"{where}: {problem}" for problem in problems))
    return config


def _takes_many(annotation: Any) -> bool:
    if (typing.get_origin(annotation) or annotation) in (list, tuple, set, frozenset, Sequence):
        return True
    return any(map(_takes_many, typing.get_args(annotation)))
