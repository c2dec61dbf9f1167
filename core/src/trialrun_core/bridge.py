"""A bridge loads plugins that are written in another language, and stands in for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

__all__ = ["PROCESS_MARK", "Bridge", "BridgeContext", "Bridged"]

PROCESS_MARK = "TRIALRUN_BRIDGE"
"""A bridge sets this variable for the processes that it ends itself. The engine spares them."""


@dataclass(frozen=True, slots=True, kw_only=True)
class BridgeContext:
    """What `load` is given: a specifier that leads to no Python plugin."""

    kind: str
    """What is wanted of it, such as `grader`."""
    specifier: str
    base: Path
    """Where it resolves from."""
    path: Path
    """What it comes to if it is a path. It need not exist."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Bridged:
    """What a bridge has loaded."""

    items: Sequence[Any]
    """Each is an ordinary plugin of the kind that was asked for."""
    path: Path
    """The entry file. Given as a specifier, it must load the same plugin."""
    files: Sequence[Path] = ()
    """The rest of its own code. A change there counts as a change of the plugin."""
    needs: Sequence[Path] = ()
    """Further files and folders that another machine needs to run it."""


class Bridge(Protocol):
    """One instance serves one command. An optional `close()` is called when a run has ended."""

    name: str

    def load(self, ctx: BridgeContext) -> Bridged | None:
        """None declines. Raise `PluginError` if it is yours and cannot be loaded."""
