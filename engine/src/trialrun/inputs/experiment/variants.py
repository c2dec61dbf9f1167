"""An eval as one variant has it."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from trialrun.inputs.documents.site import InvalidInput, Site, distinct
from trialrun.inputs.documents.validation import validate
from trialrun.inputs.experiment.definition import CODE, Experiment, Variant
from trialrun.inputs.spec.environments import read_environment
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun_core.models import SpecModel
from trialrun_core.spec import Defaults

_BY_ENTRY = ("mcpServers", "env")


def eval_file(experiment: Experiment, path: Path) -> str:
    return os.path.relpath(path, experiment.path.parent)


def settings_of(model: SpecModel | None) -> dict[str, Any]:
    return model.model_dump(mode="json", exclude_defaults=True) if model else {}


def apply_variant(experiment: Experiment, variant: Variant, loaded: LoadedSpec) -> None:
    """Change the spec's defaults and root environment. Raises `InvalidInput`."""
    spec, site = loaded.spec, Site(variant.site.document, variant.site.path)
    variables = _variables(spec.name, PurePosixPath(eval_file(experiment, loaded.path)))
    overrides = _filled(variant.overrides, variables, site.at("overrides"))
    raw = {**settings_of(spec.defaults), **overrides}
    defaults = validate(Defaults, raw, site.at("overrides"), CODE, closed=True)

    environment, here = None, site.at("environment")
    if variant.environment is not None:
        changes = _filled(variant.environment, variables, here)
        _rebase(changes, experiment.path.parent, loaded.path.parent)
        if merged := _merged(settings_of(spec.environment), changes):
            environment, _ = read_environment(merged, here, {}, None)
    if site.found or defaults is None:
        raise InvalidInput(
            [one.model_copy(update={"severity": "error"}) for one in distinct(site.found)]
        )

    # A missing file is reported where it is named.
    own = variant.environment and "files" in variant.environment
    inherited = loaded.site_of(spec.environment)
    loaded.remember(
        environment, Site(here.document, here.path, loaded.site.found) if own else inherited
    )
    loaded.spec = spec.model_copy(update={"defaults": defaults, "environment": environment})


def _variables(name: str, path: PurePosixPath) -> dict[str, str]:
    folders = ["", "", *(part for part in path.parent.parts if part != "..")]
    return {
        "eval.name": name,
        "eval.path": str(path),
        "eval.dir": str(path.parent),
        "eval.basename": path.name,
        "eval.parent": folders[-1],
        "eval.grandparent": folders[-2],
    }


def _filled(value: Any, variables: Mapping[str, str], site: Site) -> Any:
    """A writable copy, with each `${eval...}` replaced."""

    def replace(found: re.Match[str]) -> str:
        if found[1] and found[1] not in variables:
            site.error(CODE, f"unknown variable {found[0]}", f"use one of {', '.join(variables)}")
        return variables.get(found[1], found[0]) if found[1] else "${"

    if isinstance(value, Mapping):
        return {key: _filled(item, variables, site.at(key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_filled(item, variables, site.at(index)) for index, item in enumerate(value)]
    return re.sub(r"\$\$\{|\$\{([\w.]+)\}", replace, value) if isinstance(value, str) else value


def _rebase(changes: dict[str, Any], source: Path, spec_dir: Path) -> None:
    """A variant's paths start at the experiment's folder, and a spec's at its own."""

    def rebased(path: Any) -> Any:
        return os.path.relpath(source / path, spec_dir) if isinstance(path, str) else path

    # Values of the wrong sort pass through, for validation to name.
    skills, files, git, servers = map(changes.get, ("skills", "files", "git", "mcpServers"))
    if isinstance(skills, list):
        skills[:] = map(rebased, skills)
    for file in files if isinstance(files, list) else ():
        if isinstance(file, dict) and "src" in file:
            file["src"] = rebased(file["src"])
    if isinstance(git, dict) and "source" in git:
        git["source"] = rebased(git["source"])
    for server in servers.values() if isinstance(servers, dict) else ():
        if isinstance(server, dict) and isinstance(server.get("cwd"), str):
            server["cwd"] = os.path.normpath(source / server["cwd"])


def _merged(base: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in changes.items():
        if key in _BY_ENTRY and isinstance(value, dict):
            entries = {**base.get(key, {}), **value}
            value = {name: entry for name, entry in entries.items() if entry is not None} or None
        base[key] = value
    return {key: value for key, value in base.items() if value is not None}


def config_of(loaded: LoadedSpec) -> dict[str, Any]:
    """All that a variant can change."""
    environment = settings_of(loaded.spec.environment)
    return {
        "defaults": settings_of(loaded.spec.defaults),
        **({"environment": environment} if environment else {}),
    }


def masked(value: Any) -> Any:
    """Without the values of variables and headers, secret or not."""
    if not isinstance(value, dict):
        return value
    return {
        key: dict.fromkeys(item, "[REDACTED]")
        if key in ("env", "headers") and isinstance(item, dict)
        else masked(item)
        for key, item in value.items()
    }


def check_drift(experiment: Experiment, by_variant: Mapping[str, LoadedSpec]) -> None:
    """Variants may differ only where `vary` says, or a result could have another cause."""
    leaves = {name: dict(_leaves(config_of(loaded))) for name, loaded in by_variant.items()}
    shown = {name: dict(_leaves(masked(config_of(loaded)))) for name, loaded in by_variant.items()}
    for pointer in dict.fromkeys(pointer for own in leaves.values() for pointer in own):
        declared = any(f"{pointer}/".startswith(f"{prefix}/") for prefix in experiment.vary)
        if not declared and len({repr(own.get(pointer)) for own in leaves.values()}) > 1:
            values = ", ".join(
                f"{name}: {own.get(pointer, 'unset')}" for name, own in shown.items()
            )
            file = eval_file(experiment, by_variant[experiment.baseline].path)
            message = f"in {file}, the variants differ at {pointer} ({values})"
            experiment.site.at("vary").error(
                "experiment-drift", message, "list it here, or make it equal"
            )


def _leaves(value: Any, pointer: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) or (isinstance(value, list) and value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}")
    else:
        yield pointer, value
