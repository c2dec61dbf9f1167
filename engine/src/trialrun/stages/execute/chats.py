"""Lending an executor a provider's bare model."""

from collections.abc import Awaitable, Callable
from typing import Any

from trialrun.base.calling import call_plugin
from trialrun.stages.context import BaseContext
from trialrun_core import PluginError, SetupError
from trialrun_core.judge import Chat, ChatSetup
from trialrun_core.loader import Plugins, kinds

Hold = Callable[[Chat], Awaitable[None]]


async def converse(ctx: BaseContext, plugins: Plugins, setup: ChatSetup, hold: Hold) -> None:
    if setup.endpoint is None:
        raise SetupError("a bare model needs a provider block")
    try:
        provider = plugins.get(kinds.PROVIDER, setup.endpoint.type)
    except PluginError as error:
        raise SetupError(str(error)) from None
    await call_plugin(provider.ask, _BareModelContext(ctx, provider.name, setup, hold))


class _BareModelContext:
    """The part of a `ProviderContext` that is not about a judge's answer."""

    def __init__(self, ctx: BaseContext, name: str, setup: ChatSetup, hold: Hold) -> None:
        self._name, self.setup, self.converse = name, setup, hold
        self.scratch, self.launcher = ctx.scratch, ctx.launcher

    def _only_for_judges(self, *_: Any) -> Any:
        raise SetupError(
            f'provider "{self._name}" runs its own loop, so it can only judge; '
            "give the agent a provider of another type"
        )

    prompts = call = reply = record = _only_for_judges
    finished = False
