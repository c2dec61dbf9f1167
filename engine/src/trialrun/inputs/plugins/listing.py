"""Every installed plugin, each imported to see whether it works."""

from typing import NamedTuple

from trialrun.inputs.plugins import new_plugins
from trialrun_core import PluginError
from trialrun_core.loader import kinds


class Listed(NamedTuple):
    kind: str
    name: str
    package: str
    version: str
    problem: str | None


def installed_plugins() -> list[Listed]:
    plugins, listed = new_plugins(), []
    for kind in kinds.KINDS:
        for name in plugins.names(kind):
            problem = None
            try:
                (plugins.get if kind.named else plugins.by_entry)(kind, name)
            except PluginError as error:
                problem = str(error)
            for entry in plugins.installed.named(kind, name):
                listed.append(
                    Listed(kind.label, name, entry.package, entry.distribution.version, problem)
                )
    return listed
