"""`trialrun compare`: tell a real change between runs from noise."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trialrun_core import Registry

if TYPE_CHECKING:
    from trialrun.judging import Judge

__all__ = ["register_commands"]


class Compare:
    name = "compare"

    def build(self) -> Callable[..., None]:
        from trialrun_command_compare.cli import command

        return command

    def compare_variants(self, folder: Path, judge: "Judge | None") -> int:
        """For `experiment run --compare`. Call it outside an event loop. Returns an exit code."""
        from trialrun_command_compare.running import Options, run

        return run(Options(folder=str(folder), judge=judge))


def register_commands(registry: Registry[Any]) -> None:
    registry.register(Compare())
