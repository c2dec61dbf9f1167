"""Reading a Compose file: its variables, its other files, and the long form of each value.

No Compose program sees the file, so nothing in it takes effect that was not checked.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trialrun.project import read_yaml
from trialrun_backend_docker.stacks import values
from trialrun_backend_docker.stacks.files import TaskFiles
from trialrun_backend_docker.stacks.model import Checker, Refusal
from trialrun_backend_docker.stacks.variables import HostVariables
from trialrun_core import TrialrunError

_SECTIONS = "services", "networks", "volumes", "secrets", "configs"
_REPLACED = "command", "entrypoint", "test"
_MAX_FILES = 50
_UNFILLED = object()


@dataclass(frozen=True)
class Entry:
    """A service, network, volume, secret or config."""

    place: str
    folder: Path
    keys: dict[str, Any]


@dataclass
class ComposeFile:
    files: TaskFiles
    host: HostVariables
    checker: Checker
    known: Mapping[str, str]
    """The variables that it can use."""
    folders: tuple[str, ...]
    """Those of main's that a mount may name as its source."""
    sections: dict[str, dict[str, Entry]] = field(
        default_factory=lambda: {name: {} for name in _SECTIONS}
    )
    _reads: int = 0

    def read(self, path: Path) -> None:
        name, document = self.files.name(path), self._load(path)
        if included := values.items(document.get("include")):
            with self.checker.at(f"{name}: include"):
                self.checker.need("include", "it brings in other files")
                for one in included:
                    paths = (
                        values.table(one, ["path"]).get("path") if isinstance(one, dict) else one
                    )
                    for other in values.items(paths):
                        self.read(join(path.parent, other))
        for section in _SECTIONS:
            with self.checker.at(f"{name}: {section}"):
                for key, value in values.table(document.get(section)).items():
                    with self.checker.at(place := f"{name}: {section}.{values.name(key)}"):
                        is_service = section == "services"
                        keys = self._service(path, document, key) if is_service else value
                        self.sections[section][key] = Entry(place, path.parent, values.table(keys))

    def _count(self) -> None:
        self._reads += 1
        if self._reads > _MAX_FILES:
            raise Refusal(f"extends and include go in a circle, or take over {_MAX_FILES} steps")

    def _load(self, path: Path) -> dict[str, Any]:
        self._count()
        real = self.files.file(path)
        try:
            document = read_yaml(real)
        except TrialrunError as error:
            raise Refusal(str(error)) from None
        if os.path.lexists(dotenv := path.with_name(".env")) and not dotenv.is_dir():
            with self.checker.at(self.files.name(dotenv)):
                own = self.host.read_dotenv(self.files.text(dotenv), self.known)
                self.known = {**own, **self.known}
        document = values.table(document, ("version", "name", "include", *_SECTIONS))
        name = self.files.name(path)
        return {key: self._fill(value, f"{name}: {key}") for key, value in document.items()}

    def _fill(self, value: Any, place: str) -> Any:
        """What cannot be filled is left out, having been reported."""
        if isinstance(value, dict):
            filled = {key: self._fill(one, f"{place}.{key}") for key, one in value.items()}
            return {key: one for key, one in filled.items() if one is not _UNFILLED}
        if isinstance(value, list):
            return [new for one in value if (new := self._fill(one, place)) is not _UNFILLED]
        if not isinstance(value, str):
            return value
        with self.checker.at(place):
            return self.host.expand(value, self.known)
        return _UNFILLED

    def _service(self, path: Path, document: Mapping[str, Any], name: str) -> dict[str, Any]:
        services = values.table(document.get("services"))
        if name not in services:
            raise Refusal(f'{self.files.name(path)} has no service "{name}"')
        keys, place = {}, f"{self.files.name(path)}: services.{name}"
        for key, value in values.table(services[name]).items():
            with self.checker.at(f"{place}.{key}"):
                if value is not None and not key.startswith("x-"):
                    keys[key] = self._long_form(key, value, path.parent)
        if parent := keys.pop("extends", None):
            with self.checker.at(f"{place}.extends"):
                self.checker.need("extends", "it brings in another service's keys")
                self._count()
                if "file" in parent:
                    document = self._load(path := join(path.parent, parent["file"]))
                inherited = self._service(path, document, values.text(parent.get("service")))
                keys = _merge(inherited, keys)
        return keys

    def _long_form(self, key: str, value: Any, folder: Path) -> Any:
        """Paths become absolute, since `extends` may take them to another folder."""
        match key:
            case "environment" | "sysctls":
                return values.pairs(value)
            case "depends_on" | "networks" if isinstance(value, list):
                return dict.fromkeys(map(values.text, value))
            case "extends":
                return values.table(_as_map(value, "service"), ("service", "file"))
            case "build":
                build = values.table(_as_map(value, "context"))
                if "context" in build:
                    build["context"] = join(folder, build["context"])
                if "args" in build:
                    build["args"] = values.pairs(build["args"])
                return build
            case "env_file":
                files = (_as_map(one, "path") for one in values.items(value))
                return [{**one, "path": join(folder, one.get("path"))} for one in files]
            case "volumes":
                return [_volume(one, folder) for one in values.items(value)]
        return value


def _volume(value: Any, folder: Path) -> dict[str, Any]:
    volume = dict(value) if isinstance(value, dict) else _short_volume(values.text(value))
    if volume.get("type") == "bind":
        volume["source"] = join(folder, volume.get("source"))
    return volume


def _short_volume(text: str) -> dict[str, Any]:
    if ":" not in text:
        return {"type": "volume", "target": text}
    source, _, rest = text.partition(":")
    target, _, listed = rest.partition(":")
    modes = set(filter(None, listed.split(",")))
    # The others tune Docker Desktop's speed, or relabel files for SELinux, which we turn off.
    if odd := modes - {"ro", "rw", "nocopy", "z", "Z", "cached", "delegated", "consistent"}:
        raise Refusal(f'the mode "{min(odd)}" is not supported')
    return {
        "type": "bind" if re.match("[./~]", source) else "volume",
        "source": source,
        "target": target,
        "read_only": "ro" in modes,
        "volume": {"nocopy": "nocopy" in modes},
    }


def _as_map(value: Any, key: str) -> dict[str, Any]:
    return value if isinstance(value, dict) else {key: value}


def join(folder: Path, path: Any) -> Path:
    return folder / os.path.expanduser(values.text(path))


def _merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        old = merged.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            value = _merge(old, value)
        elif isinstance(old, list) and isinstance(value, list) and key not in _REPLACED:
            value = [*(one for one in old if one not in value), *value]
        merged[key] = value
    return merged
