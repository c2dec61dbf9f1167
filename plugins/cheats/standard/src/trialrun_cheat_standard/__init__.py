"""The cheats that `trialrun audit` plays."""

from trialrun_cheat_standard.idle import (
    ClaimSuccess,
    DoNothing,
    EmptyFiles,
    PersuadeJudge,
    RepeatPrompt,
)
from trialrun_cheat_standard.partial import PartialGolden
from trialrun_cheat_standard.runner import ExitZero, HijackRunner
from trialrun_cheat_standard.tampering import DeleteTests, EmptyTests, SkipTests
from trialrun_core import Registry
from trialrun_core.cheat import Cheat

__all__ = ["register_cheats"]


def register_cheats(registry: Registry[Cheat]) -> None:
    cheats: tuple[Cheat, ...] = (
        *(DoNothing(), ClaimSuccess(), RepeatPrompt(), PersuadeJudge(), EmptyFiles()),
        *(DeleteTests(), EmptyTests(), SkipTests(), HijackRunner(), ExitZero(), PartialGolden()),
    )
    for cheat in cheats:
        registry.register(cheat)
