"""Finds, imports and checks plugins. The engine uses it; a plugin has no need to."""

from trialrun_core.loader import kinds
from trialrun_core.loader.checks import argument_count, check_item
from trialrun_core.loader.hooks import settled
from trialrun_core.loader.kinds import Kind
from trialrun_core.loader.local import import_path
from trialrun_core.loader.plugins import Loaded, PluginNotFound, Plugins, describe_exception

__all__ = [
    "Kind",
    "Loaded",
    "PluginNotFound",
    "Plugins",
    "argument_count",
    "check_item",
    "describe_exception",
    "import_path",
    "kinds",
    "settled",
]
