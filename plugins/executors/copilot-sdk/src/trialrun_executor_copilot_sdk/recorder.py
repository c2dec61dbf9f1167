"""Passing a live session's events to the engine."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from trialrun_core import (
    CostUnavailable,
    ExecutorContext,
    TokenUsage,
    ToolCall,
    TrialrunError,
    UserMessage,
)
from trialrun_executor_copilot_sdk.events import Json, Translator
from trialrun_executor_copilot_sdk.session_log import read_events
from trialrun_executor_copilot_sdk.simulation import Simulator

__all__ = ["Recorder"]


class Recorder:
    def __init__(self, ctx: ExecutorContext, simulator: Simulator) -> None:
        self._ctx, self._simulator = ctx, simulator
        self._translator = Translator(simulator.mcp_tools)
        self._seen: set[str] = set()

    async def record(self, event: Json) -> bool:
        """Return whether the trajectory gained anything."""
        ctx = self._ctx
        self._seen.add(event["id"])
        translated, agent = self._translator.translate(event), self._translator.agent(event)
        # The rest is progress, which Copilot leaves out of its own log too.
        if translated or not event.get("ephemeral"):
            ctx.log(event)
        # The engine records the prompts.
        translated = [data for data in translated if agent or not isinstance(data, UserMessage)]
        for data in translated:
            if isinstance(data, ToolCall):
                try:
                    if await self._simulator.find(data.tool_name, data.arguments):
                        data = data.model_copy(update={"simulated": True})
                except BaseException:  # A stop or a bad pattern must not lose the call.
                    ctx.emit(data, agent_id=agent)
                    raise
            elif isinstance(data, CostUnavailable):
                ctx.describe(usage_partial=True)
            elif isinstance(data, TokenUsage) and not agent and not ctx.model:
                ctx.describe(model=data.model)
            ctx.emit(data, agent_id=agent)
        return bool(translated)

    async def recover(self, log: Path) -> None:
        """Add what the SDK dropped, as it does any event whose fields it does not expect."""
        if os.path.realpath(log) != str(log) or not os.path.isfile(log):
            return  # This runs outside any sandbox, and the agent could have put a link there.
        stored: list[Json] = []
        with suppress(TrialrunError):  # The log is absent or cut if the CLI was stopped.
            await asyncio.to_thread(stored.extend, (event for _, event in read_events(log)))
        while stored and stored[-1].get("id") not in self._seen:
            stored.pop()  # It was still on its way.
        for event in stored:
            if event["id"] not in self._seen and await self.record(event):
                self._ctx.warn(
                    f"the Copilot SDK could not read a {event['type']} event, so it is "
                    "recorded out of order; update github-copilot-sdk and the Copilot CLI"
                )
