"""`trialrun ingest` and `trialrun serve`: an index of runs, and a server over it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from trialrun_core import Registry

__all__ = ["register_commands"]


@dataclass(frozen=True)
class _Command:
    name: str

    def build(self) -> Callable[..., None]:
        from trialrun_command_serve import cli

        return cli.serve if self.name == "serve" else cli.ingest


def register_commands(registry: Registry[Any]) -> None:
    registry.register(_Command("ingest"))
    registry.register(_Command("serve"))
