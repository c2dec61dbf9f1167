"""Every installed plugin, each imported to see whether it works."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from trialrun.inputs.plugins import name_is_taken, new_plugins
from trialrun_core import PluginError
from trialrun_core.loader import Kind, kinds


class Listed(NamedTuple):
    kind: str
    name: str
    package: str
    version: str
    problem: str | None


def installed_plugins(taken: Mapping[Kind, Collection[str]]) -> list[Listed]:
    """`taken` has the names that are the engine's own, and so can never lead to a plugin."""
    plugins, listed = new_plugins(), []
    for kind in kinds.KINDS:
        for name in plugins.names(kind):
            problem = name_is_taken(kind, name) if name in taken.get(kind, ()) else None
            try:
                (plugins.get if kind.named else plugins.by_entry)(kind, name)
            except PluginError as error:
                problem = problem or str(error)
            for entry in plugins.installed.named(kind, name):
                listed.append(
                    Listed(kind.label, name, entry.package, entry.distribution.version, problem)
                )
    return listed
