"""What the engine needs to plan a run. The SDK is imported only when a trial starts."""

import asyncio
import importlib
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from trialrun_core import (
    ExecutorContext,
    Feature,
    PluginConfig,
    ProviderSettings,
    Requirement,
    SetupError,
)
from trialrun_executor_claude.launch import NO_CLI, find_cli
from trialrun_executor_claude.login import login_requirement, routing


class ClaudeConfig(PluginConfig):
    provider: ProviderSettings | None = Field(
        default=None,
        description="An endpoint that speaks Anthropic's Messages API, in place of your login.",
    )

    @model_validator(mode="after")
    def _provider_fits(self) -> Self:
        if (provider := self.provider) is None:
            return self
        if "type" in provider.model_fields_set and provider.type != "anthropic":
            raise ValueError(
                f'Claude Code cannot use a provider of type "{provider.type}"; use "anthropic"'
            )
        unusable = {
            "wireApi": provider.wire_api,
            "transport": provider.transport == "websockets",
            "azure": provider.azure,
            "maxPromptTokens": provider.max_prompt_tokens,
        }
        if keys := [key for key, value in unusable.items() if value]:
            raise ValueError(f"Claude Code cannot use provider.{keys[0]}; remove it")
        return self


class ClaudeExecutor:
    """Runs Claude Code."""

    name = "claude"
    Config = ClaudeConfig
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

    def requirements(self) -> list[Requirement]:
        cli = find_cli()
        return [
            Requirement(what="Claude Code", met=bool(cli), detail=str(cli or NO_CLI)),
            login_requirement(),
        ]

    def programs(self, config: ClaudeConfig) -> list[Path]:
        return [cli] if (cli := find_cli()) else []

    def reuse_inputs(self, config: ClaudeConfig, model: str | None) -> list[str | Path]:
        from importlib.metadata import version

        if (cli := find_cli()) is None:
            raise SetupError(NO_CLI)
        # The SDK's version fixes that of the program that it brings.
        own = [] if cli.parent.name == "_bundled" else [cli]
        return [version("claude-agent-sdk"), *own, *([] if config.provider else routing())]

    async def execute(self, ctx: ExecutorContext) -> None:
        # The SDK takes a second to import, which would stall the other trials.
        session = await asyncio.to_thread(importlib.import_module, f"{__package__}.session")
        await session.run(ctx)
