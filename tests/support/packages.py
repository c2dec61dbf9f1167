"""The packages of this repository, as their pyproject.toml files describe them."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
DEFAULT = SETTINGS["tool"]["hatch"]["metadata"]["hooks"]["custom"]["default"]
EXTRAS = SETTINGS["tool"]["hatch"]["metadata"]["hooks"]["custom"]["extras"]


@dataclass(frozen=True)
class Package:
    folder: str
    project: dict

    @property
    def source(self):
        (init,) = (ROOT / self.folder).glob("src/*/__init__.py")
        return init.parent

    @property
    def bounds(self):
        """For each dependency that is not ours, its versions by operator, as `{">=": "1.2"}`."""
        return {
            canonicalize_name(one.name): {bound.operator: bound.version for bound in one.specifier}
            for one in map(Requirement, self.project["dependencies"])
            if one.name not in PACKAGES
        }

    @property
    def dependencies(self):
        return {canonicalize_name(Requirement(one).name) for one in self.project["dependencies"]}


def _read():
    for member in SETTINGS["tool"]["uv"]["workspace"]["members"]:
        for file in sorted(ROOT.glob(f"{member}/pyproject.toml")):
            project = tomllib.loads(file.read_text())["project"]
            yield project["name"], Package(file.parent.relative_to(ROOT).as_posix(), project)


PACKAGES = dict(_read())


def with_siblings(*names):
    """These packages, and those of ours that they need."""
    found = list(names)
    for name in found:
        found += sorted(PACKAGES[name].dependencies & PACKAGES.keys() - set(found))
    return set(found)
