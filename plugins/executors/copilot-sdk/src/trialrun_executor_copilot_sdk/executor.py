"""The executor's declarations. The SDK takes a second to import, so only a trial loads it."""

import asyncio
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from trialrun_core import (
    ExecutorContext,
    Feature,
    PluginConfig,
    ProviderSettings,
    Requirement,
    SessionLog,
)
from trialrun_executor_copilot_sdk import install, session_log


class Copilot:
    class Config(PluginConfig):
        provider: ProviderSettings | None = Field(
            default=None, description="A model endpoint to use in place of GitHub's service."
        )
        github_mcp: bool = Field(
            default=False,
            description="Let the agent use GitHub's built-in MCP servers, with your token.",
        )

        @field_validator("provider")
        @classmethod
        def _known_type(cls, provider: ProviderSettings | None) -> ProviderSettings | None:
            if provider and provider.type not in ("openai", "azure", "anthropic"):
                raise ValueError(f'type "{provider.type}" must be openai, azure or anthropic')
            return provider

    reports_cost = False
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
            "simulation",
            "mcp-simulation",
            "sandbox",
            "container",
        }
    )

    def __init__(self, name: str) -> None:
        self.name = name

    def requirements(self) -> Sequence[Requirement]:
        return install.requirements()

    def programs(self, config: Config) -> list[Path]:
        return [install.find_cli(), install.package_cache() / "pkg"]

    def reuse_inputs(self, config: Config, model: str | None) -> Sequence[str | Path]:
        return install.reuse_inputs()

    def read_log(self, source: Mapping[str, Any]) -> SessionLog:
        return session_log.read_log(source)

    async def execute(self, ctx: ExecutorContext) -> None:
        trial = await asyncio.to_thread(import_module, f"{__package__}.trial")
        await trial.run(ctx)
