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
from trialrun_core.outcomes import same_model
from trialrun_executor_copilot_sdk.events import Json, Translator
from trialrun_executor_copilot_sdk.session_log import read_events
from trialrun_executor_copilot_sdk.simulation import Simulator

__all__ = ["Recorder"]

_FALLBACKS = ("refusal_fallback", "rate_limit_auto_switch")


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
        if event["type"] == "session.model_change" and event["data"].get("cause") in _FALLBACKS:
            ctx.describe(switched_to=event["data"]["newModel"])
            return True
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
            ctx.emit(data, agent_id=agent)
            if isinstance(data, TokenUsage) and not agent:
                self._answered_by(data.model)
        return bool(translated)

    def _answered_by(self, model: str) -> None:
        ctx, provider = self._ctx, self._ctx.config.provider
        if not ctx.model:
            ctx.describe(model=model)
        elif not provider and same_model(ctx.model, model) is False:
            ctx.describe(switched_to=model)  # As for a model that the user's plan lacks.

    async def recover(self, log: Path, finished: bool) -> None:
        """Add what the SDK dropped, as it does any event whose fields it does not expect."""
        stored: list[Json] = []
        whole = False
        # This runs outside any sandbox, and the agent could have put a link there.
        if os.path.realpath(log) == str(log) and os.path.isfile(log):
            with suppress(TrialrunError):  # The log is absent or cut if the CLI was stopped.
                await asyncio.to_thread(stored.extend, (event for _, event in read_events(log)))
                whole = True
        if finished and not whole:
            self._ctx.warn("Copilot's own log is missing or damaged, so events may be lost")
            self._ctx.describe(cut="events", usage_partial=True)
        while stored and stored[-1].get("id") not in self._seen:
            stored.pop()  # It was still on its way.
        for event in stored:
            if event["id"] not in self._seen and await self.record(event):
                self._ctx.warn(
                    f"the Copilot SDK could not read a {event['type']} event, so it is "
                    "recorded out of order; update github-copilot-sdk and the Copilot CLI"
                )
        if self._translator.lost_a_call():
            self._ctx.describe(cut="events")
