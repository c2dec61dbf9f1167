"""What is installed, from package metadata alone: nothing is imported."""

import os
import re
import sys
from collections import defaultdict
from functools import lru_cache
from importlib.metadata import Distribution, distributions
from typing import NamedTuple

from trialrun_core.loader.kinds import Kind


def normalise(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


class Entry(NamedTuple):
    name: str
    module: str
    distribution: Distribution

    @property
    def package(self) -> str:
        return normalise(self.distribution.name)


@lru_cache(maxsize=1)
def _scan(_path_state: object) -> dict[str, list[Entry]]:
    groups: dict[str, list[Entry]] = defaultdict(list)
    for distribution in distributions():
        # Parsing every package's entry points would cost more than reading them.
        if "[trialrun." in (distribution.read_text("entry_points.txt") or ""):
            for point in distribution.entry_points:
                module = point.value.partition(":")[0].strip()
                groups[point.group].append(Entry(point.name, module, distribution))
    return groups


class Installed:
    def __init__(self) -> None:
        # Installing a package changes the time of its folder on the path.
        folders = [one for one in map(os.path.abspath, sys.path) if os.path.exists(one)]
        found = _scan(tuple((one, os.stat(one).st_mtime_ns) for one in folders))
        self._groups = defaultdict(list, {group: [*entries] for group, entries in found.items()})

    def entries(self, kind: Kind) -> list[Entry]:
        return self._groups[kind.group]

    def named(self, kind: Kind, name: str) -> list[Entry]:
        """One entry for each package that claims the name."""
        found = [entry for entry in self.entries(kind) if entry.name == name]
        if len(found) > 1:  # One package can be on the path twice.
            found = list({entry.package: entry for entry in reversed(found)}.values())
        return found

    def from_package(self, kind: Kind, package: str) -> list[Entry]:
        return [entry for entry in self.entries(kind) if entry.package == normalise(package)]
