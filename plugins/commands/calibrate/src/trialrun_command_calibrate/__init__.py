"""`trialrun calibrate`: measure a judge against labels that people gave."""

from collections.abc import Callable
from typing import Any

from trialrun_core import Registry

__all__ = ["register_commands"]


class Calibrate:
    name = "calibrate"

    def build(self) -> Callable[..., None]:
        from trialrun_command_calibrate.cli import command

        return command


def register_commands(registry: Registry[Any]) -> None:
    registry.register(Calibrate())
