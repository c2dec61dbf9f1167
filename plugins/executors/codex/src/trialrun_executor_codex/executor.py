"""What the engine needs to plan a run. The SDK is imported only when a trial starts."""

import asyncio
import importlib
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from trialrun_core import ExecutorContext, Feature, PluginConfig, ProviderSettings, Requirement
from trialrun_executor_codex.launch import NO_CLI, find_cli
from trialrun_executor_codex.login import login_requirement, routing


class CodexConfig(PluginConfig):
    provider: ProviderSettings | None = Field(
        default=None,
        description="An endpoint that speaks OpenAI's Responses API, in place of your login.",
    )

    @model_validator(mode="after")
    def _provider_fits(self) -> Self:
        if (provider := self.provider) is None:
            return self
        if provider.type not in ("openai", "azure"):
            raise ValueError(
                f'Codex cannot use a provider of type "{provider.type}"; use "openai" or "azure"'
            )
        if provider.wire_api == "completions":
            raise ValueError('Codex speaks only the Responses API; set wireApi to "responses"')
        if provider.max_output_tokens:
            raise ValueError("Codex cannot use provider.maxOutputTokens; remove it")
        return self


class CodexExecutor:
    """Runs Codex."""

    name = "codex"
    reports_cost = False
    Config = CodexConfig
    supports: frozenset[Feature] = frozenset(
        {
            "turns",
            "attachments",
            "env",
            "skills",
            "reasoning-effort",
            "mcp-stdio",
            "mcp-http",
            "sandbox",
            "container",
        }
    )

    def requirements(self) -> list[Requirement]:
        cli = find_cli()
        return [
            Requirement(what="Codex", met=bool(cli), detail=str(cli or NO_CLI)),
            login_requirement(),
        ]

    def programs(self, config: CodexConfig) -> list[Path]:
        return [cli, cli.parents[1]] if (cli := find_cli()) else []

    def reuse_inputs(self, config: CodexConfig, model: str | None) -> list[str]:
        from importlib.metadata import version

        found = [version("openai-codex"), version("openai-codex-cli-bin")]
        return found if config.provider else [*found, *routing()]

    async def execute(self, ctx: ExecutorContext) -> None:
        # The SDK takes a second to import, which would stall the other trials.
        session = await asyncio.to_thread(importlib.import_module, f"{__package__}.session")
        await session.run(ctx)
