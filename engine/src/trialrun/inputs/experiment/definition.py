"""The experiment file."""

import itertools
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from trialrun.inputs.documents.document import Document
from trialrun.inputs.documents.site import InvalidInput, Site, distinct
from trialrun.inputs.documents.validation import near_miss, validate
from trialrun_core.fields import Positive, Text
from trialrun_core.models import EMPTY, JsonMap, Map, SpecModel
from trialrun_core.spec import Defaults

CODE = "experiment-load-error"
_MOST_VARIANTS = 256
_LABEL = re.compile(r"[A-Za-z0-9._-]+")
_AXIS_PATH = re.compile(
    r"/defaults/[^/~]+|/environment/(skills|files|commands|commandTimeout|git|(mcpServers|env)/[^/~]+)"
)


class _Variant(SpecModel):
    overrides: JsonMap = EMPTY
    environment: JsonMap | None = EMPTY


class _Axis(SpecModel):
    path: str
    values: tuple[Any, ...] = Field(min_length=1)


class _Execution(SpecModel):
    workers: Positive | None = None


class _File(SpecModel):
    name: Text
    evals: tuple[Text, ...] = Field(min_length=1)
    overrides: JsonMap = EMPTY
    execution: _Execution = Field(default_factory=_Execution)
    variants: Map[_Variant] | None = None
    vary: tuple[str, ...] = ()
    matrix: Map[_Axis] | None = None
    baseline: str | Map[Any]


@dataclass(frozen=True)
class Variant:
    name: str
    overrides: Mapping[str, Any]
    environment: Mapping[str, Any] | None
    """Changes to the eval's root environment. None removes it."""
    site: Site


@dataclass(frozen=True)
class Experiment:
    site: Site
    name: str
    evals: tuple[str, ...]
    workers: int | None
    variants: Mapping[str, Variant]
    vary: tuple[str, ...]
    baseline: str

    @property
    def path(self) -> Path:
        return self.site.document.path


def load_experiment(path: Path) -> Experiment:
    """Raises `TrialrunError`, with every problem in the file."""
    site = Site(Document.read(path))
    file = validate(_File, site.document.data(), site, CODE, closed=True)
    if file is None:
        raise InvalidInput(distinct(site.found))
    validate(Defaults, file.overrides, site.at("overrides"), CODE, closed=True)

    if file.matrix is not None:
        for key in {"variants", "vary"} & file.model_fields_set:
            site.at(key).error(CODE, 'cannot stand beside "matrix"', "keep one of them")
        variants = _from_matrix(file.matrix, site.at("matrix"))
        vary = tuple(axis.path for axis in file.matrix.values())
    else:
        variants, vary = _from_list(file, site), file.vary
    baseline = _baseline(file)
    if baseline not in variants and not site.has_errors():
        near = near_miss(baseline, variants) if file.matrix is None else None
        hint = (
            "give every axis one of its labels"
            if file.matrix
            else f"use one of {', '.join(variants)}"
        )
        site.at("baseline").error(
            CODE, "is no variant", f'did you mean "{near}"?' if near else hint
        )
    if site.has_errors():
        raise InvalidInput(distinct(site.found))

    merged = {
        name: Variant(name, {**file.overrides, **one.overrides}, one.environment, one.site)
        for name, one in variants.items()
    }
    return Experiment(site, file.name, file.evals, file.execution.workers, merged, vary, baseline)


def _from_list(file: _File, site: Site) -> dict[str, Variant]:
    if len(file.variants or ()) < 2:
        site.at("variants").error(CODE, 'needs two variants or more, unless there is a "matrix"')
    if not file.vary:
        hint = "list what may differ, as in [/defaults/model, /environment/skills]"
        site.at("vary").error(CODE, "is required", hint)
    for index, pointer in enumerate(file.vary):
        if not re.fullmatch(r"/(defaults|environment)(/[^/*]+)*", pointer):
            site.at("vary", index).error(CODE, "expected a path under /defaults or /environment")
    variants = {}
    for name, one in (file.variants or {}).items():
        here = site.at("variants", name)
        if "::" in name or not name.strip():
            here.error(CODE, 'a name cannot be blank or hold "::"')
        variants[name] = Variant(name, one.overrides, one.environment, here)
    return variants


def _label(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _from_matrix(matrix: Mapping[str, _Axis], site: Site) -> dict[str, Variant]:
    axes = {name: _labelled(name, axis, site.at(name)) for name, axis in matrix.items()}
    for (name, axis), (other, rival) in itertools.combinations(matrix.items(), 2):
        if axis.path == rival.path:
            site.at(other, "path").error(CODE, f'axis "{name}" sets this too')
    count = math.prod(map(len, axes.values()))
    if not site.has_errors() and not 2 <= count <= _MOST_VARIANTS:
        site.error(CODE, f"it makes {count:,} variants; it must make 2 to {_MOST_VARIANTS}")
    if site.has_errors():
        return {}

    variants = {}
    for labels in itertools.product(*axes.values()):
        parts: dict[str, dict[str, Any]] = {"defaults": {}, "environment": {}}
        for (axis_name, axis), label in zip(matrix.items(), labels, strict=True):
            section, *keys = axis.path.split("/")[1:]
            target = parts[section].setdefault(keys[0], {}) if len(keys) == 2 else parts[section]
            target[keys[-1]] = axes[axis_name][label]
        name = ",".join(map("=".join, zip(matrix, labels, strict=True)))
        variants[name] = Variant(name, parts["defaults"], parts["environment"], site)
    return variants


def _labelled(name: str, axis: _Axis, site: Site) -> dict[str, Any]:
    if not _LABEL.fullmatch(name) or name.isdigit():
        site.error(CODE, "an axis's name takes letters, digits and ._-, and not digits alone")
    if not _AXIS_PATH.fullmatch(axis.path):
        hint = "such as /defaults/model, /environment/skills or /environment/env/NAME"
        site.at("path").error(CODE, f"expected the path of one setting, {hint}")
    values: dict[str, Any] = {}
    for index, value in enumerate(axis.values):
        named = isinstance(value, dict) and len(value) == 1
        label, value = next(iter(value.items())) if named else (_label(value), value)
        if not _LABEL.fullmatch(label) or label in values:
            message = "needs a label of its own, of letters, digits and ._-"
            site.at("values", index).error(CODE, message, "write it as {label: value}")
        values[label] = value
    return values


def _baseline(file: _File) -> str:
    if isinstance(file.baseline, str):
        return file.baseline
    axes = dict.fromkeys([*(file.matrix or ()), *file.baseline])
    return ",".join(f"{axis}={_label(file.baseline.get(axis, ''))}" for axis in axes)
