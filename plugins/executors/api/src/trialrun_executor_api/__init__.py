"""The `api` executor: a small reference agent for any model endpoint."""

import os
from importlib import import_module

from pydantic import Field

from trialrun_core import (
    Executor,
    ExecutorContext,
    Feature,
    PluginConfig,
    ProviderSettings,
    Registry,
    Requirement,
)
from trialrun_executor_api.endpoint import KEYS, maker_of

__all__ = ["register_executors"]


class ApiConfig(PluginConfig):
    provider: ProviderSettings | None = Field(
        default=None,
        description="The model's endpoint. By default Anthropic's for a claude model, or OpenAI's.",
    )


class ApiExecutor:
    """A small agent with a shell, file tools, skills and MCP, for any model endpoint."""

    name = "api"
    Config = ApiConfig
    supports: frozenset[Feature] = frozenset(
        {
            *("turns", "attachments", "env", "skills", "reasoning-effort"),
            *("mcp-stdio", "mcp-http", "mcp-sse", "simulation", "mcp-simulation"),
            *("sandbox", "offline"),
            "container",
        }
    )

    def requirements(self) -> list[Requirement]:
        found = [name for name in KEYS if os.environ.get(name)]
        detail = f"export {' or '.join(KEYS)}, or give config.provider in the spec"
        return [Requirement(what="a key", met=bool(found), detail=", ".join(found) or detail)]

    def provider_name(self, config: ApiConfig, model: str | None) -> str:
        return config.provider.type if config.provider else maker_of(model or "")

    def reuse_inputs(self, config: ApiConfig, model: str | None) -> list[str]:
        address = os.environ.get(f"{maker_of(model or '').upper()}_BASE_URL")
        return [address] if address and not config.provider else []

    async def execute(self, ctx: ExecutorContext) -> None:
        import asyncio

        from trialrun_executor_api.agent import run_agent

        if ctx.mcp_servers:  # Its SDK takes a second to import, which would stall other trials.
            await asyncio.to_thread(import_module, "trialrun_executor_api.servers")
        await run_agent(ctx)


def register_executors(registry: Registry[Executor]) -> None:
    registry.register(ApiExecutor())
