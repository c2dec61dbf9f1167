"""GitHub Copilot as a judge."""

import asyncio
from collections.abc import Sequence
from importlib import import_module

from trialrun_core import Registry, Requirement
from trialrun_core.judge import Provider, ProviderContext
from trialrun_executor_copilot_sdk.install import requirements

__all__ = ["register_providers"]


class Copilot:
    name = "copilot"
    reports_cost = False

    def requirements(self) -> Sequence[Requirement]:
        return requirements()

    async def ask(self, ctx: ProviderContext) -> None:
        # The SDK takes a second to import.
        session = await asyncio.to_thread(import_module, f"{__package__}.session")
        await session.ask(ctx)


def register_providers(registry: Registry[Provider]) -> None:
    registry.register(Copilot())
