"""The engine's side of plugins: finding them, validating their configs, and calling them."""

from trialrun.inputs.plugins.config import Configured, Configurer, validate_config
from trialrun.inputs.plugins.first_party import first_party_names, install_command
from trialrun_core.loader import Kind, Plugins, kinds

__all__ = [
    "Configured",
    "Configurer",
    "first_party_names",
    "install_command",
    "name_is_taken",
    "new_plugins",
    "validate_config",
]


def new_plugins(via: str | None = None) -> Plugins:
    """`via` names a command plugin, which is loaded so that its hooks answer."""
    plugins = Plugins(install_command)
    if via:
        plugins.given.append(plugins.by_entry(kinds.COMMAND, via))
    return plugins


def name_is_taken(kind: Kind, name: str) -> str:
    return f'{kind.label} "{name}" is built in, so this one never runs; rename or uninstall it'
