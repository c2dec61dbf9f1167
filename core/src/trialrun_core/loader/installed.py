"""What is installed, from package metadata alone: nothing is imported."""

import re
from collections import defaultdict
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


class Installed:
    def __init__(self) -> None:
        self._groups: dict[str, list[Entry]] = defaultdict(list)
        for distribution in distributions():
            # Parsing every package's entry points would cost more than reading them.
            if "[trialrun." in (distribution.read_text("entry_points.txt") or ""):
                for point in distribution.entry_points:
                    module = point.value.partition(":")[0].strip()
                    self._groups[point.group].append(Entry(point.name, module, distribution))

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
