"""The engine's side of plugins: finding them, validating their configs, and calling them."""

from trialrun.inputs.plugins.config import Configured, Configurer, validate_config
from trialrun.inputs.plugins.first_party import first_party_names, install_command
from trialrun_core.loader import Plugins

__all__ = [
    "Configured",
    "Configurer",
    "first_party_names",
    "install_command",
    "new_plugins",
    "validate_config",
]


def new_plugins() -> Plugins:
    return Plugins(install_command)
