"""The providers `openai` and `azure`: any endpoint that speaks one of OpenAI's two chat APIs."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING

from trialrun_core import Registry, Requirement, SetupError
from trialrun_core.judge import Chat, ChatSetup, Provider, ProviderContext

if TYPE_CHECKING:
    from trialrun_provider_openai.either import EitherChat

__all__ = ["open_chat", "register_providers"]


@asynccontextmanager
async def open_chat(setup: ChatSetup) -> AsyncIterator[Chat]:
    """Start a conversation at `setup.endpoint`. Raises `SetupError` if its key is missing."""
    import asyncio

    # The SDK takes a second to import, which would stall every other trial.
    async with aclosing(await asyncio.to_thread(_connect, setup)) as chat:
        yield chat


def _connect(setup: ChatSetup) -> "EitherChat":
    from trialrun_provider_openai.either import EitherChat

    if setup.endpoint is None:
        raise SetupError("an OpenAI-compatible endpoint needs a provider block")
    return EitherChat(setup, setup.endpoint)


class OpenAI:
    """Judge with OpenAI, Azure OpenAI, Ollama, vLLM, llama.cpp or a compatible endpoint."""

    reports_cost = False

    def __init__(self, name: str) -> None:
        self.name = name

    def requirements(self) -> Sequence[Requirement]:
        detail = f"{version('openai')}; a spec names the endpoint and its key in judge_provider"
        return [Requirement(what="OpenAI SDK", met=True, detail=detail)]

    async def ask(self, ctx: ProviderContext) -> None:
        async with open_chat(ctx.setup) as chat:
            await ctx.converse(chat)


def register_providers(registry: Registry[Provider]) -> None:
    registry.register(OpenAI("openai"))
    registry.register(OpenAI("azure"))
