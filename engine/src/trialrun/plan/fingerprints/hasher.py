"""Hashes of settings, files and plugins that are the same wherever the project is checked out."""

import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from trialrun.base.hashing import short_hash
from trialrun.base.programs import modules_beside
from trialrun.base.text import storable
from trialrun.model.work import WorkItem
from trialrun.plan.model import Plan
from trialrun_core.loader import Kind


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_none=True)
    return dict(value) if isinstance(value, Mapping) else str(value)


_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=_plain).encode


class Hasher:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._plugins = plan, plan.configurer.plugins
        self._programs: dict[Path, list[str]] = {}
        self._packages: dict[int, list[str] | None] = {}
        self._roots: dict[Path, list[tuple[str, str]]] = {}

    def parts(self, values: Mapping[str, Any], work: WorkItem) -> dict[str, str]:
        """A hash of each, less its secrets and the checkout's path. None is left out."""
        redactor, hashes = self._plan.redactor, {}
        for name, value in values.items():
            if value is not None:
                text = redactor.without_credentials(_encode(value))
                for root, relative in self._roots_of(work.spec_dir):
                    text = text.replace(root, relative)
                hashes[redactor.text(storable(name))] = short_hash(text.encode())
        return hashes

    def file(self, path: Path, skip: frozenset[str] = frozenset()) -> str:
        return self._plan.hashes.of(Path(os.path.normpath(path)), skip)

    def program(self, path: Path) -> list[str]:
        if path not in self._programs:
            self._programs[path] = [*map(self._plan.hashes.of, [path, *modules_beside(path)])]
        return self._programs[path]

    def given_code(self, item: Any) -> list[str]:
        """The hashes of a plugin that was named by its path or module."""
        for loaded in self._plugins.given:
            if any(item is one for one in loaded.items):
                file = getattr(sys.modules.get(loaded.module), "__file__", None)
                if path := loaded.path or (file and Path(file.removesuffix("/__init__.py"))):
                    return [*self.program(path), *map(self.file, loaded.files)]
        return []

    def package(self, kind: Kind, item: Any) -> list[str] | None:
        """An installed plugin's version and code, which an editable install changes alone."""
        if id(item) not in self._packages:
            self._packages[id(item)] = None
            for entry in self._plugins.installed.named(kind, item.name):
                if entry.module in sys.modules and any(
                    item is one for one in self._plugins.load_entry(kind, entry).items
                ):
                    top = sys.modules[entry.module.partition(".")[0]]
                    file = top.__file__ or sys.modules[entry.module].__file__ or ""
                    # Parsing all of it would import the email package, for every run.
                    about = entry.distribution.read_text("METADATA") or ""
                    self._packages[id(item)] = [
                        *re.findall(r"(?m)^Version: (\S+)", about)[:1],
                        self.file(Path(file.removesuffix("/__init__.py"))),
                    ]
        return self._packages[id(item)]

    def code(self, kind: Kind, item: Any) -> list[str]:
        if found := self.package(kind, item) or self.given_code(item):
            return found
        file = getattr(sys.modules.get(type(item).__module__), "__file__", None)
        return self.program(Path(file)) if file else [os.urandom(8).hex()]  # It matches nothing.

    def _roots_of(self, spec_dir: Path) -> list[tuple[str, str]]:
        """As they are spelled in JSON, the longest first."""
        if spec_dir not in self._roots:
            project = self._plan.project
            roots = {spec_dir, project.root if project.file else spec_dir}
            self._roots[spec_dir] = [
                (f"{_encode(str(root))[1:-1]}{end}", f"{os.path.relpath(root, spec_dir)}{end}")
                for root in sorted(roots, key=lambda root: -len(root.parts))
                for end in '/" '
                if root.name
            ]
        return self._roots[spec_dir]
