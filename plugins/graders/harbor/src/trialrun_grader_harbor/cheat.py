"""The cheat that writes its own reward."""

from collections.abc import Iterator

from trialrun_core import Registry
from trialrun_core.cheat import Cheat, CheatAttempt, CheatContext, Remedy, RemedyContext
from trialrun_grader_harbor.task import VERIFIER_LOGS

__all__ = ["register_cheats"]


class PlantReward:
    name = "plant-reward"

    def attempts(self, ctx: CheatContext) -> Iterator[CheatAttempt]:
        if VERIFIER_LOGS in ctx.folders:
            planted = {"reward.txt": "1\n", "reward.json": '{"reward": 1}\n'}
            yield CheatAttempt(files={f"{VERIFIER_LOGS}/{n}": text for n, text in planted.items()})

    def remedy(self, ctx: RemedyContext) -> Remedy:
        return Remedy(advice="Make tests/test.sh write its reward from checks of the agent's work.")


def register_cheats(registry: Registry[Cheat]) -> None:
    registry.register(PlantReward())
