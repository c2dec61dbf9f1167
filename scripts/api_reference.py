"""Writes docs/api.md from the docstrings. Run it after changing anything public."""

import importlib
import runpy
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import griffe

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/api.md"
INTRO = """\
# Python API

To run evals from Python, call `evaluate`:

```python
import trialrun

result = trialrun.evaluate("evals/hello", runs=3, quiet=True)
print(result.passed, result.run_dir)
```

This page lists every public name. Import each from the module that it is listed under, because
other paths may change. `trialrun` and its modules are for programs that run or read evals, and
`trialrun_core` is for [plugins](plugins.md).

<!-- scripts/api_reference.py writes this page. -->
"""


@cache
def public_names() -> dict[str, dict[str, Any]]:
    """For each public module, the definition of each name in its `__all__`."""
    loader = griffe.GriffeLoader(allow_inspection=False)
    for package in ("trialrun_core", "trialrun"):
        loader.load(package)
    found = {}
    for module in sorted(runpy.run_path(str(ROOT / "tests/test_public_api.py"))["MODULES"]):
        members = loader.modules_collection[module].members
        names = sorted(importlib.import_module(module).__all__, key=str.lower)
        found[module] = {name: _definition(members[name]) for name in names}
    return found


def _definition(member: Any) -> Any:
    return member.final_target if member.is_alias else member


def _text(definition: Any) -> str:
    return str(definition.docstring.value) if definition.docstring else ""


def _typed(name: str, annotation: Any, value: Any) -> str:
    return name + (f": {annotation}" if annotation else "") + (f" = {value}" if value else "")


def _call(name: str, function: Any) -> str:
    kinds, words = griffe.ParameterKind, list[str]()
    for one in function.parameters:
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(one.kind, "")
        if one.kind is kinds.keyword_only and not any(word[0] == "*" for word in words):
            words.append("*")
        if one.name not in ("self", "cls"):
            words.append(_typed(stars + one.name, one.annotation, None if stars else one.default))
    returns = f" -> {function.returns}" if function.returns and function.name != "__init__" else ""
    return f"{'async ' * ('async' in function.labels)}{name}({', '.join(words)}){returns}"


def _default(value: Any) -> Any:
    """What a field holds if it is not given, without pydantic's or dataclasses' wrapping."""
    if isinstance(value, griffe.ExprCall) and str(value.function) in ("Field", "field"):
        keyword = griffe.ExprKeyword
        given = {one.name: one.value for one in value.arguments if isinstance(one, keyword)}
        return given.get("default", "..." if "default_factory" in given else None)
    return value


def _members(cls: Any) -> Iterator[str]:
    """With those of any base that has no entry of its own."""
    listed = {one.path for names in public_names().values() for one in names.values()}
    members: dict[str, Any] = {}
    for owner in (*(base for base in reversed(cls.mro()) if base.path not in listed), cls):
        if owner.module.path != "trialrun_core.models" or owner is cls:
            members |= owner.members
    for name, member in members.items():
        if member.is_alias or name == "model_config":
            continue
        if (
            name == "__init__" and member.lineno
        ):  # A dataclass's has no line, and repeats its fields.
            line = _call(cls.name, member)
        elif name.startswith("_"):
            continue
        elif member.is_function:
            line = _call(name, member)
        elif member.is_attribute and member.labels & {"class-attribute", "property"}:
            line = _typed(name, member.annotation, _default(member.value))
        else:
            line = _typed(name, getattr(member, "annotation", None), None)
        yield f"- `{line}`" + (f": {' '.join(_text(member).split())}" if _text(member) else "")


def _entry(name: str, definition: Any, listed: set[str]) -> Iterator[str]:
    yield f"### `{name}`"
    if definition.is_function:
        yield f"`{_call(name, definition)}`"
    elif definition.is_attribute and str(definition.value).startswith("Literal["):
        yield f"`{definition.value}`"
    yield _text(definition)
    if definition.is_class:
        if bases := [f"`{base.name}`" for base in definition.resolved_bases if base.name in listed]:
            yield f"It has all that {' and '.join(bases)} has."
        yield "\n".join(_members(definition))


def render() -> str:
    modules = public_names()
    listed = {name for names in modules.values() for name in names}
    parts = [INTRO, " · ".join(f"[{one}](#{one.replace('.', '')})" for one in modules)]
    for module, names in modules.items():
        parts += [f"## {module}", importlib.import_module(module).__doc__ or ""]
        for name, definition in names.items():
            parts += _entry(name, definition, listed)
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
