"""A call that worked with a release still works.

That covers functions, constructors, methods, the arguments of commands, and REST routes. Each line
of the list is a signature that a release had, where `=...` marks what may be left out. When making
a release, run `python tests/test_public_calls.py` to add its signatures.
"""

import importlib
import inspect
import runpy
from inspect import Parameter, Signature
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from trialrun_command_serve.routes import openapi

LIST = Path(__file__).with_name("public-calls.txt")
MODULES = runpy.run_path(str(LIST.with_name("test_public_api.py")))["MODULES"]
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
KEYWORD = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


def parameter(name, required, kind=Parameter.KEYWORD_ONLY):
    return Parameter(name, kind, default=Parameter.empty if required else ...)


def signature_of(value):
    if inspect.isclass(value) and issubclass(value, BaseModel):
        return Signature([parameter(n, f.is_required()) for n, f in value.model_fields.items()])
    found = []
    for one in inspect.signature(value).parameters.values():
        if one.kind is one.VAR_KEYWORD and (typed := get_args(one.annotation)):  # Unpack[...]
            found += [parameter(name, False) for name in typed[0].__annotations__]
        elif one.name != "self":
            found.append(parameter(one.name, one.default is one.empty, one.kind))
    return Signature(found)


def python_calls(path, value):
    if inspect.isfunction(value):
        yield path, signature_of(value)
    elif inspect.isclass(value) and value.__module__.startswith("trialrun"):
        # A protocol is never made, and a subclass of a built-in type is made as that type is.
        made = inspect.isfunction(value.__init__) or inspect.isfunction(value.__new__)
        if made and not getattr(value, "_is_protocol", False):
            yield path, signature_of(value)
        for name, method in inspect.getmembers_static(value):
            method = getattr(value, name) if isinstance(method, classmethod) else method
            ours = (inspect.isroutine(method) and getattr(method, "__module__", "")) or ""
            if ours.startswith("trialrun") and callable(method) and not name.startswith("_"):
                yield f"{path}.{name}", signature_of(method)


def current():
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            found.update(python_calls(f"{module.__name__}.{name}", getattr(module, name)))
    for ctx in runpy.run_path(str(LIST.parent.parent / "scripts/cli_reference.py"))["contexts"]():
        given = ctx.command.params
        arguments = [one for one in given if one.param_type_name == "argument"]
        words = [word for word in ctx.command_path.split() if word[0].islower()]
        found[" ".join(words)] = Signature(
            [parameter(one.name, one.required, Parameter.POSITIONAL_ONLY) for one in arguments]
            + [parameter(one.name, True) for one in given if one.required and one not in arguments]
        )
    for path, methods in openapi(None)["paths"].items():
        for method, route in methods.items():
            query = [parameter(one["name"], one["required"]) for one in route["parameters"]]
            found[f"{method.upper()} {path}"] = Signature(query)
    return found


def parsed(text):
    return inspect.signature(eval(f"lambda {text.removeprefix('(').removesuffix(')')}: None"))


def accepts(now, before):
    """Whether `now` takes the shortest and longest calls of `before`, by place and by name."""
    every = list(before.parameters.values())
    named = [one for one in every if one.kind in POSITIONAL + KEYWORD]
    places = [one.name for one in now.parameters.values() if one.kind in POSITIONAL]
    for place, one in enumerate(every):
        if one.kind is one.POSITIONAL_OR_KEYWORD and places[place : place + 1] != [one.name]:
            return False
        if one not in named and all(one.kind != new.kind for new in now.parameters.values()):
            return False
    for used in (named, [one for one in named if one.default is one.empty]):
        for by_place in (POSITIONAL, POSITIONAL[:1]):
            args = [... for one in used if one.kind in by_place]
            try:
                now.bind(*args, **{one.name: ... for one in used if one.kind not in by_place})
            except TypeError:
                return False
    return True


def test_every_released_call_still_works():
    now, broken = current(), []
    for line in LIST.read_text().splitlines():
        name, _, text = line.partition("(")
        if name not in now or not accepts(now[name], parsed(text)):
            broken.append(f"{line} is now {now.get(name, 'gone')}")
    assert broken == []


@pytest.mark.parametrize(
    ("now", "compatible"),
    [
        ("(a, b=..., c=..., *, k=..., more=...)", True),
        ("(a=..., b=..., k=...)", True),
        ("(b=..., a=..., *, k=...)", False),
        ("(a, b, *, k=...)", False),
        ("(a, *, b=..., k=...)", False),
        ("(a, /, b=..., *, k=...)", False),
        ("(a, b=..., *, k=..., more)", False),
        ("(a, b=...)", False),
    ],
)
def test_what_counts_as_a_break(now, compatible):
    assert accepts(parsed(now), parsed("(a, b=..., *, k=...)")) is compatible


if __name__ == "__main__":
    lines = {f"{name}{one}".replace("=Ellipsis", "=...") for name, one in current().items()}
    LIST.write_text("\n".join(sorted(lines | {*LIST.read_text().splitlines()})) + "\n")
