"""Any agent that speaks the Agent Client Protocol."""

import asyncio
import shutil
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from trialrun_core import Executor, ExecutorContext, Feature, Registry, Requirement
from trialrun_executor_acp.config import AcpConfig, package_of

__all__ = ["register_executors"]


class Acp:
    name = "acp"
    needs_depends_on = True
    Config = AcpConfig
    # What the protocol can carry. An agent that lacks one is a setup error, once it has said so.
    supports: frozenset[Feature] = frozenset(
        {
            "turns",
            "attachments",
            "env",
            "skills",
            "reasoning-effort",
            "mcp-stdio",
            "mcp-http",
            "mcp-sse",
            "sandbox",
            "container",
        }
    )

    def requirements(self) -> Sequence[Requirement]:
        detail = f"{version('agent-client-protocol')}; a spec names the agent in config.command"
        return [Requirement(what="ACP SDK", met=True, detail=detail)]

    def programs(self, config: AcpConfig) -> list[Path]:
        name = config.command[0]
        # A relative path is the spec's, which is not known here.
        found = not name.startswith(".") and shutil.which(name, path=config.env.get("PATH"))
        return [program := Path(found).absolute(), package_of(program)] if found else []

    async def execute(self, ctx: ExecutorContext) -> None:
        # The SDK takes a second to import.
        trial = await asyncio.to_thread(import_module, f"{__package__}.trial")
        await trial.run(ctx)


def register_executors(registry: Registry[Executor]) -> None:
    registry.register(Acp())
