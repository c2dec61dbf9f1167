"""An agent that costs nothing: it echoes the last prompt, or replays a scripted session."""

import contextlib
import json
import os
from typing import Any

from trialrun_core import (
    AssistantMessage,
    Executor,
    ExecutorContext,
    Registry,
    SetupError,
    parse_event,
)

__all__ = ["Mock", "register_executors"]


class Mock:
    name = "mock"
    # It ignores servers and settings, so that any spec's setup and graders can be tried on it.
    supports = frozenset(
        {
            "turns",
            "env",
            "skills",
            "reasoning-effort",
            "mcp-stdio",
            "mcp-http",
            "mcp-sse",
            "sandbox",
            "offline",
            "container",
        }
    )

    async def execute(self, ctx: ExecutorContext) -> str | None:
        ctx.describe(model=ctx.model or "mock")
        script = _read_script(f"{ctx.workspace}/.mock-executor/{ctx.stimulus.name}.json")
        if script is None and ctx.stimulus.user:
            async for prompt in ctx.prompts():
                ctx.emit(AssistantMessage(content=prompt))
            return None
        prompts = [prompt async for prompt in ctx.prompts(record=False)]
        if script is None:
            return prompts[-1]
        import asyncio  # Lint imports this module, and should not pay for that.

        for number, event in enumerate(script.get("events") or ()):
            try:
                ctx.emit(parse_event(event))
            except ValueError:
                ctx.warn(f"scripted event {number} is not valid, and is left out")
                ctx.describe(cut="events")
            await asyncio.sleep(0)  # Lets a limit or stop_when take effect between events.
        return str(script["output"])


def _read_script(path: str) -> dict[str, Any] | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file, contextlib.suppress(ValueError, RecursionError):
        script = json.load(file)
        if (
            isinstance(script, dict)
            and isinstance(script.get("output"), str)
            and isinstance(script.get("events") or [], list)
        ):
            return script
    raise SetupError(f'{path} must be a JSON object with a string "output" and a list "events"')


def register_executors(registry: Registry[Executor]) -> None:
    registry.register(Mock())
