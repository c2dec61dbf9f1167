"""`trialrun skill test`: does a skill help, does it trigger when it should, what does it cost?"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from trialrun_core import Registry, hookimpl

if TYPE_CHECKING:
    from trialrun.designs import Design, DesignContext

__all__ = ["register_commands"]

NAME = "skill"


class SkillCommand:
    name = NAME

    def build(self) -> object:
        from trialrun_command_skill.cli import app

        return app

    def design(self, ctx: "DesignContext") -> "Design":
        from trialrun_command_skill.design import SkillDesign

        return SkillDesign(ctx)


def register_commands(registry: Registry[Any]) -> None:
    registry.register(SkillCommand())


@hookimpl
def default_reporters(names: Sequence[str]) -> list[str]:
    """The console would explain every failure of the baseline, which is meant to fail."""
    return ["skill-progress" if name == "console" else name for name in names]
