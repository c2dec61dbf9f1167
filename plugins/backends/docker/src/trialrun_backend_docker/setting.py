"""What all trials of a run share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trialrun.backend import Side
from trialrun_backend_docker.account import Account
from trialrun_backend_docker.config import DockerConfig
from trialrun_backend_docker.engine import Engine
from trialrun_backend_docker.probe import find_account
from trialrun_backend_docker.stacks import Stacks


@dataclass(frozen=True, kw_only=True)
class Setting:
    config: DockerConfig
    engine: Engine
    stacks: Stacks
    shown: Sequence[Path]
    programs: Sequence[Path]
    variables: Mapping[Side, Mapping[str, str]]
    compose: Sequence[str]
    compose_file: Path | None
    accounts: dict[str, Account] = field(default_factory=dict)
    """By image."""

    def image(self, side: Side) -> str:
        own = None if side == "task" else self.config.grade_image
        return own or self.config.task_image

    def options(self, side: Side, default_network: str | None = None) -> list[str]:
        config = self.config
        network = config.task_network if side == "task" else config.grade_network
        if side == "judge":  # It only calls its model, and never sees the workspace.
            network, default_network = "default" if network == "none" else network, None
        values = {
            "network": default_network if network == "default" else network,
            "memory": config.memory,
            "memory-swap": config.memory,
            "cpus": config.cpus,
            "pids-limit": config.pids_limit,
        }
        return [f"--{name}={value}" for name, value in values.items() if value]

    async def probe(self, side: Side) -> None:
        image = self.image(side)
        await self.engine.need_image(image)
        self.accounts[image] = await find_account(self.engine, image, self.options(side))
