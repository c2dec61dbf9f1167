"""The provider `anthropic`: any endpoint that speaks Anthropic's messages API."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING

from trialrun_core import Registry, Requirement, SetupError
from trialrun_core.judge import Chat, ChatSetup, Provider, ProviderContext

if TYPE_CHECKING:
    from trialrun_provider_anthropic.chat import AnthropicChat

__all__ = ["open_chat", "register_providers"]


@asynccontextmanager
async def open_chat(setup: ChatSetup) -> AsyncIterator[Chat]:
    """Start a conversation at `setup.endpoint`. Raises `SetupError` if its key is missing."""
    import asyncio

    # The SDK takes two seconds to import, which would stall every other trial.
    async with aclosing(await asyncio.to_thread(_connect, setup)) as chat:
        yield chat


def _connect(setup: ChatSetup) -> "AnthropicChat":
    from trialrun_provider_anthropic.chat import AnthropicChat

    if setup.endpoint is None:
        raise SetupError("an Anthropic endpoint needs a provider block")
    return AnthropicChat(setup, setup.endpoint)


class Anthropic:
    """Judge with Anthropic, or an endpoint that speaks its messages API."""

    name = "anthropic"
    reports_cost = False

    def requirements(self) -> Sequence[Requirement]:
        detail = f"{version('anthropic')}; a spec names the endpoint and its key in judge_provider"
        return [Requirement(what="Anthropic SDK", met=True, detail=detail)]

    async def ask(self, ctx: ProviderContext) -> None:
        async with open_chat(ctx.setup) as chat:
            await ctx.converse(chat)


def register_providers(registry: Registry[Provider]) -> None:
    registry.register(Anthropic())
